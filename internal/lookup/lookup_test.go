package lookup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fakeBroker looks at pageSize records for each page, so that a page can be empty.
type fakeBroker struct {
	log      []message.Record // oldest first
	pageSize int
	failAt   int32 // the request that fails, counting from 1
	failure  error
	requests atomic.Int32
}

func (b *fakeBroker) add(millis int64, keys string, body string) {
	m := message.Message{Topic: "T", Body: []byte(body), Properties: message.AppendProperty(nil, "KEYS", keys)}
	m.BornHost = netip.MustParseAddrPort("127.0.0.1:1")
	at := message.Placement{Position: message.Position(len(b.log)), StoreMillis: millis, StoreHost: m.BornHost}
	record, _ := message.ParseRecord(message.AppendRecord(nil, &m, &at))
	b.log = append(b.log, record)
}

type fakeCluster map[string]*fakeBroker

func (c fakeCluster) Brokers(context.Context) (brokers []link.Broker, _ error) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		brokers = append(brokers, link.Broker{Name: name, Master: true})
	}
	return brokers, nil
}

func (fakeCluster) Route(context.Context, string) (link.Route, error) {
	return link.Route{}, link.ErrNoTopic
}

func (c fakeCluster) Call(_ context.Context, to link.Broker, cmd *remoting.Command) (*remoting.Command, error) {
	b := c[to.Name]
	if b.requests.Add(1) == b.failAt {
		return nil, b.failure
	}
	if cmd.Code != protocol.Find {
		return nil, &link.ResponseError{Code: protocol.NotSupported}
	}
	var req protocol.FindRequest
	if err := json.Unmarshal(cmd.Body, &req); err != nil {
		return nil, err
	}
	left, err := strconv.Atoi(cmp.Or(req.Cursor, strconv.Itoa(len(b.log))))
	resp := &remoting.Command{Fields: remoting.Fields{}.WithInt(protocol.FindOldestField, 7)}
	for range min(left, b.pageSize, cmp.Or(req.Limit, left)) {
		left--
		if labels := b.log[left].Properties().Labels(); req.Term == "" || labels.HasKey(req.Term) {
			resp.Body = append(resp.Body, b.log[left].Bytes()...)
		}
	}
	if left > 0 {
		resp.Fields = resp.Fields.WithInt(protocol.FindCursorField, int64(left))
	}
	return resp, err
}

func (c fakeCluster) find(t rapid.TB, q Query) (bodies []string, report Report) {
	t.Helper()
	report, err := New(c).Find(context.Background(), q, func(run []link.Delivery) error {
		for _, d := range run {
			bodies = append(bodies, *Describe(d).Body)
		}
		return nil
	})
	if err != nil || report.Found != len(bodies) {
		t.Fatalf("delivered %d, reported %d: %v", len(bodies), report.Found, err)
	}
	return bodies, report
}

func TestMergeGivesEveryMatchOnceNewestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := Query{Term: ` "k"`, Limit: rapid.IntRange(0, 20).Draw(t, "limit")}
		type match struct {
			millis int64
			body   string
		}
		var matches []match
		cluster := fakeCluster{}
		for _, name := range []string{"c", "b", "a"} {
			b := &fakeBroker{pageSize: rapid.IntRange(1, 5).Draw(t, "page")}
			cluster[name] = b
			var millis int64
			for i := range rapid.IntRange(0, 20).Draw(t, "count") {
				millis += rapid.Int64Range(0, 2).Draw(t, "step")
				keys := rapid.SampledFrom([]string{`k`, `"k"`, `k "k"`, `other`}).Draw(t, "keys")
				body := fmt.Sprint(name, i)
				if b.add(millis, keys, body); keys != "other" {
					matches = append(matches, match{millis, body})
				}
			}
		}
		slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.millis, b.millis) })
		var want []string
		for _, m := range slices.Backward(matches) {
			if q.Limit == 0 || len(want) < q.Limit {
				want = append(want, m.body)
			}
		}
		if got, report := cluster.find(t, q); !slices.Equal(got, want) || !report.Complete() {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestFailedBrokersAreNamedAndTheRestIsDelivered(t *testing.T) {
	lost := errors.New("lost")
	cluster := fakeCluster{
		"apache":  {failAt: 1, failure: &link.ResponseError{Code: protocol.NotSupported}},
		"dying":   {pageSize: 1, failAt: 2, failure: lost},
		"healthy": {pageSize: 1},
	}
	cluster["dying"].add(1, "k", "missed")
	cluster["healthy"].add(2, "k", "older")
	cluster["dying"].add(3, "k", "newer")
	got, report := cluster.find(t, Query{Term: "k"})
	b := report.Brokers
	if !slices.Equal(got, []string{"newer", "older"}) || report.Complete() ||
		!errors.Is(b[0].Err, link.ErrNotServed) || !errors.Is(b[1].Err, lost) || b[2].Err != nil || !b[2].Oldest.Equal(time.UnixMilli(7)) {
		t.Errorf("got %q, %+v", got, report)
	}
}

func TestASlowReaderHoldsTheSearchBack(t *testing.T) {
	b := &fakeBroker{pageSize: 1}
	for i := range 100 {
		b.add(int64(i), "k", "x")
	}
	enough, runs := errors.New("enough"), int32(0)
	_, err := New(fakeCluster{"a": b}).Find(t.Context(), Query{Topic: "T"}, func([]link.Delivery) error {
		if runs++; runs == 10 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) || b.requests.Load() > runs+1 {
		t.Errorf("got %v after %d requests", err, b.requests.Load())
	}
}

func TestCancellingIsAnErrorAndNotAShortResult(t *testing.T) {
	b := &fakeBroker{pageSize: 1}
	b.add(1, "k", "x")
	b.add(2, "k", "x")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := New(fakeCluster{"a": b}).Find(ctx, Query{Term: "k"}, func([]link.Delivery) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestJSONNamesAreFrozen(t *testing.T) {
	var b fakeBroker
	b.add(1772375400120, "", "\xff")
	got, err := json.Marshal(Describe(link.Delivery{Broker: "a", Record: b.log[0]}))
	const want = `{"topic":"T","uniqueKey":"","offsetId":"7F000001000000010000000000000000","keys":[],"tag":"","state":"stored",` +
		`"bodyBase64":"/w==","broker":"a","queueId":0,"queueOffset":0,"bornTime":"1970-01-01T00:00:00.000Z","bornHost":"127.0.0.1:1",` +
		`"storeTime":"2026-03-01T14:30:00.120Z","storeHost":"127.0.0.1:1","reconsumeTimes":0,"properties":{}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzCleanTerm(f *testing.F) {
	for _, pasted := range []string{" order-1 \r\n", `"order-1"`, "' order-1", "`order-1`", "“order-1”", "「order-1」", "\ufefforder-1\u200b\u00a0"} {
		if f.Add(pasted); CleanTerm(pasted) != "order-1" {
			f.Errorf("%q became %q", pasted, CleanTerm(pasted))
		}
	}
	f.Fuzz(func(t *testing.T, term string) {
		if clean := CleanTerm(term); !strings.Contains(term, clean) || CleanTerm(clean) != clean {
			t.Errorf("%q became %q", term, clean)
		}
	})
}
