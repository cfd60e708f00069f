package lookup

import (
	"context"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// moves are the copies that were made for a group in other topics, by their source's offset id.
// A copy may be on any broker, and the source's knows only that the group's offset jumped.
type moves map[string][]protocol.Move

func (m moves) add(move protocol.Move) { m[move.From] = append(m[move.From], move) }

// findMoves asks every broker about some messages of a topic. The error is ctx's.
func (s *Service) findMoves(ctx context.Context, topic string, misses []*Miss, brokers []BrokerReport) (moves, error) {
	found := make(moves)
	var known []protocol.FindKnown
	for _, m := range misses {
		if len(m.UniqueKey) <= maxUniqueKey {
			known = append(known, protocol.FindKnown{UniqueKey: m.UniqueKey, BodyCRC: m.bodyCRC})
		}
	}
	a := assembler{cluster: s.cluster, query: &Query{Topic: topic, moved: found.add}, brokers: brokers}
	return found, a.fetchCopies(ctx, known)
}

// noteMoves points from a message that a group passed over to its copy. The usual advice, to send
// it again, would have it consumed twice.
func (s *Story) noteMoves(all moves) {
	for _, e := range s.Timeline {
		for _, move := range all[e.OffsetID] {
			g := s.Group(move.Group)
			if g == nil || !g.endsWith(&move) {
				continue
			}
			g.Outcome, g.Evidence, g.moved = protocol.OutcomeSkipped, protocol.Seen, true
			g.Reason, g.Next = "an operator moved the group's backlog to "+move.Topic, "see the copy: contrail why "+move.OffsetID
			if move.Removed {
				g.Reason += ", which has been deleted or has let the copy expire"
				g.Next = fmt.Sprintf("the consumer's log says whether it had it from %s; if not, contrail redeliver can send it", move.Topic)
			}
		}
	}
}

// noteSource says of a moved message's copy where it came from.
func (s *Story) noteSource() {
	if from := s.Properties[message.PropertyCopiedFrom]; from != "" {
		s.Timeline = slices.Insert(s.Timeline, min(1, len(s.Timeline)), Event{
			Time: s.StoreTime, Kind: "copied", OffsetID: from, Evidence: protocol.Seen,
			Text: fmt.Sprintf("copied from %s by an operator, for the group %s", from, s.Properties[message.PropertyCopiedFor]),
		})
	}
}

// endsWith reports whether a move is the last word on the message. Its commit also passes what was
// delivered and never confirmed, which reads like consumption.
func (g *GroupStory) endsWith(move *protocol.Move) bool {
	passed := g.Outcome == protocol.OutcomeSkipped || g.Outcome == protocol.OutcomeUnknown ||
		g.Outcome == protocol.OutcomeConsumed && g.Evidence == protocol.Inferred
	return passed && !slices.ContainsFunc(g.Timeline, func(e Event) bool {
		return e.Kind == "redelivered" || e.Kind == "delivered" && int64(e.Time) > move.Millis
	})
}
