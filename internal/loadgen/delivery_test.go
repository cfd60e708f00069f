package loadgen

import (
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestTransactionsReachTheirQueues(t *testing.T) {
	topic := (&fakeBroker{refuse: refuseEvery(4, protocol.SendMessageV2)}).open(t)
	expect(t, 30, 10)(topic.Send(t.Context(), Small, count(40)))
	if result := expect(t, 600, 200)(topic.Transact(t.Context(), Pipelined, count(800))); result.Lost != 0 {
		t.Errorf("got %+v", result)
	}
	expect(t, 630, 0)(topic.Drain(t.Context(), count(MaxCount)))
}

func TestDroppedCommitsDoNotCount(t *testing.T) {
	// Like Apache, it answers the one-way requests that it sheds.
	shed := refuseEvery(5, protocol.EndTransaction)
	topic := (&fakeBroker{refuse: func(req *remoting.Command) remoting.Code {
		code := shed(req)
		if code != protocol.Success {
			req.Flags &^= remoting.FlagOneWay
		}
		return code
	}}).open(t)
	topic.stall = 300 * time.Millisecond
	if result := expect(t, 16, 0)(topic.Transact(t.Context(), LoneSender, count(20))); result.Lost != 4 {
		t.Errorf("got %+v", result)
	}
	expect(t, 16, 0)(topic.Drain(t.Context(), count(MaxCount)))

	topic = (&fakeBroker{refuse: refuseEvery(1, protocol.EndTransaction)}).open(t)
	topic.stall = 0
	expectError(t, "committed none of 3")(topic.Transact(t.Context(), LoneSender, count(3)))
}

func TestACommitNeedsTheHalfMessagesIdentity(t *testing.T) {
	topic := open(t, NewCeiling(slog.New(slog.DiscardHandler)))
	expectError(t, "acknowledgement lacks")(topic.Transact(t.Context(), LoneSender, count(1)))
}

func TestLatenessRunsFromTheDueTime(t *testing.T) {
	const lateness = 20 * time.Millisecond
	topic := (&fakeBroker{lateness: lateness, refuse: refuseEvery(4, protocol.SendMessageV2)}).open(t)
	if result := expect(t, 30, 10)(topic.Lateness(t.Context(), count(40), time.Millisecond)); result.Early != 0 || result.P50 < lateness {
		t.Errorf("got %+v", result)
	}
}

func TestEarlyTimersAreCountedApart(t *testing.T) {
	topic := (&fakeBroker{lateness: -time.Hour}).open(t)
	if result := expect(t, 20, 0)(topic.Lateness(t.Context(), count(20), time.Hour)); result.Early != 20 || result.P99 != 0 {
		t.Errorf("got %+v", result)
	}
}

// dueTimes returns a fake that notes the due time of each timer, and a way to count them by time.
func dueTimes(t *testing.T) (*Topic, func() map[int64]int) {
	seen := make(map[int64]int)
	broker := &fakeBroker{refuse: func(req *remoting.Command) remoting.Code {
		if due, err := strconv.ParseInt(string(message.Properties(req.Fields.Get("i")).Get(message.PropertyDeliverAt)), 10, 64); err == nil {
			seen[due]++
		}
		return protocol.Success
	}}
	return broker.open(t), func() map[int64]int {
		broker.mu.Lock()
		defer broker.mu.Unlock()
		return seen
	}
}

func TestLatenessHasATimerForEachMillisecond(t *testing.T) {
	topic, seen := dueTimes(t)
	expect(t, 30, 0)(topic.Lateness(t.Context(), Limit{Count: MaxCount, Time: 30 * time.Millisecond}, time.Millisecond))
	if len(seen()) != 30 {
		t.Errorf("30 timers have the due times %v", seen())
	}
}

func TestScatteredTimersKeepToTheirSpan(t *testing.T) {
	topic, seen := dueTimes(t)
	from := time.Now().Add(time.Hour)
	expect(t, 500, 0)(topic.SendTimers(t.Context(), Small, count(500), Scattered(from, time.Hour)))
	for due := range seen() {
		if due < from.UnixMilli() || due > from.Add(time.Hour).UnixMilli() {
			t.Errorf("a timer is due %v after the span begins", time.UnixMilli(due).Sub(from))
		}
	}
	if len(seen()) < 490 {
		t.Errorf("500 timers have %d due times", len(seen()))
	}
}

// sendBurst allows more time until a busy machine has had enough.
func sendBurst(t *testing.T, newBroker func() *fakeBroker, count int64) *Burst {
	t.Helper()
	for lead := 100 * time.Millisecond; ; lead *= 4 {
		burst, err := newBroker().open(t).SendBurst(t.Context(), count, time.Now().Add(lead))
		if err == nil {
			return burst
		}
		if !errors.Is(err, ErrBurstLate) || lead > 5*time.Second {
			t.Fatal(err)
		}
	}
}

func TestReleaseWaitsForEveryTimer(t *testing.T) {
	burst := sendBurst(t, func() *fakeBroker { return &fakeBroker{refuse: refuseEvery(4, protocol.SendMessageV2)} }, 400)
	result := expect(t, 300, 100)(burst.Release(t.Context()))
	if result.Elapsed <= 0 || result.Elapsed > time.Since(burst.due) {
		t.Errorf("the release took %v, and began at most %v ago", result.Elapsed, time.Since(burst.due))
	}
	expect(t, 300, 0)(burst.topic.Drain(t.Context(), count(MaxCount)))
}

func TestReleaseNoticesAWrongNumberOfTimers(t *testing.T) {
	for claimed, want := range map[int64]string{11: "of 11 timers", 0: "though 0 were sent"} {
		burst := sendBurst(t, func() *fakeBroker { return new(fakeBroker) }, 10)
		burst.sent.Done, burst.topic.stall = claimed, 0
		expectError(t, want)(burst.Release(t.Context()))
	}
}

func TestABurstMustBeSentBeforeItIsDue(t *testing.T) {
	_, err := new(fakeBroker).open(t).SendBurst(t.Context(), 10, time.Now())
	expectError(t, "fell due while they were being sent")(Result{}, err)
}

func TestPacedSendsAreTimed(t *testing.T) {
	topic := (&fakeBroker{refuse: refuseEvery(4, protocol.SendMessageV2)}).open(t)
	if result := expect(t, 30, 10)(topic.Pace(t.Context(), count(40))); result.P50 <= 0 || topic.Stored() != 30 {
		t.Errorf("got %+v, with %d stored", result, topic.Stored())
	}

	const sends = 2 * minOverlap
	topic = new(fakeBroker).open(t)
	burst := sendBurst(t, func() *fakeBroker { return new(fakeBroker) }, 10)
	result, err := topic.PaceDuring(t.Context(), burst, count(sends))
	if err != nil || result.Done < minOverlap || result.P50 <= 0 || topic.Stored() != sends {
		t.Errorf("got %+v, %v, with %d stored", result, err, topic.Stored())
	}
}
