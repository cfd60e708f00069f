package doctor

import (
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

// pairRefusal returns why a pair takes no sends, or "".
func pairRefusal(b *admin.Broker) string {
	if len(b.Replicas) == 0 {
		return ""
	}
	return b.Replicas[0].Refusal
}

func (e *exam) examineReplicas(b *admin.Broker) {
	if len(b.Replicas) == 0 {
		return
	}
	var voters int64
	var away, running []string
	paired := b.Replicas[0].BrokerRole != ""
	for _, r := range b.Replicas {
		if r.Address != "" {
			running = append(running, r.Peer)
		}
		if r.Role.Votes() {
			voters++
		}
		f := Finding{Severity: Warning, Broker: b.Broker}
		switch {
		case r.Health == protocol.HealthUnreachable && r.Refusal != "":
			away = append(away, r.Peer) // The refusal names it.
		case r.Health == protocol.HealthUnreachable:
			away = append(away, r.Peer)
			f.Kind, f.Fix = ReplicaDown, "start it, on an empty directory if its data are gone; or drop it with 'contrail cluster remove "+r.Peer+"'"
			e.found(f, "the replica %s of %s is not reached: %s", r.Peer, b.Broker, r.Reason)
		case r.Health == protocol.HealthCopying:
			f.Kind, f.Fix = ReplicaBehind, "wait; its log says how far it is, and replicaCopyRate on the others sets the pace"
			e.found(f, "the replica %s of %s has no usable data, and is fetching a copy", r.Peer, b.Broker)
		case r.Health == protocol.HealthBehind:
			f.Kind, f.Fix = ReplicaBehind, "if it has just started, wait; otherwise look at its disk and its network"
			e.found(f, "the replica %s of %s is %v behind", r.Peer, b.Broker, brief(millis(r.LagMillis)))
		case strings.Contains(r.Reason, "damaged"):
			f.Kind, f.Fix = ReplicaDamaged, "it is mended from its peers; check that disk"
			e.found(f, "the replica %s of %s may not lead: %s", r.Peer, b.Broker, r.Reason)
		}
	}
	fix := "an election takes about a second; if this lasts, read the replicas' logs"
	if len(away) > 0 && len(running) > 0 {
		fix = "start " + strings.Join(away, " or ") + ", on its own data; if that is gone for good, run 'contrail cluster promote " + running[0] + "'"
	}
	switch led := slices.ContainsFunc(b.Replicas, func(r admin.Replica) bool { return r.Role == protocol.RoleLeader }); {
	case pairRefusal(b) != "":
		f := Finding{Kind: NoLeader, Severity: Error, Broker: b.Broker, Fix: fix}
		if led {
			f.Kind, f.Fix = NoSlave, "start a broker with this brokerName and brokerRole=SLAVE; if one is running, its log says what it waits for"
		}
		e.found(f, "%s refuses sends: %s", b.Broker, pairRefusal(b))
	case !led:
		e.found(Finding{Kind: NoLeader, Severity: Error, Broker: b.Broker, Fix: fix},
			"%s has no leader, and serves no clients; an election takes %d of its %s", b.Broker, voters/2+1, plural.Count(voters, "voter"))
	case paired && len(b.Replicas) == 1:
		e.found(Finding{Kind: NoSlave, Severity: Warning, Broker: b.Broker, Fix: "start a broker with this brokerName and brokerRole=SLAVE, on an empty directory"},
			"%s was promoted, and has the only copy of its messages", b.Broker)
	case !paired && voters == 2 && len(b.Replicas) == 2:
		e.found(Finding{Kind: NoFailover, Severity: Warning, Broker: b.Broker, Fix: "add a third with 'contrail cluster add'"},
			"%s has two replicas, so it stops if either does", b.Broker)
	}
}
