package parked

import (
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// maxUnasked bounds the memory; beyond it, a check that reached nobody is logged like any other.
const maxUnasked = 100_000

// unasked is the half messages whose check reached no producer. Their rows stay as they are, and
// due, so they cost the log nothing however long that lasts, and a new leader finds them again.
type unasked struct {
	line []turn // by time, since all wait equally long
	rows map[message.Position]control.Parked
}

type turn struct {
	position message.Position
	millis   int64
}

// add reports false if there is no room.
func (u *unasked) add(row control.Parked, millis int64) bool {
	if _, waiting := u.rows[row.Position]; !waiting {
		if len(u.line) >= maxUnasked {
			return false
		}
		u.line = append(u.line, turn{row.Position, millis})
	}
	if u.rows == nil {
		u.rows = make(map[message.Position]control.Parked)
	}
	u.rows[row.Position] = row
	return true
}

func (u *unasked) nextMillis() int64 {
	if len(u.line) == 0 {
		return math.MaxInt64
	}
	return u.line[0].millis
}

// takeDue is like [parking.Lot.Due], but the rows may have changed since they were added.
func (u *unasked) takeDue(dst []control.Parked, nowMillis int64, take func(*control.Parked) bool) []control.Parked {
	for u.nextMillis() <= nowMillis {
		row := u.rows[u.line[0].position]
		if !take(&row) {
			break
		}
		delete(u.rows, row.Position)
		dst, u.line = append(dst, row), u.line[1:]
	}
	return dst
}
