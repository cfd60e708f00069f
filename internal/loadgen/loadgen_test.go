package loadgen

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func count(n int64) Limit { return Limit{Count: n, Time: time.Minute} }

// expect returns a check of a workload's outcome.
func expect(t *testing.T, done, refused int64) func(Result, error) Result {
	return func(result Result, err error) Result {
		t.Helper()
		if err != nil || result.Done != done || result.Refused.Total() != refused {
			t.Fatalf("got %+v, %v; want %d done and %d refused", result, err, done, refused)
		}
		return result
	}
}

func expectError(t *testing.T, text string) func(Result, error) {
	return func(result Result, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got %+v, %v; want an error with %q", result, err, text)
		}
	}
}

func TestMessagesAreDistinctAndIncompressible(t *testing.T) {
	var broker fakeBroker
	topic := broker.open(t)
	expect(t, 400, 0)(topic.Send(t.Context(), Pipelined, count(400)))
	expect(t, 400, 0)(topic.Send(t.Context(), Shape{Connections: 3, InFlight: 300, BodySize: 1021}, count(400)))

	broker.mu.Lock()
	defer broker.mu.Unlock()
	uniqueKeys := make(map[string]bool)
	var bodies []byte
	for _, queue := range broker.queues {
		if len(queue) != 100 {
			t.Errorf("a queue has %d of 800 messages", len(queue))
		}
		for record, err := range message.Records(slices.Concat(queue...)) {
			if err != nil {
				t.Fatal(err)
			}
			labels := record.Properties().Labels()
			if len(labels.UniqueKey) != 32 || string(labels.Tag) != "TagA" {
				t.Fatalf("properties are %q", record.Properties())
			}
			uniqueKeys[string(labels.UniqueKey)] = true
			bodies = append(bodies, record.Body()...)
		}
	}
	if len(uniqueKeys) != 800 || len(broker.byKey) != 800 {
		t.Errorf("800 messages have %d unique keys and %d business keys", len(uniqueKeys), len(broker.byKey))
	}
	var packed bytes.Buffer
	packer, _ := flate.NewWriter(&packed, flate.BestCompression)
	_, _ = packer.Write(bodies)
	if err := packer.Close(); err != nil || packed.Len() < len(bodies) {
		t.Errorf("%d bytes of bodies shrank to %d, %v", len(bodies), packed.Len(), err)
	}
}

func TestPatchedHeaderIsStandardJSON(t *testing.T) {
	topic := &Topic{name: "load", broker: Broker{Name: `odd "name"`}}
	frames := topic.newSendFrames(kind{}, 10, 1)
	frame, _ := frames.patch(MaxCount-1, MaxCount, time.UnixMilli(1798179804821))
	var header struct {
		Opaque    int32
		ExtFields map[string]string
	}
	if err := json.Unmarshal(frame[framePrefix:len(frame)-10], &header); err != nil {
		t.Fatal(err)
	}
	if f := header.ExtFields; header.Opaque != 1_999_999_999 || f["e"] != "7" || f["g"] != "1798179804821" || f["n"] != `odd "name"` {
		t.Errorf("got %+v", header)
	}
}

func TestRefusedSendsAreReportedAndNeverSought(t *testing.T) {
	topic := (&fakeBroker{refuse: refuseEvery(4, protocol.SendMessageV2)}).open(t)
	expect(t, 150, 50)(topic.Send(t.Context(), ManySenders, count(200)))
	result := expect(t, 600, 200)(topic.Send(t.Context(), Small, count(800)))
	if got := result.Refused.String(); got != "200 with code 2 (not now)" {
		t.Errorf("refusals read %q", got)
	}
	expect(t, 30, 10)(topic.Relay(t.Context(), count(40)))
	expect(t, 780, 0)(topic.Drain(t.Context(), count(MaxCount)))
	expect(t, 2000, 0)(topic.Lookup(t.Context(), count(2000)))
}

func TestRefusedReadsAreReported(t *testing.T) {
	topic := (&fakeBroker{refuse: refuseEvery(2, protocol.QueryMessage)}).open(t)
	expect(t, 10, 0)(topic.Send(t.Context(), Small, count(10)))
	expect(t, 50, 50)(topic.Lookup(t.Context(), count(100)))

	topic = (&fakeBroker{refuse: refuseEvery(2, protocol.PullMessage)}).open(t)
	expect(t, 8, 0)(topic.Send(t.Context(), Small, count(8)))
	expect(t, 8, 7)(topic.Drain(t.Context(), count(MaxCount)))
}

func TestRefusingEverythingIsAnError(t *testing.T) {
	topic := (&fakeBroker{refuse: refuseEvery(1, protocol.SendMessageV2)}).open(t)
	expectError(t, "refused every request: 5 with code 2")(topic.Send(t.Context(), Small, count(5)))
}

func TestDrainTakesShortPullsAndKeepsItsCount(t *testing.T) {
	topic := (&fakeBroker{tamper: func(records [][]byte) [][]byte { return records[:min(len(records), 5)] }}).open(t)
	expectError(t, "nothing to read")(topic.Drain(t.Context(), count(1)))
	expect(t, 1001, 0)(topic.Send(t.Context(), Small, count(1001)))
	expect(t, 1001, 0)(topic.Drain(t.Context(), count(1001)))
	expect(t, 333, 0)(topic.Drain(t.Context(), count(333)))
}

func TestDrainNoticesAMissingOffset(t *testing.T) {
	topic := (&fakeBroker{tamper: func(records [][]byte) [][]byte { return records[1:] }}).open(t)
	expect(t, 80, 0)(topic.Send(t.Context(), Small, count(80)))
	expectError(t, "offset 1 came in place of")(topic.Drain(t.Context(), count(80)))
}

func TestLookupNoticesAWrongBody(t *testing.T) {
	topic := (&fakeBroker{tamper: func(records [][]byte) [][]byte {
		record, _ := message.ParseRecord(slices.Clone(records[0]))
		record.Body()[100]++
		return [][]byte{record.Bytes()}
	}}).open(t)
	expect(t, 8, 0)(topic.Send(t.Context(), Small, count(8)))
	expectError(t, "the message is not among")(topic.Lookup(t.Context(), count(1)))
}

func TestRelaySendsWhatItsTimeAllows(t *testing.T) {
	topic := new(fakeBroker).open(t)
	expect(t, 20, 0)(topic.Send(t.Context(), Small, count(20)))
	result := expect(t, 100, 0)(topic.Relay(t.Context(), Limit{Count: MaxCount, Time: 50 * time.Millisecond}))
	if result.P50 > result.P99 || topic.Stored() != 120 {
		t.Errorf("got %+v, with %d stored", result, topic.Stored())
	}
}

func TestPercentile(t *testing.T) {
	sorted := make([]time.Duration, 200)
	for i := range sorted {
		sorted[i] = time.Duration(i + 1)
	}
	got := []time.Duration{percentile(sorted, 50), percentile(sorted, 99), percentile(sorted[:1], 99)}
	if want := []time.Duration{100, 198, 1}; !slices.Equal(got, want) {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestTimeEndsARun(t *testing.T) {
	topic := open(t, NewCeiling(slog.New(slog.DiscardHandler)))
	result, err := topic.Send(t.Context(), Pipelined, Limit{Count: MaxCount, Time: 1})
	if err != nil || result.Done != topic.Stored() {
		t.Errorf("got %+v, %v, with %d stored", result, err, topic.Stored())
	}
}

func TestCancellingEndsARun(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	topic := (&fakeBroker{refuse: func(req *remoting.Command) remoting.Code {
		if req.Code == protocol.SendMessageV2 {
			cancel()
		}
		return protocol.Success
	}}).open(t)
	if _, err := topic.Relay(ctx, count(MaxCount)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestUnboundedRunsAreRejected(t *testing.T) {
	topic := new(fakeBroker).open(t)
	expectError(t, "the count is 0")(topic.Send(t.Context(), Small, Limit{Time: time.Second}))
	expectError(t, "the time is 0s")(topic.Relay(t.Context(), Limit{Count: 1}))
	expectError(t, "the body size is 0")(topic.Send(t.Context(), Shape{Connections: 1, InFlight: 1}, count(1)))
}

func TestAcksAreReadInAnyFormAndInPieces(t *testing.T) {
	var stream []byte
	for _, header := range []remoting.Header{
		{Flags: remoting.FlagResponse},
		{Flags: remoting.FlagResponse, Encoding: remoting.Binary},
		{Flags: remoting.FlagOneWay, Code: protocol.NotifyMembersChanged},
		{Flags: remoting.FlagResponse, Code: 10},
	} {
		stream = (&remoting.Command{Header: header}).AppendTo(stream)
	}
	src, reader := iotest.OneByteReader(bytes.NewReader(stream)), newAckReader(1)
	var acknowledged, refused int
	for {
		n, refusals, err := reader.read(src)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		acknowledged, refused = acknowledged+n, refused+len(refusals)
	}
	if acknowledged != 2 || refused != 1 {
		t.Errorf("got %d acknowledged and %d refused", acknowledged, refused)
	}
}

func TestSendingAllocatesNothingPerMessage(t *testing.T) {
	const messages = 20_000
	topic := open(t, NewCeiling(slog.New(slog.DiscardHandler)))
	allocations := testing.AllocsPerRun(1, func() { expect(t, messages, 0)(topic.Send(t.Context(), Small, count(messages))) })
	if allocations > messages/10 {
		t.Errorf("%d messages took %v allocations", messages, allocations)
	}
}

func BenchmarkPatch(b *testing.B) {
	for _, shape := range []Shape{Pipelined, Small} {
		b.Run(shape.String(), func(b *testing.B) {
			frames, now := (&Topic{name: "load"}).newSendFrames(kind{}, shape.BodySize, shape.InFlight), time.Now()
			var n serial
			for b.Loop() {
				_, n = frames.patch(n, n+serial(shape.InFlight), now)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(n), "ns/message")
		})
	}
}
