package replica_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// record is what a simulation has seen, and its judge. It outlives every crash.
type record struct {
	marks   []commitlog.Mark            // the end of each entry that any node has applied
	stored  map[message.Position]string // their messages
	queue   []string
	copies  map[string]int // in the queue
	timers  map[string]bool
	roster  control.Roster
	removed map[uint64]bool
	leaders map[uint64]uint64 // by term

	sends, open []*send
	events      map[string]int
}

type send struct {
	body    string
	delay   int64
	at      message.Placement
	outcome outcome
	err     error
}

func newRecord() *record {
	return &record{
		stored: make(map[message.Position]string), copies: make(map[string]int), timers: make(map[string]bool),
		removed: make(map[uint64]bool), leaders: make(map[uint64]uint64), events: make(map[string]int),
	}
}

// applied demands that all nodes apply the same bytes, which each mark's checksum covers.
func (r *record) applied(frame *commitlog.Frame) error {
	if i := int(frame.Index - 2); i < len(r.marks) {
		if r.marks[i] != frame.End {
			return fmt.Errorf("two entries were applied at one index: %+v and %+v", r.marks[i], frame.End)
		}
		return nil
	}
	if r.marks = append(r.marks, frame.End); len(frame.Data) == 0 {
		return nil
	}
	b, err := batch.Parse(frame)
	if err != nil {
		return err
	}
	for item, err := range b.Items() {
		if err == nil && item.IsControl() {
			err = r.noteControl(&item)
		} else if err == nil {
			err = r.noteMessage(item.Message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *record) noteControl(item *batch.Item) error {
	decoded, err := item.Control()
	next, ok := decoded.(*control.Roster)
	if !ok {
		return err
	}
	for _, m := range r.roster.Replicas {
		if now, stays := next.Find(m.ID); !stays {
			r.removed[m.ID] = true
			r.events["removed"]++
		} else if now.Role != m.Role {
			r.events["promoted"]++
		}
	}
	if next.Level > r.roster.Level {
		r.events["level raised"]++
	}
	r.roster = *next
	return nil
}

func (r *record) noteMessage(m message.Record) error {
	body := string(m.Body())
	if r.stored[m.Position()] = body; m.IsParked() {
		r.timers[body] = true
		return nil
	}
	if r.timers[body] {
		r.events["released"]++
		delete(r.timers, body)
	}
	if r.copies[body]++; r.copies[body] > 1 {
		return fmt.Errorf("message %s is in its queue twice", body)
	}
	if r.queue = append(r.queue, body); int(m.QueueOffset()) != len(r.queue)-1 {
		return fmt.Errorf("message %s has offset %d, where %d is next", body, m.QueueOffset(), len(r.queue)-1)
	}
	return nil
}

func (r *record) led(t *testing.T, status *replica.Status) {
	if other, ok := r.leaders[status.Term]; ok && other != status.ID {
		t.Fatalf("term %d has the leaders %d and %d", status.Term, other, status.ID)
	}
	r.leaders[status.Term] = status.ID
}

func (r *record) collect(t *testing.T) {
	r.open = slices.DeleteFunc(r.open, func(s *send) bool {
		select {
		case s.err = <-s.outcome:
		default:
			return false
		}
		switch {
		case s.err == nil:
			r.events["acknowledged"]++
		case errors.Is(s.err, replica.ErrNotLeader):
			r.events["refused"]++
		case errors.Is(s.err, replica.ErrOutcomeUnknown):
			r.events["unknown"]++
		default:
			t.Fatalf("message %s: %v", s.body, s.err)
		}
		return true
	})
}

func (r *record) checkSends(t *testing.T) {
	for _, s := range r.sends {
		switch copies := r.copies[s.body]; {
		case s.err == nil && (copies == 0 || r.stored[s.at.Position] != s.body):
			t.Fatalf("the acknowledged message %s is lost", s.body)
		case errors.Is(s.err, replica.ErrNotLeader) && copies > 0:
			t.Fatalf("the refused message %s is in its queue", s.body)
		}
	}
}

// checkStore reads back all that a store retains: the log's bytes, and the queue through its view.
func (r *record) checkStore(t *testing.T, s *store.Store) {
	end, err := s.Log().Check(s.Log().First(), s.End(), s.End())
	if err != nil || end != r.marks[len(r.marks)-1] {
		t.Fatalf("a log is whole up to %+v of %+v: %v", end, r.marks[len(r.marks)-1], err)
	}
	topic := s.State().Topic(topicName)
	if topic == nil {
		return
	}
	bounds, err := s.Bounds(topic.Queue(0))
	must(t, err)
	entries, _, err := s.Entries(make([]queues.Entry, len(r.queue)), topic.Queue(0), bounds.First)
	must(t, err)
	reader := s.NewReader()
	defer reader.Close()
	var bodies []string
	for _, e := range entries {
		_, m, err := reader.Append(nil, e)
		must(t, err)
		bodies = append(bodies, string(m.Body()))
	}
	if !slices.Equal(bodies, r.queue[bounds.First:]) {
		t.Fatalf("a queue holds %v from offset %d, and should hold %v", bodies, bounds.First, r.queue[bounds.First:])
	}
}
