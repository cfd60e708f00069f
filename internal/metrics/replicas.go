package metrics

import "github.com/contrailmq/contrail/internal/protocol"

// speaksForGroup is false where figures for topics and groups would count each message again. A
// SYNC_MASTER without its slave still has them, and no other member reports them.
func (s *scrape) speaksForGroup() bool {
	g := s.status.Replicas
	return g == nil || g.Self().Role == protocol.RoleLeader || g.Self().BrokerRole == protocol.SyncMaster
}

func (s *scrape) replicas() {
	g, n := s.status.Replicas, s.node
	if g == nil {
		return
	}
	_, led := g.Leader()
	leads := g.Self().Role == protocol.RoleLeader
	n.count("contrail_replica_leads", "1 on the leader of a replica group.", oneIf(leads))
	n.count("contrail_replica_has_leader", "1 while this replica knows of a leader.", oneIf(led))
	n.count("contrail_replica_term", "Rises with each election.", int64(g.Term))
	n.count("contrail_replica_feature_level", "The feature level that the group has agreed on.", int64(g.FeatureLevel))
	var voters int64
	for _, r := range g.Replicas {
		if voters += oneIf(r.Role.Votes()); r.Self || leads || r.BrokerRole != "" && r.Health == protocol.HealthUnreachable {
			n.count("contrail_replica_current", "1 while a replica answers and is less than a second behind.", oneIf(r.Health == protocol.HealthCurrent), "peer", r.Peer)
			n.count("contrail_replica_lag_entries", "Committed entries of the log that a replica lacks.", int64(r.LagEntries), "peer", r.Peer)
			n.count("contrail_replica_lag_milliseconds", "For how long it has lacked the oldest of them.", r.LagMillis, "peer", r.Peer)
		}
	}
	n.count("contrail_replica_voters", "Members that count towards a majority.", voters)
	n.count("contrail_replica_members", "All members, with or without a vote.", int64(len(g.Replicas)))
}
