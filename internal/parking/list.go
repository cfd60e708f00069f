package parking

import (
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// settledRun is the fewest final rows in a row that are worth remembering, and a seek.
const settledRun = 256

// EachDue visits the rows on which something is due, by due time and then by position, from the
// given pair on and until visit returns false.
func (l *Lot) EachDue(millis int64, position message.Position, visit func(control.Parked) bool) error {
	return l.scanRows(slot{millis, position}.key(nil), never.key(nil), visit)
}

// EachFrom visits the rows from a position on, until visit returns false: first the kept ones,
// then those in the log. The pending ones come in the order of their positions. It passes over
// most of the settled ones that an earlier call has visited.
func (l *Lot) EachFrom(from message.Position, visit func(control.Parked) bool) error {
	more := true
	err := l.scanRows(positionKey(nil, keptRowPrefix, from), []byte{keptRowPrefix + 1}, func(p control.Parked) bool {
		more = visit(p)
		return more
	})
	if err != nil || !more {
		return err
	}
	var found settledRuns
	for known := l.settled.Load().After(from); ; from, known = known[0].To, known[1:] {
		before := message.Position(math.MaxInt64)
		if len(known) > 0 {
			before = max(from, known[0].From)
		}
		err = l.Each(from, before, func(p control.Parked) bool {
			if p.Status.Pending() {
				found.end()
			} else {
				found.extend(control.Span{From: p.Position, To: p.Position + 1}, 1)
			}
			more = visit(p)
			return more
		})
		if err != nil || !more || len(known) == 0 {
			break
		}
		found.extend(known[0], settledRun)
	}
	if found.end(); len(found.ended) > 0 {
		l.changeSettled(func(known control.Spans) control.Spans { return known.Union(found.ended...) })
	}
	return err
}

func (l *Lot) changeSettled(change func(control.Spans) control.Spans) {
	for {
		if known := l.settled.Load(); l.settled.CompareAndSwap(known, new(change(*known))) {
			return
		}
	}
}

// settledRuns gathers the runs of final rows that one scan passes.
type settledRuns struct {
	ended []control.Span
	open  control.Span
	rows  int // in open
}

func (r *settledRuns) extend(by control.Span, rows int) {
	if r.rows == 0 {
		r.open.From = by.From
	}
	r.open.To, r.rows = by.To, r.rows+rows
}

func (r *settledRuns) end() {
	if r.rows >= settledRun {
		r.ended = append(r.ended, r.open)
	}
	r.rows = 0
}
