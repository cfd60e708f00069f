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
