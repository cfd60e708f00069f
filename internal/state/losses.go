package state

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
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
	all := slices.Concat(s.Gaps(), more)
	slices.SortFunc(all, func(a, b control.Span) int { return cmp.Compare(a.From, b.From) })
	var merged control.Spans
	for _, gap := range all {
		merged = merged.With(gap)
	}
	s.gapRows.put("", gapRow{merged})
	s.gaps.Store(&merged)
}

// Losses returns the accounts of the salvages that the log reaches back to, oldest first.
func (s *State) Losses() []*control.Loss {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.mu.losses.rows), func(a, b *control.Loss) int { return cmp.Compare(a.Millis, b.Millis) })
}

// TopicByID returns a topic, even a deleted one that is still remembered, or nil.
func (s *State) TopicByID(id control.TopicID) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.byID[id]
}

// Masked returns a row's value with no secret in it.
func Masked(key, value []byte) []byte {
	if len(key) == 0 || key[0] != accountPrefix {
		return value
	}
	var account control.Account
	_ = json.Unmarshal(value, &account) // What cannot be read is left out.
	account.Secret = control.MaskedSecret
	return jsonCodec[control.Account]().append(nil, account)
}
