package metrics

import "github.com/contrailmq/contrail/internal/gateway"

func (s *scrape) forwarding() {
	f, n := s.Forwarding(), s.node
	for p, name := range [...]string{gateway.Remoting: "remoting", gateway.GRPC: "grpc"} {
		events := f.Events[p]
		n.counter("contrail_forwarded_requests_total", "Requests that this replica has passed to a leader.", events[gateway.Forwarded], "protocol", name)
		n.counter("contrail_held_requests_total", "Requests that have had to wait for a leader.", events[gateway.Held], "protocol", name)
		for e, reason := range map[gateway.Event]string{gateway.NoLeader: "no_leader", gateway.Uncertain: "uncertain", gateway.Full: "limit"} {
			n.counter("contrail_forwarding_failures_total", "Requests for which this replica got no answer from a leader.", events[e], "protocol", name, "reason", reason)
		}
	}
	n.count("contrail_forwarded_connections", "Remoting connections that are being forwarded.", f.Tunnels)
	n.count("contrail_forwarding_pending_bytes", "Memory of the requests that are held, or forwarded and not yet answered.", f.PendingBytes)
}
