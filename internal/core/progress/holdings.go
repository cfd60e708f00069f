package progress

import (
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/holdings"
	"github.com/contrailmq/contrail/internal/protocol"
)

// maxRemains keeps an answer within a frame.
const maxRemains = 40_000

// Holdings returns all that would be lost with this broker, given the names of its own topics.
func (s *Service) Holdings(system []string) (protocol.Holdings, error) {
	h, err := s.holdings(system)
	if more := len(h.Remains) - maxRemains; more > 0 {
		h.Remains = append(h.Remains[:maxRemains], protocol.Remainder{
			Kind: protocol.RemainsUnknown, Reason: fmt.Sprintf("%d more rows do not fit in an answer; delete the topics and groups that are not needed", more),
		})
	}
	return h, err
}

// Owed adds up [Service.Holdings] by kind, however many rows that has.
func (s *Service) Owed(system []string) (map[protocol.RemainderKind]int64, error) {
	h, err := s.holdings(system)
	owed := make(map[protocol.RemainderKind]int64)
	for _, r := range h.Remains {
		owed[r.Kind] += r.Count
	}
	return owed, err
}

// holdings counts pending messages first, so one that reaches its queue meanwhile is counted twice,
// and not missed.
func (s *Service) holdings(system []string) (h protocol.Holdings, err error) {
	if h.Remains, err = s.Parked.Tally(); err != nil {
		return h, err
	}
	readers, err := s.readersByTopic()
	if err != nil {
		return h, err
	}
	for _, t := range s.State.Topics() {
		topic := holdings.Topic{Name: t.Name, System: slices.Contains(system, t.Name), Readers: readers[t.Name]}
		for id := range t.Queues() {
			b, err := s.Store.Bounds(t.Queue(id))
			if err != nil {
				return h, err
			}
			topic.Stored, topic.Arrivals = topic.Stored+int64(b.End-b.First), topic.Arrivals+int64(b.End)
		}
		topic.AddTo(&h)
	}
	return h, nil
}

func (s *Service) readersByTopic() (map[string][]holdings.Reader, error) {
	s.Offsets.Flush() // A first commit is indexed once it is logged.
	readers := make(map[string][]holdings.Reader)
	for _, g := range s.State.Groups() {
		if groups.IsForTools(g.Name) {
			continue
		}
		status, err := s.group(g, "")
		if err != nil {
			return nil, err
		}
		for _, t := range status.Topics {
			readers[t.Topic] = append(readers[t.Topic], holdings.Reader{Group: g.Name, Broadcasts: t.Broadcasts, Lag: t.Lag.Messages})
		}
	}
	return readers, nil
}
