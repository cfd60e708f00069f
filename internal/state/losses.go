package state

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// gapRow is the one row of its table. Gaps are never forgotten: they are few, and a view that is
// rebuilt may begin before the start of the log.
type gapRow struct {
	Gaps control.Spans `json:"gaps"`
}

var positionCodec = codec[message.Position]{
	func(dst []byte, p message.Position) []byte { return binary.BigEndian.AppendUint64(dst, uint64(p)) },
	func(b []byte) (message.Position, error) {
		n, err := offsetCodec.parse(b)
		return message.Position(n), err
	},
}

// Gaps returns the parts of the log that a salvage has filled. It takes no lock.
func (s *State) Gaps() control.Spans { return *s.gaps.Load() }

// AddGaps is called like Apply.
func (s *State) AddGaps(more ...control.Span) {
	merged := s.Gaps().Union(more...)
	s.gapRows.put("", gapRow{merged})
	s.gaps.Store(&merged)
}

// Losses returns the accounts of the salvages that the log reaches back to, oldest first.
func (s *State) Losses() []*control.Loss {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.mu.losses.rows), func(a, b *control.Loss) int { return cmp.Compare(a.Millis, b.Millis) })
}
