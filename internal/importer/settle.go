package importer

import (
	"bytes"
	"context"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// stepsPerRecord bounds one [control.Steps].
const stepsPerRecord = 4096

// wait is a parked message with all that the log has said of it since.
type wait struct {
	event
	// offsets are those of a half message's records.
	offsets []message.QueueOffset
	// end is its copy, if it has one.
	end *event
}

// settler goes through the ledger, a message at a time.
//
// The log decides what is pending: a wait is over if its copy, verdict or recall follows it. So
// nothing is delivered twice where Apache's files lagged behind, and nothing is lost where they
// were ahead. Only after a clean stop do they count too, for a copy that went to another broker.
type settler struct {
	*importer
	// trusting says that Apache's files count. They do not if the log's end was given up, with the copies there.
	trusting bool

	id      identity
	recalls []event // of the unique key
	waits   []wait  // of the identity: one, unless a producer sent it twice within a millisecond
	steps   control.Steps
}

// settle gives every parked message its status.
func (im *importer) settle(ctx context.Context) error {
	s := settler{importer: im, trusting: im.source.Clean && im.report.GivenUpBytes == 0}
	if err := im.ledger.each(eventPrefix, func(key, value []byte) error {
		id, e := parseEvent(key, value)
		if sameKey := bytes.Equal(id.key, s.id.key); !sameKey || id.digest != s.id.digest {
			if err := s.finish(); err != nil {
				return err
			}
			if s.id = (identity{append(s.id.key[:0], id.key...), id.digest}); !sameKey {
				s.recalls = s.recalls[:0]
			}
		}
		s.add(e)
		return ctx.Err()
	}); err != nil {
		return err
	}
	if err := s.finish(); err != nil {
		return err
	}
	return s.write()
}

func (s *settler) add(e event) {
	open := slices.IndexFunc(s.waits, func(w wait) bool { return w.end == nil })
	switch {
	case e.kind == recall:
		s.recalls = append(s.recalls, e)
	case e.kind <= half:
		s.waits = append(s.waits, wait{event: e, offsets: []message.QueueOffset{e.offset}})
	case open < 0: // Apache did it twice, or it only looks like a copy.
	case e.kind == repeated:
		w := &s.waits[open]
		w.offsets, w.passed, w.givenUp, w.checks = append(w.offsets, e.offset), e.passed, w.givenUp || e.givenUp, max(w.checks, e.checks)
	default:
		s.waits[open].end = new(e)
	}
}

// finish adds the steps of the identity that is at hand.
func (s *settler) finish() error {
	for i := range s.waits {
		w := &s.waits[i]
		p := control.Parked{Position: w.position, Size: w.size, DueMillis: w.dueMillis, Checks: w.checks}
		if w.kind != half {
			s.judgeScheduled(w, &p)
		} else if err := s.judgeHalf(w, &p); err != nil {
			return err
		}
		if w.end != nil {
			if p.SettledMillis = w.end.millis; w.end.kind == copied {
				p.Copy = w.end.position
			}
		}
		s.count(w.kind, p.Status)
		s.steps = append(s.steps, control.Step{Parked: p})
	}
	if s.waits = s.waits[:0]; len(s.steps) < stepsPerRecord {
		return nil
	}
	return s.write()
}

func (s *settler) judgeScheduled(w *wait, p *control.Parked) {
	recalled := slices.IndexFunc(s.recalls, func(r event) bool { return w.kind == timer && r.slot == w.slot })
	switch {
	case w.end != nil:
		p.Status = control.Released
	case recalled >= 0:
		p.Status, p.SettledMillis = control.Recalled, s.recalls[recalled].millis
	case w.passed && s.trusting:
		p.Status, p.SettledMillis = control.Released, w.dueMillis
		s.report.Uncopied++
	default:
		p.Status = control.Scheduled
	}
}

func (s *settler) judgeHalf(w *wait, p *control.Parked) error {
	if w.end != nil {
		p.Status = control.Committed
		return nil
	}
	// Apache marks a commit and a rollback alike, but a commit comes after its copy.
	for _, offset := range w.offsets {
		if millis, ok, err := s.ledger.verdict(offset); ok || err != nil {
			p.Status, p.SettledMillis = control.RolledBack, millis
			return err
		}
	}
	if p.Status = control.Uncommitted; w.givenUp || w.passed && s.trusting {
		p.Status = control.Unresolved
	}
	return nil
}

func (s *settler) count(k kind, status control.Status) {
	pending := &s.report.Pending
	switch {
	case !status.Pending():
		s.report.Settled++
	case status == control.Unresolved:
		pending.Unresolved++
	case k == half:
		pending.Halves++
	case k == retry:
		pending.Retries++
	case k == timer:
		pending.Timers++
	default:
		pending.Delayed++
	}
}

// write ends a batch with the steps so far.
func (s *settler) write() error {
	if len(s.steps) == 0 {
		return nil
	}
	if err := s.target.addControl(&s.steps); err != nil {
		return err
	}
	s.steps = s.steps[:0]
	return s.target.flush()
}
