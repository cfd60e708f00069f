package state

// TopicCount returns the number of topics.
func (s *State) TopicCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.mu.topics.rows)
}

// GroupCount returns the number of groups.
func (s *State) GroupCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.mu.groups.rows)
}
