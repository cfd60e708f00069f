package server

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) {
	// The tests of groups and pairs mostly wait for elections, so more can overlap than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// patience only bounds a test that would otherwise hang.
const patience = 60 * time.Second

// bench is a server on a disk that can crash, and a first connection to it.
type bench struct {
	*peer
	server *Server
	disk   *disktest.Disk
	sets   []string
}

func start(t *testing.T, sets ...string) *bench {
	t.Helper()
	t.Parallel()
	return startOn(t, disktest.New(), sets...)
}

// startAlone is for a test that keeps the cores busy. Beside it, groups would hold needless elections.
func startAlone(t *testing.T) *bench {
	t.Helper()
	return startOn(t, disktest.New())
}

func startOn(t *testing.T, d *disktest.Disk, sets ...string) *bench {
	t.Helper()
	settings, _, err := config.Load("", append([]string{"storePathRootDir=/data", "maxHashSlotNum=1000"}, sets...))
	check(t, err)
	srv, err := Start(Config{Settings: settings, FreePorts: true, FS: d, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	check(t, err)
	t.Cleanup(func() { _ = srv.Close() })
	b := &bench{server: srv, disk: d, sets: sets}
	b.peer = dial(t, srv.BrokerAddr().String())
	return b
}

// after starts the server again on what a crash left of its disk.
func (b *bench) after(crashed *disktest.Disk) *bench {
	b.t.Helper()
	check(b.t, b.server.Close())
	return startOn(b.t, crashed, b.sets...)
}

func (b *bench) killed() *bench    { return b.after(b.disk.Kill()) }
func (b *bench) restarted() *bench { return b.after(b.disk) }
func (b *bench) another() *peer    { return dial(b.t, b.server.BrokerAddr().String()) }

// peer is a connection that sends raw requests.
type peer struct {
	t *testing.T
	*remoting.Client
}

func dial(t *testing.T, addr string) *peer {
	t.Helper()
	c, err := remoting.Dial(t.Context(), addr)
	check(t, err)
	t.Cleanup(c.Close)
	return &peer{t, c}
}

// fields takes names and values in turn. A later value replaces an earlier one.
func fields(pairs ...any) (f remoting.Fields) {
	seen := map[any]bool{}
	for i := len(pairs) - 2; i >= 0; i -= 2 {
		if !seen[pairs[i]] {
			seen[pairs[i]], f = true, f.With(pairs[i].(string), fmt.Sprint(pairs[i+1]))
		}
	}
	return f
}

type reply struct{ *remoting.Command }

func (r reply) text(name string) string { return string(r.Fields.Get(name)) }
func (r reply) number(name string) int64 {
	return (&remoting.FieldReader{Fields: r.Fields}).Int64Or(name, -999)
}

func (r reply) records() (records []message.Record) {
	for record, err := range message.Records(r.Body) {
		if err != nil {
			panic(err)
		}
		records = append(records, record)
	}
	return records
}

// bodies joins the records' bodies with spaces.
func (r reply) bodies() string {
	var bodies []string
	for _, record := range r.records() {
		bodies = append(bodies, string(record.Body()))
	}
	return strings.Join(bodies, " ")
}

// position is that of a send's message.
func (r reply) position() message.Position {
	id, _ := message.ParseOffsetID(r.text("msgId"))
	return id.Position
}

func (p *peer) try(code remoting.Code, body string, pairs ...any) (reply, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r, err := p.Call(ctx, remoting.NewRequest(code, fields(pairs...), []byte(body)))
	return reply{r}, err
}

func (p *peer) call(code remoting.Code, body string, pairs ...any) reply {
	p.t.Helper()
	r, err := p.try(code, body, pairs...)
	check(p.t, err)
	return r
}

// wants checks a reply's code, and that its remark has some text.
func (p *peer) wants(r reply, code remoting.Code, remark string) reply {
	p.t.Helper()
	if r.Code != code || !strings.Contains(r.Remark, remark) {
		p.t.Fatalf("got code %d (%s), want %d with %q", r.Code, r.Remark, code, remark)
	}
	return r
}

func (p *peer) ok(r reply) reply {
	p.t.Helper()
	return p.wants(r, protocol.Success, "")
}

// properties takes "NAME=value" items.
func properties(items ...string) string {
	var text string
	for _, item := range items {
		text += strings.Replace(item, "=", "\x01", 1) + "\x02"
	}
	return text
}

func sendPairs(topic string, more ...any) []any {
	return append([]any{"a", "P", "b", topic, "c", "TBW102", "d", 4, "e", 0, "f", 0, "g", 1, "h", 0}, more...)
}

func (p *peer) trySend(topic, body string, more ...any) reply {
	p.t.Helper()
	return p.call(protocol.SendMessageV2, body, sendPairs(topic, more...)...)
}

// send stores a message in queue 0 of the topic T.
func (p *peer) send(body string, props ...string) reply {
	p.t.Helper()
	return p.ok(p.trySend("T", body, "i", properties(props...)))
}

func place(more ...any) []any {
	return append([]any{"consumerGroup", "G", "topic", "T", "queueId", 0}, more...)
}

func pullPairs(from int64, more ...any) []any {
	return append(place("queueOffset", from, "maxMsgNums", 32, "sysFlag", protocol.PullHasSubscription, "subscription", "*"), more...)
}

// pull reads queue 0 of T as the group G, with its own subscription to everything.
func (p *peer) pull(from int64, more ...any) reply {
	p.t.Helper()
	return p.call(protocol.PullMessage, "", pullPairs(from, more...)...)
}

func held(more ...any) []any {
	return append([]any{"sysFlag", protocol.PullHasSubscription | protocol.PullMayBeHeld, "suspendTimeoutMillis", patience.Milliseconds()}, more...)
}

// join sends a heartbeat for the group G on the topic T.
func (p *peer) join(client, expression string, more ...string) {
	p.t.Helper()
	quoted, _ := json.Marshal(expression)
	p.ok(p.call(protocol.Heartbeat, fmt.Sprintf(
		`{"clientID":%q,"consumerDataSet":[{"groupName":"G",%s"subscriptionDataSet":[{"topic":"T","subString":%s}]}]}`,
		client, strings.Join(more, ""), quoted)))
}

func (p *peer) members() string {
	p.t.Helper()
	var list struct{ ConsumerIDList []string }
	if r := p.call(protocol.GetConsumerList, "", "consumerGroup", "G"); r.Code == protocol.Success {
		check(p.t, json.Unmarshal(r.Body, &list))
	}
	return strings.Join(list.ConsumerIDList, " ")
}

func (p *peer) query(key string, more ...any) reply {
	p.t.Helper()
	return p.call(protocol.QueryMessage, "", append([]any{
		"topic", "T", "key", key, "maxNum", 1000, "beginTimestamp", 0, "endTimestamp", int64(1) << 62,
	}, more...)...)
}

func (p *peer) view(position message.Position) reply {
	p.t.Helper()
	return p.call(protocol.ViewMessageByID, "", "offset", position)
}

func (p *peer) find(req protocol.FindRequest) reply {
	p.t.Helper()
	body, _ := json.Marshal(req)
	return p.ok(p.call(protocol.Find, string(body)))
}

// await asks again until the server's answer is the one awaited.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	pace := time.NewTicker(2 * time.Millisecond)
	defer pace.Stop()
	for deadline := time.Now().Add(patience); !done(); <-pace.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
