package metrics

func (s *scrape) access() {
	for class, count := range s.Refusals() {
		s.node.counter("contrail_requests_refused_total", "Requests refused for want of an account or a permission.", count,
			"protocol", string(class.Protocol), "reason", string(class.Reason))
	}
	open, refused := s.Connections()
	s.node.count("contrail_connections", "Open connections, on all ports.", int64(open))
	for reason, count := range map[string]int64{"limit": refused.Total, "address_limit": refused.PerAddress, "tls": s.TLSRefusals()} {
		s.node.counter("contrail_connections_refused_total", "Connections closed before their first request.", count, "reason", reason)
	}
}

func (s *scrape) memory() {
	for name, pool := range s.Memory.All() {
		f := pool.Figures()
		s.node.count("contrail_budget_bytes", "Memory that may be held for clients.", f.Limit, "pool", name)
		s.node.count("contrail_budget_used_bytes", "Memory that is held for clients.", f.Used, "pool", name)
		for reason, count := range map[string]int64{"full": f.Refused, "stalled": f.Stalled} {
			s.node.counter("contrail_budget_refused_total", "Times that a client got no memory, or was asked to give it back.", count, "pool", name, "reason", reason)
		}
	}
}
