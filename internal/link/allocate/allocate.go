// Package allocate divides a topic's queues among a group's members. No broker takes part: each
// member works out its own share, so the rule must be exactly that of the official Java client.
package allocate

import (
	"slices"
	"unicode/utf16"
)

// Share returns the queues that fall to self, of queues sorted by broker name and id. Members get
// consecutive runs in the order of their ids, and the first ones get one more where it is uneven.
func Share[Q any](queues []Q, members []string, self string) []Q {
	rank := slices.Index(slices.SortedFunc(slices.Values(members), compareAsJava), self)
	if rank < 0 {
		return nil
	}
	each, spare := len(queues)/len(members), len(queues)%len(members)
	start := func(rank int) int { return rank*each + min(rank, spare) }
	return queues[start(rank):start(rank+1)]
}

func compareAsJava(a, b string) int {
	return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
}
