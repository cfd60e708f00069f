package parking

import (
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// EachDue visits the rows on which something is due, by due time and then by position, from the
// given pair on and until visit returns false.
func (l *Lot) EachDue(millis int64, position message.Position, visit func(control.Parked) bool) error {
	return l.scanRows(slot{millis, position}.key(nil), never.key(nil), visit)
}

// EachFrom visits the rows from a position on, until visit returns false: first the kept ones,
// then those in the log. The pending ones come in the order of their positions.
func (l *Lot) EachFrom(from message.Position, visit func(control.Parked) bool) error {
	more := true
	err := l.scanRows(positionKey(nil, keptRowPrefix, from), []byte{keptRowPrefix + 1}, func(p control.Parked) bool {
		more = visit(p)
		return more
	})
	if err != nil || !more {
		return err
	}
	return l.Each(from, math.MaxInt64, visit)
}
