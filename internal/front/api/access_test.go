package api_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/server"
)

var guarded = server.Config{AdminKey: "root", AdminSecret: "root's secret"}

// account makes one with rules, each of them JSON.
func (u user) account(name string, rules ...string) user {
	root := u.as(guarded.AdminKey, string(guarded.AdminSecret))
	secret := root.post("/users", `{"name":"`+name+`"}`).has().at("data.secret")
	root.post("/users/"+name+"/grant", `{"rules":[`+strings.Join(rules, ",")+`]}`).has()
	return u.as(name, secret)
}

// eachOperation goes by the OpenAPI file as it is served.
func (u user) eachOperation(visit func(method, path string, public bool)) {
	var file struct {
		Paths map[string]map[string]struct{ Security []any }
	}
	check(u.t, json.Unmarshal(u.get("/openapi.json").text, &file))
	if len(file.Paths) == 0 {
		u.t.Fatal("the file has no paths")
	}
	for path, operations := range file.Paths {
		for method, op := range operations {
			visit(strings.ToUpper(method), "/api/v1"+strings.NewReplacer("{", "", "}", "").Replace(path), op.Security != nil)
		}
	}
}

func TestWithoutAccountsOnlyItsOwnNamesAndPagesAreServed(t *testing.T) {
	u := open(t, "httpAllowedHosts=mq.test")
	foreign := u.with("Host", "shop.test:8080")
	u.eachOperation(func(method, path string, _ bool) {
		foreign.do(method, path, "").is(http.StatusForbidden, "httpAllowedHosts")
		if method == http.MethodPost {
			u.with("Origin", "http://shop.test").do(method, path, "").is(http.StatusForbidden, "another origin")
			u.with("Sec-Fetch-Site", "same-site").do(method, path, "").is(http.StatusForbidden, "another origin")
		}
	})
	foreign.do(http.MethodGet, "/", "").is(http.StatusForbidden, "")
	for _, path := range []string{"/metrics", "/healthz", "/readyz", "/leaderz"} {
		foreign.do(http.MethodGet, path, "").is(http.StatusOK, "")
	}
	for _, host := range []string{"localhost:1", "[::1]:8080", "[::1]", "127.0.0.1", "MQ.test.:80"} {
		u.with("Host", host).with("Origin", "http://"+host).post("/topics", `{"topic":"T"}`).has()
	}
}

func TestTheExportersPortHasNoConsole(t *testing.T) {
	u := open(t, "metricsExporterType=PROM")
	u.base = "http://" + u.server.MetricsAddr().String()
	u.do(http.MethodGet, "/metrics", "").is(http.StatusOK, "")
	u.get("/topics").is(http.StatusNotFound, "")
}

func TestAStrangerGetsOnlyTheLogin(t *testing.T) {
	t.Parallel()
	u := start(t, guarded).with("Host", "mq.test")
	u.eachOperation(func(method, path string, public bool) {
		if public != strings.HasPrefix(path, "/api/v1/session") {
			t.Errorf("%s %s is public: %v", method, path, public)
		} else if !public {
			u.do(method, path, "").is(http.StatusUnauthorized, "log in")
			u.as("root", "wrong").do(method, path, "").is(http.StatusUnauthorized, "is not its own")
		}
	})
	u.get("/session").has("data", "map[accounts:true admin:false]")
	u.do(http.MethodGet, "/topics", "").is(http.StatusOK, "<title>")
	u.post("/session", `{"accessKey":"root","secretKey":"wrong"}`).is(http.StatusUnauthorized, "")
	if page := u.as("root", "root's secret").do(http.MethodGet, "/metrics", "").text; !regexp.MustCompile(`protocol="http".*\} [1-9]`).Match(page) {
		t.Error("the metrics count no refusal")
	}
}

func TestASessionEndsWithItsLogoutOrItsKeys(t *testing.T) {
	t.Parallel()
	u := start(t, guarded)
	root := u.as("root", "root's secret")
	root.post("/users", `{"name":"ops/1","secret":"first secret"}`).has("data.secret", "")
	logIn := func(secret string) user {
		a := u.post("/session", `{"accessKey":" ops/1 ","secretKey":"`+secret+`"}`).has("data.user", "ops/1", "data.admin", "false")
		cookie, attributes, _ := strings.Cut(a.header.Get("Set-Cookie"), ";")
		if !strings.Contains(attributes, "HttpOnly; SameSite=Strict") {
			t.Errorf("the cookie has %s", attributes)
		}
		in := u.with("Cookie", cookie)
		in.get("/topics").has()
		return in
	}
	in := logIn("first secret")
	in.post("/session/end", "").has()
	in.get("/topics").is(http.StatusUnauthorized, "")
	in = logIn("first secret")
	secret := root.post("/users/ops%2F1/update", `{"newSecret":true}`).has().at("data.secret")
	in.get("/topics").is(http.StatusUnauthorized, "")
	in = logIn(secret)
	root.post("/users/ops%2F1/update", `{"disabled":true}`).has()
	in.get("/topics").is(http.StatusUnauthorized, "disabled")
	root.get("/users").has("data.items.name", "ops/1 root", "data.items.secret", "")
	root.post("/users/ops%2F1/delete", "").has()
	root.get("/users").has("data.items.name", "root")
	root.post("/users/ops%2F1/delete", "").is(http.StatusConflict, "there is no account")
}

func TestPermissionsAreThoseOfTheWireAlsoUnderTLS(t *testing.T) {
	t.Parallel()
	u := start(t, guarded, "tls.server.mode=enforcing")
	u.base = strings.Replace(u.base, "http", "https", 1)
	u.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	root := u.as("root", "root's secret")
	for _, topic := range []string{"orders", "salaries"} {
		root.post("/topics/"+topic+"/messages", `{"body":"x","keys":["k"]}`).has()
		root.post("/topics/"+topic+"/messages", `{"body":"x","delay":"1h"}`).has()
	}
	const rule = `{"resource":"topic:orders","actions":["get"]}`
	support := u.account("support", rule)
	support.get("/messages?term=k").has("data.items.topic", "orders")
	support.get("/trails?term=k").has("data.items.topic", "orders")
	support.get("/topics").has("data.items.topic", "orders")
	support.get("/timers").has("data.items.topic", "orders")
	for _, path := range []string{"/messages?topic=salaries", "/messages/export?topic=salaries", "/topics/salaries/tail", "/topics/salaries/message?broker=broker-a", "/brokers", "/trends", "/users"} {
		support.get(path).is(http.StatusForbidden, "permission")
	}
	for path, body := range map[string]string{"/topics/orders/messages": `{"body":"x"}`, "/topics/orders/delete": "", "/users/support/update": `{"admin":true}`} {
		support.post(path, body).is(http.StatusForbidden, "support")
	}
	support.post("/timers/cancel", `{"all":true}`).has("total", "1", "result.state", "scheduled")
	root.post("/users/support/revoke", `{"rules":[`+rule+`]}`).has()
	support.get("/messages?term=k").has("data.items", "[]")
}

type syncedLog struct {
	sync.Mutex
	text bytes.Buffer
}

func (l *syncedLog) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func TestRulesOnSourcesHoldForTheBrowsersAddress(t *testing.T) {
	t.Parallel()
	if l, err := net.Listen("tcp", "127.0.0.2:0"); err != nil || l.Close() != nil {
		t.Skip("this system has one loopback address")
	}
	var log syncedLog
	cfg := guarded
	cfg.Log = slog.New(slog.NewTextHandler(&log, nil))
	u := start(t, cfg)
	u.second(guarded)
	elsewhere := func(u user) user {
		u.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext}}
		return u
	}
	elsewhere(u.as("root", "root's secret")).post("/topics", `{"topic":"T"}`).has()
	local := u.account("local", `{"resource":"*","actions":["get"],"sources":["127.0.0.1"]}`)
	local.get("/topics/T").has("data.brokers.broker", "broker-a broker-b")
	elsewhere(local).get("/topics/T").is(http.StatusForbidden, "from 127.0.0.2, has no").is(http.StatusForbidden, "that broker's own console")
	log.Lock()
	defer log.Unlock()
	if !strings.Contains(log.text.String(), "user=root from=127.0.0.2") {
		t.Errorf("the audit log lacks the browser's address:\n%s", &log.text)
	}
}
