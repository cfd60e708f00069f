package server_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// grow starts a lone broker, and has a second machine join it. backup is from before that.
func (ms machines) grow() (backup *disktest.Disk) {
	ms[0].start(nil)
	ms[:1].whole()
	backup = ms[0].disk.Kill()
	ms[1].start(ms[:2])
	ms.says("cluster add "+ms[1].peer(), "added")
	ms[:2].whole()
	return backup
}

func TestACopiedDataDirectoryDoesNotRunBesideItsOriginal(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3, nil)
	ms[0].start(nil)
	ms[:1].whole()
	ms[2].disk = ms[0].disk.Kill()
	ms[2].start(machines{ms[0], ms[2]})
	ms[2].endsWith("a copy of one data directory", ms[0].peer())

	ms[1].start(ms[:2])
	ms.says("cluster add "+ms[1].peer(), "added")
	ms[:2].whole()
	ms[2].disk = ms[1].disk.Kill()
	ms[2].start(machines{ms[0], ms[2]})
	ms[2].endsWith("a copy of one data directory", ms[1].peer())
	ms[:2].whole()
}

// The first member of a grown group has never needed --peers.
func TestAMemberThatComesBackAloneStops(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 2, nil)
	first, backup := ms[0], ms.grow()
	check(t, first.stop())
	for _, d := range []*disktest.Disk{disktest.New(), backup} {
		first.disk = d
		first.start(nil)
		first.endsWith("would lead beside", "--peers")
	}
}

func TestEmptyNodesFoundNoGroupWhileAMemberOfTheirOldOneCalls(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 3, nil)
	founders := ms[:2]
	founders.start()
	founders.whole()
	ms[2].start(ms)
	ms.says("cluster add "+ms[2].peer(), "added")
	ms.whole()
	for _, m := range founders {
		check(t, m.stop())
		m.disk = disktest.New()
	}
	slices.SortFunc(founders, func(a, b *machine) int { return strings.Compare(a.peer(), b.peer()) }) // The first would found it.
	for _, m := range founders {
		m.start(founders)
		m.logs("takes a majority of the old members")
	}
}

// A copy holds every secret key, and the accounts outlast the environment that made them.
func TestAGroupWithAccountsNeedsItsSecretAtEveryStart(t *testing.T) {
	group := newGroup(t, 2, withAccounts)
	leader := group.whole()
	leader.logs("install the environment's administrator")
	check(t, leader.stop())
	leader.edit = nil
	for _, peers := range []machines{group, nil} {
		leader.start(peers)
		leader.endsWith("CONTRAIL_CLUSTER_SECRET")
	}
}

// A balancer chooses only for new connections.
func TestAMemberWithoutALeaderClosesItsGRPCConnections(t *testing.T) {
	group := newGroup(t, 2, nil)
	leader := group.whole()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := grpc.NewClient("passthrough:///"+group.without(leader)[0].addr(8081), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer conn.Close()
	conn.Connect()
	conn.WaitForStateChange(ctx, connectivity.Idle)
	conn.WaitForStateChange(ctx, connectivity.Connecting)
	if state := conn.GetState(); state != connectivity.Ready {
		t.Fatalf("the connection to a follower is %v", state)
	}
	check(t, leader.stop())
	if !conn.WaitForStateChange(ctx, connectivity.Ready) {
		t.Error("a gRPC connection outlasts the majority")
	}
}
