package state

import (
	"maps"

	"github.com/contrailmq/contrail/internal/control"
)

// tune needs mu.
func (s *State) tune(changes control.Tune) {
	for key, tuned := range changes {
		if tuned == (control.Tuned{}) {
			s.mu.tuned.remove(key)
		} else {
			s.mu.tuned.put(key, tuned)
		}
	}
}

// Tuned returns the settings that were changed on a running broker.
func (s *State) Tuned() control.Tune {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.mu.tuned.rows)
}
