package dedup

import (
	"crypto/sha256"
	"errors"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/state"
)

// rig is a gate whose store the test keeps, so that it can stop between any two steps.
type rig struct {
	Gate
	t       *testing.T
	applied control.Receipt
	status  control.Status
	failure error
	held    int
}

func (*rig) Millis() int64             { return 0 }
func (*rig) AddControl(control.Record) {}
func (r *rig) Hold(bytes int)          { r.held += bytes }

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.Find = func(*control.SendID, int64) (control.Receipt, error) { return r.applied, r.failure }
	r.Parked = func(message.Position) (control.Parked, bool, error) {
		return control.Parked{Status: r.status}, r.status != 0, nil
	}
	r.Lead()
	return r
}

// claim begins another proposal of the same message.
func (r *rig) claim() *Guards {
	gs := r.NewGuards()
	gs.Add(0, &state.Topic{ID: 1}, time.Minute, []byte("A"), &message.Message{Body: []byte("m")})
	if err := gs.Claim(); !errors.Is(err, r.failure) {
		r.t.Fatalf("got %v, want %v", err, r.failure)
	}
	return &gs
}

func timerAt(position message.Position) control.Receipt {
	return control.Receipt{Placement: message.Placement{Position: position, QueueOffset: message.NotQueued}}
}

// sequence offers a proposal a position, and checks the one that it is answered with.
func (r *rig) sequence(gs *Guards, offered, want message.Position) {
	r.t.Helper()
	got := offered
	if first := gs.First(r, 0); first != nil {
		got = first.Position
	} else {
		gs.Stored(0, timerAt(offered))
	}
	if gs.Log(r); got != want {
		r.t.Errorf("got the position %d, want %d", got, want)
	}
}

func TestARepeatThatLookedTooEarlyFindsTheClaim(t *testing.T) {
	r := newRig(t)
	first, early := r.claim(), r.claim()
	r.sequence(first, 100, 100)
	r.applied = timerAt(100)
	midway := r.claim() // The receipt is applied, and the timer's row is not.
	r.status = control.Scheduled
	first.Release()
	r.sequence(early, 200, 100)
	r.sequence(midway, 300, 100)
	early.Release()
	midway.Release()
	if len(r.mu.claims) != 0 || r.held != 2*repeatBytes {
		t.Errorf("%d claims are left, and %d bytes were held", len(r.mu.claims), r.held)
	}
}

func TestATimerThatMayHaveBeenRecalledAnswersForNothing(t *testing.T) {
	r := newRig(t)
	r.sequence(r.claim(), 100, 100)
	r.applied, r.status = timerAt(100), control.Recalled
	second, third := r.claim(), r.claim()
	r.sequence(second, 200, 200)
	r.sequence(third, 300, 200)

	r = newRig(t)
	r.applied = timerAt(100) // Its row has expired.
	r.sequence(r.claim(), 200, 200)
}

func TestNothingOfAnEarlierLeadershipCounts(t *testing.T) {
	r := newRig(t)
	lost, waiting := r.claim(), r.claim()
	r.sequence(lost, 100, 100)
	if r.Lead(); !waiting.Stale() {
		t.Error("what was looked up before still counts")
	}
	r.sequence(r.claim(), 200, 200)
}

func TestAFailedLookUpLeavesNoClaim(t *testing.T) {
	r := newRig(t)
	r.failure = errors.New("unreadable")
	if r.claim().Release(); len(r.mu.claims) != 0 {
		t.Error("a claim is left")
	}
}

func TestTheDigestCoversTheMessageAndNotTheAttempt(t *testing.T) {
	var d digester
	digest := func(edit func(*message.Message)) [sha256.Size]byte {
		m := message.Message{Flag: 2, SysFlag: message.FlagCompressed, ReconsumeCount: 3, Body: []byte("m"), Properties: message.Properties("b\x012\x02a\x011\x02")}
		edit(&m)
		return d.digest(7, &m)
	}
	properties := func(text string) func(*message.Message) {
		return func(m *message.Message) { m.Properties = message.Properties(text) }
	}
	want := sha256.Sum256([]byte("\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x03\x00\x00\x00\x01a\x011\x02b\x012\x02m"))
	for name, edit := range map[string]func(*message.Message){
		"queue and time": func(m *message.Message) { m.QueueID, m.BornMillis = 1, 1 },
		"order":          properties("a\x011\x02b\x012"),
		"tracing":        properties("traceparent\x01x\x02a\x011\x02X-B3-SpanId\x01y\x02b\x012\x02"),
	} {
		if digest(edit) != want {
			t.Errorf("%s: the digest differs", name)
		}
	}
	for name, edit := range map[string]func(*message.Message){
		"body":        func(m *message.Message) { m.Body = []byte("n") },
		"flag":        func(m *message.Message) { m.Flag++ },
		"compression": func(m *message.Message) { m.SysFlag = 0 },
		"commit":      func(m *message.Message) { m.SysFlag |= message.FlagCommitted },
		"value":       properties("a\x011\x02b\x013\x02"),
		"boundary": func(m *message.Message) {
			m.Properties, m.Body = message.Properties("a\x011\x02"), []byte("b\x012\x02m")
		},
	} {
		if digest(edit) == want {
			t.Errorf("%s: the digest is the same", name)
		}
	}
}
