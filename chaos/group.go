//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// groupFaults is one round. The kill of the leader comes three times, since its figures are published.
var groupFaults = []fault{
	{"kill-leader", killLeader}, {"kill-leader", killLeader}, {"kill-leader", killLeader},
	{"kill-follower", func(t *trial, _, follower *node) error { follower.kill(); return t.awaitTraffic() }},
	{"kill-two-leaders", killTwoLeaders},
	{"pause-leader", func(t *trial, leader, _ *node) error { leader.signal(syscall.SIGSTOP); return t.outlast(leader) }},
	{"pause-follower", func(t *trial, _, follower *node) error { follower.signal(syscall.SIGSTOP); return t.linger() }},
	{"mute-leader", func(t *trial, leader, _ *node) error { t.mute(leader); return t.outlast(leader) }},
	{"deaf-leader", func(t *trial, leader, _ *node) error { t.deafen(leader); return t.outlast(leader) }},
	{"power-cut-all", func(t *trial, _, _ *node) error { return t.cutPower(t.members()...) }},
	{"power-cut-majority", cutPowerOfMajority},
	{"stall-leader", func(t *trial, leader, _ *node) error { leader.order(orderStall); return t.outlast(leader) }},
	{"full-disk", func(t *trial, leader, follower *node) error {
		t.either(leader, follower).order(orderFill)
		return t.linger()
	}},
	{"fsync-error", failSync},
	{"flip-log", func(t *trial, leader, follower *node) error {
		return t.damage(t.either(leader, follower), "commitlog/0*")
	}},
	{"flip-state", func(t *trial, leader, follower *node) error {
		return t.damage(t.either(leader, follower), "state/*.sst")
	}},
	{"lose-disk", loseDisk},
	{"fall-behind", fallBehind},
	{"replace-member", replaceMember},
	{"transfer", func(t *trial, _, follower *node) error { return t.transferTo(follower) }},
}

func (t *trial) either(a, b *node) *node { return []*node{a, b}[t.IntN(2)] }

func (t *trial) linger() error {
	t.pause(time.Second, 2*time.Second)
	return nil
}

// outlast demands that the others choose a leader, and serve clients, while the old one is harmed.
func (t *trial) outlast(old *node) error {
	if err := t.awaitSuccessor(old); err != nil {
		return err
	}
	return t.awaitTraffic()
}

func (t *trial) awaitSuccessor(old *node) error {
	return t.await(recoveryLimit, func() error {
		_, err := t.findLeader(t.ctx, t.others(old))
		return err
	})
}

func (t *trial) mute(n *node) { n.order(append([]string{orderBlock}, peersOf(t.others(n)...)...)...) }

func (t *trial) deafen(n *node) {
	for _, other := range t.others(n) {
		other.order(orderBlock, n.peer())
	}
}

func killLeader(t *trial, leader, _ *node) error {
	leader.kill()
	return t.outlast(leader)
}

// killTwoLeaders brings the first back just as its successor dies.
func killTwoLeaders(t *trial, leader, _ *node) error {
	leader.kill()
	if err := t.awaitSuccessor(leader); err != nil {
		return err
	}
	t.pause(0, 200*time.Millisecond)
	t.start(leader)
	return killLeader(t, t.leader.Load(), nil)
}

// cutPower first holds the disks' syncs, so that there is something to lose.
func (t *trial) cutPower(nodes ...*node) (err error) {
	for _, n := range nodes {
		n.order(orderStall)
	}
	t.pause(150*time.Millisecond, 400*time.Millisecond)
	for _, n := range nodes {
		err = errors.Join(err, n.end(func() { n.order(orderPowerCut) }))
	}
	return err
}

// cutPowerOfMajority has the only follower with the newest entries come back from a power cut, and
// choose a leader with one that was cut off, while the old leader is paused.
func cutPowerOfMajority(t *trial, leader, follower *node) error {
	t.deafen(slices.DeleteFunc(t.others(leader), func(n *node) bool { return n == follower })[0])
	t.pause(200*time.Millisecond, 400*time.Millisecond)
	if err := t.cutPower(follower); err != nil {
		return err
	}
	leader.signal(syscall.SIGSTOP)
	t.start(follower)
	return t.outlast(leader)
}

// failSync demands that a node stop: what it took for written may be gone.
func failSync(t *trial, leader, follower *node) error {
	n := t.either(leader, follower)
	return n.end(func() { n.order(orderFailSync) })
}

// damage flips a bit in a file of a stopped node, or cuts the file short, and then has that node lead.
func (t *trial) damage(n *node, pattern string) error {
	if err := n.end(func() { n.signal(syscall.SIGTERM) }); err != nil {
		return err
	}
	paths, err := filepath.Glob(filepath.Join(n.dir, pattern))
	if len(paths) == 0 {
		return cmp.Or(err, fmt.Errorf("node %s has no %s", n.name, pattern))
	}
	path := paths[t.IntN(len(paths))]
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if at := t.IntN(len(data) + 1); at < len(data) && t.IntN(4) > 0 {
		data[at] ^= 1 << t.IntN(8)
	} else {
		data = data[:at/2]
	}
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	n.repairs.excused = true
	t.start(n)
	return t.transferTo(n)
}

// transferTo asks again and again, as an operator would.
func (t *trial) transferTo(n *node) error {
	return t.await(recoveryLimit, func() error {
		if _, err := t.findLeader(t.ctx, t.members()); err != nil || t.leader.Load() == n {
			return err
		}
		_, err := t.leader.Load().ask(t.ctx, protocol.TransferLead, n.peer())
		t.pause(100*time.Millisecond, 100*time.Millisecond)
		return cmp.Or(err, fmt.Errorf("node %s does not lead", n.name))
	})
}

const fetching = "fetching a copy"

// startAndInterruptCopy demands that a node fetch a copy, and kills it twice while it may be at that.
func (t *trial) startAndInterruptCopy(n *node) error {
	before := n.said(fetching)
	t.start(n)
	err := t.await(recoveryLimit, func() error {
		if n.said(fetching) == before {
			return fmt.Errorf("node %s fetches no copy", n.name)
		}
		return nil
	})
	for range 2 {
		t.pause(0, 600*time.Millisecond)
		if t.IntN(2) == 0 {
			n.kill()
		} else {
			err = errors.Join(err, n.end(func() { n.order(orderPowerCut) }))
		}
		t.start(n)
	}
	return err
}

func loseDisk(t *trial, leader, follower *node) error {
	n := t.either(leader, follower)
	n.kill()
	if err := os.RemoveAll(n.dir); err != nil {
		return err
	}
	return t.startAndInterruptCopy(n)
}

// fallBehind expires all that a stopped follower has. The consumers get it first.
func fallBehind(t *trial, _, follower *node) error {
	follower.kill()
	if err := t.drain(); err != nil {
		return err
	}
	defer t.load.resume()
	segments, err := filepath.Glob(filepath.Join(follower.dir, "commitlog/0*"))
	if err != nil {
		return err
	}
	last := filepath.Base(slices.Max(segments))
	if err := t.await(recoveryLimit, func() error {
		for _, n := range t.others(follower) {
			kept, _ := filepath.Glob(filepath.Join(n.dir, "commitlog/0*"))
			// The follower's last segment ends within that.
			if len(kept) == 0 || positionOf(kept[0]) <= positionOf(last)+(2<<20) {
				return cmp.Or(t.load.fill(), errors.New("the log is not trimmed"))
			}
		}
		return nil
	}); err != nil {
		return err
	}
	t.load.resume()
	t.struck = time.Now() // The pause so far was the run's own.
	return t.startAndInterruptCopy(follower)
}

func positionOf(segment string) (position int64) {
	_, _ = fmt.Sscanf(filepath.Base(segment), "%d", &position) // Its name is a number.
	return position
}

// replaceMember adds the spare machine, kills the leader in the middle of that, and removes another.
func replaceMember(t *trial, _, follower *node) error {
	spare := t.nodes[slices.IndexFunc(t.nodes, func(n *node) bool { return !n.member })]
	old := t.members()
	spare.member = true
	t.start(spare)
	if err := t.change(old, protocol.AddReplica, spare); err != nil {
		return err
	}
	t.pause(0, 500*time.Millisecond)
	t.leader.Load().kill()
	t.heal()
	if err := cmp.Or(t.awaitWhole(), t.transferTo(spare)); err != nil {
		return err
	}
	var err error
	follower.member = false
	endErr := follower.end(func() { err = t.change(t.members(), protocol.RemoveReplica, follower) })
	return cmp.Or(err, endErr, os.RemoveAll(follower.dir))
}

func (t *trial) change(among []*node, code remoting.Code, n *node) error {
	return t.await(recoveryLimit, func() error {
		g, err := t.findLeader(t.ctx, among)
		listed := slices.ContainsFunc(g.Replicas, func(r protocol.ReplicaStatus) bool { return r.Peer == n.peer() })
		if err == nil && listed != n.member {
			_, err = t.leader.Load().ask(t.ctx, code, n.peer())
		}
		return err
	})
}
