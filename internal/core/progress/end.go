package progress

import "github.com/contrailmq/contrail/internal/state"

// End returns how many messages a topic has ever had, and reads none of them.
func (s *Service) End(t *state.Topic) (sum int64, _ error) {
	for id := range t.Queues() {
		b, err := s.Store.Bounds(t.Queue(id))
		if err != nil {
			return 0, err
		}
		sum += int64(b.End)
	}
	return sum, nil
}
