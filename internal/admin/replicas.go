package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// handOverTime is how long a transfer is waited for. The leader gives up after about a second.
	handOverTime = 5 * time.Second
	handOverPoll = 50 * time.Millisecond
	// promotionTime allows for the restart that a promotion takes.
	promotionTime = time.Minute
)

// Replica is a [protocol.ReplicaStatus], with what its group has in common.
type Replica struct {
	Broker  string `json:"broker"`
	Peer    string `json:"peer"`
	Address string `json:"address,omitempty"`
	// Role is leader, follower, joining or learner, and Health is current, behind, copying, unreachable or unknown.
	Role       protocol.ReplicaRole   `json:"role"`
	Health     protocol.ReplicaHealth `json:"health"`
	Reason     string                 `json:"reason,omitempty"`
	LagEntries uint64                 `json:"lagEntries"`
	LagMillis  int64                  `json:"lagMillis"`
	Term       uint64                 `json:"term"`
	// FeatureLevel is the highest that its release can apply, and GroupLevel the one in force.
	FeatureLevel uint32 `json:"featureLevel,omitempty"`
	GroupLevel   uint32 `json:"groupLevel"`
	// BrokerRole is SYNC_MASTER, ASYNC_MASTER or SLAVE in a pair. Refusal says why that takes no sends.
	BrokerRole string `json:"brokerRole,omitempty"`
	Refusal    string `json:"refusal,omitempty"`
}

func replicasOf(g *protocol.ReplicaGroup) (all []Replica) {
	if g == nil {
		return nil
	}
	for _, r := range g.Replicas {
		all = append(all, Replica{
			g.Broker, r.Peer, r.Addr, r.Role, r.Health, r.Reason, r.LagEntries, r.LagMillis, g.Term, r.FeatureLevel, g.FeatureLevel, r.BrokerRole, g.Refusal,
		})
	}
	return all
}

// Replicas returns the members of every replica group, in which a lone broker has one.
func (s *Service) Replicas(ctx context.Context) (all []Replica, err error) {
	groups, err := s.replicaGroups(ctx)
	for _, g := range groups {
		all = append(all, replicasOf(&g.value)...)
	}
	return all, err
}

// replicaGroups has each leader's word where there is one.
func (s *Service) replicaGroups(ctx context.Context) ([]answer[protocol.ReplicaGroup], error) {
	return ask(ctx, s, nil, func(b link.Broker) (g protocol.ReplicaGroup, err error) {
		err = s.get(ctx, b, protocol.GetReplicas, nil, &g)
		return g, err
	})
}

func isNamed(name string) func(protocol.ReplicaStatus) bool {
	return func(r protocol.ReplicaStatus) bool { return r.Peer == name || r.Addr == name }
}

// groupOf returns the group that has a member, or with "" the only one.
func (s *Service) groupOf(ctx context.Context, member string) (g answer[protocol.ReplicaGroup], err error) {
	groups, err := s.replicaGroups(ctx)
	var known []string
	for _, g := range groups {
		if slices.ContainsFunc(g.value.Replicas, isNamed(member)) && member != "" || member == "" && len(groups) == 1 && err == nil {
			return g, nil
		}
		known = append(known, g.broker.Name)
	}
	switch {
	case err != nil:
		return g, err
	case member == "":
		return g, fmt.Errorf("there are the brokers %s; choose one with --broker", strings.Join(known, ", "))
	}
	return g, fmt.Errorf("%s is no replica of %s; 'contrail cluster status' lists them", member, strings.Join(known, " or "))
}

func (s *Service) changeReplicas(ctx context.Context, b link.Broker, req func(link.Broker) error) error {
	_, err := s.On(b.Name).change(ctx, nil, req)
	return err
}

// AddReplica lets the node that waits at a peer address into a broker's group, and returns that
// broker's name. The node gets its vote once it has caught up.
func (s *Service) AddReplica(ctx context.Context, peer string) (string, error) {
	g, err := s.groupOf(ctx, "")
	if err != nil {
		return "", err
	}
	return g.broker.Name, s.changeReplicas(ctx, g.broker, func(b link.Broker) error {
		return s.call(ctx, b, protocol.AddReplica, protocol.ReplicaRequest{Peer: peer}, nil)
	})
}

// RemoveReplica drops a member, which first hands over if it leads. It returns the broker's name.
func (s *Service) RemoveReplica(ctx context.Context, peer string) (string, error) {
	g, err := s.groupOf(ctx, peer)
	if err != nil {
		return "", err
	}
	if leader, _ := g.value.Leader(); isNamed(peer)(leader) && len(g.value.Replicas) > 1 && leader.BrokerRole == "" {
		if _, err := s.On(g.broker.Name).TransferLead(ctx, ""); err != nil {
			return "", err
		}
	}
	return g.broker.Name, s.changeReplicas(ctx, g.broker, func(b link.Broker) error {
		return s.call(ctx, b, protocol.RemoveReplica, protocol.ReplicaRequest{Peer: peer}, nil)
	})
}

// TransferLead has a member lead, or with "" the follower that is furthest. It returns the new
// leader once the name servers name it.
func (s *Service) TransferLead(ctx context.Context, peer string) (Replica, error) {
	g, err := s.groupOf(ctx, peer)
	if err != nil {
		return Replica{}, err
	}
	old, _ := g.value.Leader()
	err = s.changeReplicas(ctx, g.broker, func(b link.Broker) error {
		return s.call(ctx, b, protocol.TransferLead, protocol.ReplicaRequest{Peer: peer}, nil)
	})
	// A leader that has handed over closes its connections, perhaps before its answer has left.
	if failed, ok := errors.AsType[*BrokersError](err); err != nil && (!ok || !failed.Failures[0].Silent()) {
		return Replica{}, err
	}
	return s.On(g.broker.Name).awaitLeader(ctx, handOverTime, func(r protocol.ReplicaStatus) bool {
		return isNamed(peer)(r) || peer == "" && r.Peer != old.Peer
	})
}

// Promote makes a member the only one of a group that cannot go on as it is. It returns that
// member once the name servers name it as the master.
func (s *Service) Promote(ctx context.Context, peer string) (Replica, error) {
	g, err := s.groupOf(ctx, peer)
	if err != nil {
		return Replica{}, err
	}
	member := g.value.Replicas[slices.IndexFunc(g.value.Replicas, isNamed(peer))]
	if member.Addr == "" {
		return Replica{}, fmt.Errorf("%s is not running, or has no usable data; 'contrail cluster status' shows which replicas are left", peer)
	}
	b := link.Broker{Name: g.broker.Name, Addr: member.Addr}
	if err = s.call(ctx, b, protocol.Promote, protocol.ReplicaRequest{Peer: peer}, nil); err == nil {
		return s.On(b.Name).awaitLeader(ctx, promotionTime, isNamed(peer))
	}
	// One that has just lost the lead closes its connections, perhaps before its answer has left.
	failure := Failure{b, err}
	if failure.Silent() {
		if leader, err := s.On(b.Name).awaitLeader(ctx, handOverTime, isNamed(peer)); err == nil {
			if g, err := s.groupOf(ctx, peer); err == nil && len(g.value.Replicas) == 1 {
				return leader, nil
			}
		}
	}
	return Replica{}, &BrokersError{[]Failure{failure}}
}

// awaitLeader needs a service for one broker.
func (s *Service) awaitLeader(ctx context.Context, patience time.Duration, wanted func(protocol.ReplicaStatus) bool) (Replica, error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && link.Pause(ctx, handOverPoll); {
		groups, _ := s.replicaGroups(ctx) // It is asked again.
		for _, now := range groups {
			if self := now.value.Self(); now.broker.Master && self.Role == protocol.RoleLeader && wanted(self) {
				return replicasOf(&now.value)[slices.Index(now.value.Replicas, self)], nil
			}
		}
	}
	return Replica{}, errors.Join(ctx.Err(), fmt.Errorf("the lead of %s has not moved within %v; see 'contrail cluster status'", s.only, patience))
}
