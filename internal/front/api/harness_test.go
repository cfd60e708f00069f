package api_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/front/console"
	"github.com/contrailmq/contrail/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// user makes requests to one server.
type user struct {
	t      testing.TB
	server *server.Server
	http   *http.Client
	base   string
	header http.Header
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, cfg server.Config, sets ...string) user {
	t.Helper()
	var err error
	cfg.Settings, _, err = config.Load("", append([]string{"storePathRootDir=/data", "maxHashSlotNum=1000"}, sets...))
	check(t, err)
	cfg.FreePorts, cfg.FS, cfg.Log = true, disktest.New(), cmp.Or(cfg.Log, slog.New(slog.NewTextHandler(t.Output(), nil)))
	cfg.Console = console.New(false)
	srv, err := server.Start(cfg)
	check(t, err)
	t.Cleanup(func() { check(t, srv.Close()) })
	return user{t, srv, &http.Client{Transport: &http.Transport{ExpectContinueTimeout: time.Minute, DisableKeepAlives: true}}, fmt.Sprint("http://", srv.WebAddr()), http.Header{}}
}

// second starts another broker of u's cluster.
func (u user) second(cfg server.Config) user {
	cfg.Role = server.RoleBroker
	return start(u.t, cfg, "brokerName=broker-b", "namesrvAddr="+u.server.NameServerAddr().String())
}

func (u user) with(name, value string) user {
	u.header = u.header.Clone()
	u.header.Set(name, value)
	return u
}

func (u user) as(name, secret string) user {
	req := http.Request{Header: http.Header{}}
	req.SetBasicAuth(name, secret)
	return u.with("Authorization", req.Header.Get("Authorization"))
}

func (u user) producer(options ...client.Option) *client.Producer {
	p, err := client.NewProducer(append(options, client.NameServers(u.server.NameServerAddr().String()))...)
	check(u.t, err)
	u.t.Cleanup(func() { _ = p.Close(u.t.Context()) })
	return p
}

func (u user) open(method, path, body string) *http.Response {
	u.t.Helper()
	req, err := http.NewRequestWithContext(u.t.Context(), method, u.base+path, strings.NewReader(body))
	check(u.t, err)
	req.Header, req.Host = u.header.Clone(), u.header.Get("Host")
	if len(body) > 1<<20 { // As curl does. A refusal could otherwise reset the connection during the write.
		req.Header.Set("Expect", "100-continue")
	}
	resp, err := u.http.Do(req)
	check(u.t, err)
	return resp
}

type answer struct {
	t      testing.TB
	to     string
	status int
	header http.Header
	text   []byte
}

func (u user) do(method, path, body string) answer {
	u.t.Helper()
	resp := u.open(method, path, body)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(u.t, err)
	return answer{u.t, fmt.Sprintf("%s %s %.100s", method, path, body), resp.StatusCode, resp.Header, text}
}

func (u user) get(path string) answer        { return u.do(http.MethodGet, "/api/v1"+path, "") }
func (u user) post(path, body string) answer { return u.do(http.MethodPost, "/api/v1"+path, body) }

// at returns what lies at a path such as data.items.keys.0 in each line, through every list that the
// path gives no index for.
func (a answer) at(path string) string {
	a.t.Helper()
	var found []string
	var walk func(value any, names []string)
	walk = func(value any, names []string) {
		items, isList := value.([]any)
		object, _ := value.(map[string]any)
		if len(names) == 0 && value != nil {
			found = append(found, fmt.Sprint(value))
		} else if value == nil {
			return
		} else if i, err := strconv.Atoi(names[0]); err == nil && i < len(items) {
			walk(items[i], names[1:])
		} else if !isList {
			walk(object[names[0]], names[1:])
		} else if err != nil {
			for _, item := range items {
				walk(item, names)
			}
		}
	}
	for line := range bytes.Lines(a.text) {
		var value any
		check(a.t, json.Unmarshal(line, &value))
		walk(value, strings.Split(path, "."))
	}
	return strings.Join(found, " ")
}

// has checks for success, and then paths and their values in turn.
func (a answer) has(pairs ...string) answer {
	a.t.Helper()
	a.is(http.StatusOK, "")
	for i := 0; i < len(pairs); i += 2 {
		if got := a.at(pairs[i]); got != pairs[i+1] {
			a.t.Errorf("%s: %s is %q, want %q, in %.1000s", a.to, pairs[i], got, pairs[i+1], a.text)
		}
	}
	return a
}

func (a answer) is(status int, text string) answer {
	a.t.Helper()
	if a.status != status || !bytes.Contains(a.text, []byte(text)) {
		a.t.Fatalf("%s: got %d %.1000s, want %d with %q", a.to, a.status, a.text, status, text)
	}
	return a
}

// await asks until the broker has got there.
func (u user) await(path, field, want string) answer {
	u.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if a := u.get(path); a.at(field) == want || time.Now().After(deadline) {
			return a.has(field, want)
		}
	}
}
