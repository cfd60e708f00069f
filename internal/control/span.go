package control

import (
	"cmp"
	"slices"
	"sort"

	"github.com/contrailmq/contrail/internal/message"
)

// Span is the positions from one up to another.
type Span struct {
	From message.Position `json:"from"`
	To   message.Position `json:"to"`
}

// Spans are in order, and do not overlap.
type Spans []Span

// After returns those that end after a position.
func (s Spans) After(position message.Position) Spans {
	return s[sort.Search(len(s), func(i int) bool { return s[i].To > position }):]
}

// Has reports whether one of them holds a position.
func (s Spans) Has(position message.Position) bool {
	rest := s.After(position)
	return len(rest) > 0 && rest[0].From <= position
}

// With adds a span that begins no earlier than the last. Like append, it may change s.
func (s Spans) With(next Span) Spans {
	if n := len(s) - 1; n >= 0 && s[n].To >= next.From {
		s[n].To = max(s[n].To, next.To)
		return s
	}
	return append(s, next)
}

// Union returns new spans that also cover more, which may be in any order.
func (s Spans) Union(more ...Span) (union Spans) {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.From, b.From) })
	for _, span := range all {
		union = union.With(span)
	}
	return union
}
