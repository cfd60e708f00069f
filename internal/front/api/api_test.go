package api_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/server"
)

func open(t *testing.T, sets ...string) user {
	t.Parallel()
	return start(t, server.Config{}, sets...)
}

// pages follows a list's cursors, and calls between after each page.
func (u user) pages(path, field string, between func()) (all []string) {
	for cursor, first := "", true; first || cursor != ""; first = false {
		a := u.get(path + "&cursor=" + url.QueryEscape(cursor)).has()
		if all, cursor = append(all, strings.Fields(a.at(field))...), a.at("data.next"); a.at(field) == "" {
			u.t.Fatalf("%s has an empty page", path)
		}
		between()
	}
	return all
}

func TestAMessageIsSentAndFoundByEveryFilter(t *testing.T) {
	u := open(t)
	sent := u.post("/topics/orders/messages", "\uFEFF"+`{"body":"<b>订单</b>","keys":["order-1"],"tag":"paid","properties":{"region":"eu"}}`+"\r\n").has("data.state", "stored")
	u.post("/topics/orders/messages", `{"bodyBase64":"/wA=","keys":["order-2"]}`).has()
	for _, query := range []string{
		"term=+order-1%0A", "term=" + sent.at("data.uniqueKey"), "term=" + sent.at("data.offsetId"), "topic=orders&tag=paid&since=1h", "topic=orders&grep=%3Cb%3E",
		"term=order&prefix=true&where=region%3D'eu'",
	} {
		u.get("/messages?"+query).has("data.items.body", "<b>订单</b>", "data.items.properties.region", "eu", "data.complete", "true")
	}
	u.get("/messages/export?topic=orders").has("keys.0", "order-2 order-1", "bodyBase64", "/wA=")
	u.get("/messages?topic=Orders").has("data.items", "[]", "data.noSuchTopic", "true")
	place := "/topics/orders/message?broker=broker-a&queueId=" + sent.at("data.queueId") + "&offset="
	u.get(place+sent.at("data.queueOffset")).has("data.uniqueKey", sent.at("data.uniqueKey"))
	u.get(place+"7").is(http.StatusNotFound, "offset 7")

	later := u.post("/topics/orders/messages", `{"body":"x","keys":["later"],"delay":"1h"}`).has("data.state", "scheduled")
	texts := func(zone string) string {
		return u.get("/trails?term=later&zone="+zone).has("data.items.offsetId", later.at("data.offsetId")).at("data.items.timeline.text")
	}
	if texts("%2B08:00") == texts("Z") || texts("+08:00") != texts("%2B08:00") {
		t.Errorf("the zone does not reach the sentences: %s", texts("Z"))
	}
}

func TestPagesHaveEveryMessageOnceWhileMoreArrive(t *testing.T) {
	u := open(t)
	u.second(server.Config{})
	u.post("/topics", `{"topic":"T","queues":1}`).has("data.brokers", "[broker-a broker-b]")
	p := u.producer()
	for batch := range 4 {
		var messages []client.Message // A batch shares its millisecond.
		for i := range 30 {
			messages = append(messages, client.Message{Topic: "T", Keys: []string{"k"}, Body: fmt.Appendf(nil, "%d-%d", batch, i)})
		}
		_, err := p.SendBatch(t.Context(), messages)
		check(t, err)
	}
	for i, query := range []string{"term=k", "topic=T"} {
		want := strings.Fields(u.get("/messages/export?" + query).at("body"))
		got := u.pages("/messages?limit=7&"+query, "data.items.body", func() { u.post("/topics/T/messages", `{"body":"new","keys":["k"]}`).has() })
		if !slices.Equal(got, want) || i == 0 && len(want) != 120 {
			t.Errorf("%s: got %v, want %v", query, got, want)
		}
	}

	for i := range 9 {
		_, err := p.Send(t.Context(), client.Message{Topic: "T", Keys: []string{"timer"}, Body: []byte{byte(i)}, DelayLevel: 18})
		check(t, err)
	}
	want := slices.Sorted(slices.Values(strings.Fields(u.get("/timers/export").at("offsetId"))))
	for _, query := range []string{"topic=T", "term=timer"} {
		got := u.pages("/timers?limit=2&"+query, "data.items.offsetId", func() {})
		if slices.Sort(got); !slices.Equal(got, want) || len(want) != 9 {
			t.Errorf("timers by %s: got %v, want %v", query, got, want)
		}
	}
}

func TestLargeBodiesEndAPageEarly(t *testing.T) {
	u := open(t)
	for range 4 {
		u.post("/topics/T/messages", `{"body":"`+strings.Repeat("x", 3<<20)+`","tag":"t"}`).is(http.StatusOK, "")
	}
	pages := 0
	if got := u.pages("/messages?topic=T", "data.items.tag", func() { pages++ }); len(got) != 4 || pages != 2 {
		t.Errorf("%d messages on %d pages", len(got), pages)
	}
}

func TestTopicsAreListedChangedAndDeleted(t *testing.T) {
	u := open(t)
	for _, name := range []string{"pay-a", "Pay-b", "pay|c%", "other"} {
		u.post("/topics", `{"topic":"`+name+`","queues":2,"retention":"2d"}`).has()
	}
	u.post("/topics", `{"topic":"other","queues":3}`).is(http.StatusConflict, "other settings")
	u.post("/topics/pay-a/messages", `{"body":"x"}`).has()
	u.get("/topics?name=PAY&offset=1&limit=1&stats=true").has("data.total", "3", "data.items.topic", "pay-a", "data.items.messages", "1")
	u.get("/topics?offset=9").has("data.total", "4", "data.items", "[]")
	u.get("/topics?system=true&name=TBW").has("data.items.topic", "TBW102")
	const odd = "/topics/pay%7Cc%25"
	u.post(odd+"/update", `{"writeQueues":1,"writable":false}`).has()
	u.get(odd).has("data.brokers.readQueues", "2", "data.brokers.writeQueues", "1", "data.brokers.writable", "false", "data.brokers.retention", "48h")
	u.post(odd+"/delete", "").has()
	u.get(odd).is(http.StatusNotFound, "letter case")
	u.get("/brokers").has("data.broker", "broker-a")
	u.get("/trends").has("data.broker", "broker-a")
}

func TestDeadLettersAreRedrivenOnceAndGroupsAreSteered(t *testing.T) {
	u := open(t)
	u.post("/topics", `{"topic":"T","queues":1}`).has()
	u.post("/groups", `{"group":"idle","maxRetries":3}`).has()
	var mended atomic.Bool
	received := make(chan string, 10)
	consumer, err := client.NewPushConsumer(t.Context(), "G", client.Each(func(_ context.Context, d *client.Delivery) error {
		if !mended.Load() {
			return client.DeadLetter(errors.New("broken"))
		}
		received <- d.Keys[0]
		return nil
	}), client.NameServers(u.server.NameServerAddr().String()), client.Subscribe("T"), client.StartFromFirst(), client.Concurrency(1))
	check(t, err)
	defer consumer.Close(t.Context())
	for _, key := range []string{"a", "b", "c"} {
		u.post("/topics/T/messages", `{"body":"x","keys":["`+key+`","all"]}`).has()
	}
	const dead = "/groups/G/dead-letters"
	newest := u.await(dead, "data.items.keys.0", "c b a").at("data.items.0.offsetId")
	if got := u.pages(dead+"?limit=1", "data.items.keys.0", func() {}); strings.Join(got, " ") != "c b a" {
		t.Errorf("the pages have %v", got)
	}
	u.get(dead+"/export?term=b").has("keys.0", "b", "outcome", "dead-lettered")
	u.get("/groups?sort=deadLetters").has("data.items.group", "G idle", "data.items.deadLetters", "3 0")
	u.get("/groups?topic=T+").has("data.items.group", "G")
	u.get("/trails?term=a&topic=+T").has("data.items.groups.outcome", "dead-lettered")

	mended.Store(true)
	u.post(dead+"/redrive", `{"all":true,"dryRun":true}`).has("total", "3", "result.result", "would-redeliver would-redeliver would-redeliver")
	u.post(dead+"/redrive", `{"terms":["`+newest+`","c","nothing"]}`).has("total", "2", "result.keys.0", "nothing c", "result.result", "refused redelivered")
	u.post(dead+"/redrive", `{"all":true}`).has("result.keys.0", "a b c", "result.result", "redelivered redelivered already-redelivered")
	u.post("/redeliveries", `{"term":"all","group":"G"}`).is(http.StatusConflict, "several")
	u.post("/redeliveries", `{"term":"a","group":"nobody"}`).is(http.StatusConflict, "nothing was sent")
	u.post("/redeliveries", `{"term":"z","group":"G"}`).is(http.StatusNotFound, "no message")
	u.post("/redeliveries", `{"term":"a","group":"G"}`).has("data.result", "redelivered")
	if got := <-received + <-received + <-received + <-received; got != "caba" {
		t.Errorf("the consumer got %s", got)
	}

	u.post("/groups/G/delete", "").is(http.StatusBadRequest, "stop its consumers")
	check(t, consumer.Close(t.Context()))
	u.await("/groups/G", "data.members", "[]")
	u.post("/groups/G/reset", `{"topic":"T","to":"1h","dryRun":true}`).has("data.replayed", "3")
	u.get("/groups/G").has("data.lag.messages", "0")
	u.post("/groups/G/reset", `{"topic":"T","queueId":0,"offset":1}`).has("data.replayed", "2")
	u.post("/groups/G/pause", "").has()
	u.post("/groups/G/update", `{"maxRetries":5}`).has()
	u.get("/groups/G").has("data.lag.messages", "2", "data.paused", "true", "data.maxRetries", "5")
	u.await("/doctor?patience=1ms", "data.findings.kind", "paused")
	u.post("/groups/G/resume", "").has()
	u.post("/groups/G/unsubscribe", `{"topic":"T"}`).has()
	u.get("/groups/G").has("data.lag.messages", "0", "data.paused", "false")
	u.post("/groups/G/delete", `{"keepDeadLetters":true}`).has()
	u.get("/groups/G").is(http.StatusNotFound, "")
	u.get(dead).has("data.items.keys.0", "c b a")
}

func TestTimersAndTransactionsAreSettledInBulk(t *testing.T) {
	u := open(t)
	p := u.producer(client.ProducerGroup("P"), client.Transactions(func(context.Context, *client.Delivery) client.Verdict { return client.Undecided }))
	for _, key := range []string{"a", "b"} {
		_, err := p.Begin(t.Context(), client.Message{Topic: "pay", Keys: []string{key}, Body: []byte("x")})
		check(t, err)
	}
	for range 260 {
		_, err := p.Send(t.Context(), client.Message{Topic: "many", Body: []byte("x"), DelayLevel: 18})
		check(t, err)
	}
	u.post("/topics/kept/messages", `{"body":"x","delay":"1d"}`).has()
	u.post("/timers/cancel", `{"all":true,"topic":"many"}`).has("total", "260", "result.state", strings.TrimSpace(strings.Repeat("recalled ", 260)))
	u.get("/timers").has("data.items.topic", "kept")
	u.get("/transactions/export").has("keys.0", "a b")
	u.post("/transactions/commit", `{"terms":["a"]}`).has("total", "1", "result.state", "stored")
	u.post("/transactions/rollback", `{"terms":["a","b"]}`).has("result.state", " rolled-back", "result.refusal", "no such message is among the pending transactions")
	u.get("/transactions").has("data.items", "[]")
	u.get("/messages?topic=pay&term=a").has("data.items.state", "stored")
}

func TestATailFollowsUntilTheBrokerStops(t *testing.T) {
	u := open(t)
	u.get("/topics/T/tail").is(http.StatusNotFound, "")
	u.post("/topics/T/messages", `{"body":"before","tag":"a"}`).has()
	resp := u.open(http.MethodGet, "/api/v1/topics/T/tail?tag=a", "")
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	next := func(want string) {
		t.Helper()
		if !lines.Scan() || !strings.Contains(lines.Text(), want) {
			t.Fatalf("got %q (%v), want %s", lines.Text(), lines.Err(), want)
		}
	}
	next("following topic T")
	u.post("/topics/T/messages", `{"body":"other","tag":"b"}`).has()
	u.post("/topics/T/messages", `{"body":"after","tag":"a"}`).has()
	next(`"body":"after"`)
	check(t, u.server.Close())
	next(`"error":"the broker is stopping`)
}

func TestATopicIsShownAsTheBrokersOwnWhereItIsListedSo(t *testing.T) {
	u := open(t)
	u.post("/topics", `{"topic":"mine"}`).has()
	u.post("/groups", `{"group":"G"}`).has()
	for topic, system := range map[string]string{"mine": "false", "TBW102": "true", "%25RETRY%25G": "true"} {
		u.get("/topics?system=true&name="+topic).has("data.items.system", system)
		u.get("/topics/"+topic).has("data.system", system)
	}
}

func TestABrokerThatFailsIsNamed(t *testing.T) {
	u := open(t)
	u.second(server.Config{AdminKey: "root", AdminSecret: "root's secret"})
	u.post("/topics", `{"topic":"T"}`).is(http.StatusMultiStatus, `"brokers":["broker-a"]},"failures":[{"broker":"broker-b"`)
	u.post("/topics/T/messages", `{"body":"x","keys":["k"]}`).has()
	for _, path := range []string{"/messages?term=k", "/messages?term=nothing", "/trails?term=k"} {
		u.get(path).is(http.StatusMultiStatus, `"complete":false`)
	}
	u.get("/messages/export?term=k").has("body", "x", "failures.broker", "broker-b")
	u.post("/redeliveries", `{"term":"k","group":"G"}`).is(http.StatusConflict, "a broker that failed")
	u.post("/groups/G/dead-letters/redrive", `{"terms":["a","b","c"]}`).has("total", "3", "failures.broker", "broker-b")
}

func TestBadRequestsNameTheirFault(t *testing.T) {
	u := open(t)
	u.post("/topics/T/messages", `{"body":"x","delay":"1h"}`).has()
	for path, want := range map[string]string{
		"/messages": "give a message's id or key", "/messages?key=k": `no parameter \"key\"`, "/messages?term=a&term=b": "give it once",
		"/messages?term=k&limit=1001": "up to 1000", "/messages?term=k&limit=-1": "whole number", "/messages?term=k&since=soon": "is not a time",
		"/messages?term=k&cursor=x": "cursor", "/messages?term=k&zone=Paris": "+08:00", "/messages?term=%zz": "%25", "/messages?term=%ff": "UTF-8",
		"/messages?term=k&prefix=maybe": "true or false", "/messages?topic=T&where=a%3D": "", "/trails": "give a term", "/topics/a.b": "a.b",
		"/groups?sort=size": "lag", "/groups/G/dead-letters?outcome=skipped": "needs a topic", "/timers?cursor=x": "cursor", "/doctor?patience=0s": "above zero",
	} {
		u.get(path).is(http.StatusBadRequest, want)
	}
	for request, want := range map[string]string{
		`/timers/cancel `: "either terms", `/timers/cancel {"terms":[]}`: "either terms", `/timers/cancel {"terms":[""]}`: "empty",
		`/timers/cancel {"all":true,"term":" "}`: "blank", `/timers/cancel {"all":true,"topik":"U"}`: "topik", `/timers/cancel?topic=U {"all":true}`: "none in the query",
		`/timers/cancel {"all":true} {"topic":"U"}`: "goes on", `/timers/cancel {"all":"yes"}`: "all cannot be a string", `/timers/cancel all=true`: "JSON",
		`/timers/cancel {"all":true,"topic":" "}`: "",
		`/topics/T/messages {}`:                   "0 bytes", "/topics/T/messages {\"body\":\"\xff\"}": "bodyBase64", `/topics/T/messages {"body":"x","keys":["a b"]}`: "white space",
		`/topics/T/messages {"body":"x","properties":{"TRAN_MSG":"true"}}`: "RocketMQ's own", `/topics/T/messages {"body":"x","delay":"10"}`: "its unit",
		`/topics {"topic":"U","queues":0}`: "1 queue", `/topics/T/update {}`: "what to change", `/topics/T/update {"retention":"2"}`: "12h",
		`/groups/G/reset {"topic":"T"}`: "not start or end", `/groups/G/reset {"topic":"T","offset":1}`: "queueId",
	} {
		path, body, _ := strings.Cut(request, " ")
		u.post(path, body).is(http.StatusBadRequest, want)
	}
	u.post("/groups/G/dead-letters/redrive", `{"terms":[`+strings.Repeat(`"k",`, 1000)+`"k"]}`).is(http.StatusBadRequest, "the limit is 1000")
	u.post("/topics", strings.Repeat(" ", 1<<20+1)).is(http.StatusRequestEntityTooLarge, "1 MiB")
	u.get("/timers/cancel").is(http.StatusMethodNotAllowed, "POST")
	u.get("/topic").is(http.StatusNotFound, "openapi.json")
	u.get("/timers").has("data.items.topic", "T")
}
