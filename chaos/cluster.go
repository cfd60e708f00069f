//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	groupSize = 3
	// retainedBytes is over a minute of the load, and quickly filled on purpose.
	retainedBytes = 16 << 20

	nameServerPort, brokerPort, grpcPort, httpPort, profilePort = 9876, 10911, 8081, 8080, 8082
)

var settings = []string{
	"mappedFileSizeCommitLog=1MiB", "logRetentionBytes=" + strconv.Itoa(retainedBytes), "cleanResourceInterval=200", "replicaCopyRate=16MiB",
	"maxHashSlotNum=10000", "maxIndexNum=40000", "messageDelayLevel=200ms 400ms 600ms",
	"transactionTimeOut=500", "transactionCheckInterval=500", "transactionCheckMax=1000",
}

// cluster is the group's machines, and a spare one. Only leader and skew are safe for concurrent use.
type cluster struct {
	program  string
	released bool         // program is contrail itself, which takes no orders
	lone     bool         // there is one machine, with no peers
	ahead    atomic.Int64 // see skew
	nodes    []*node
	leader   atomic.Pointer[node] // as last seen
	fail     func(error)
}

func newCluster(o options, dir string, fail func(error)) (*cluster, error) {
	c, machines := &cluster{program: o.program, lone: o.lone, fail: fail}, groupSize+1
	if c.lone {
		machines = 1
	}
	// Below the ports that the system gives to connections, which could take one during a restart.
	for offset := 12000 + 10*rand.IntN(800); len(c.nodes) < machines; offset += 10 {
		if offset > 21000 {
			return nil, errors.New("there are no free ports")
		}
		name := string(rune('a' + len(c.nodes)))
		n := &node{name: name, dir: filepath.Join(dir, name), offset: offset, member: len(c.nodes) < groupSize}
		if !slices.ContainsFunc([]int{nameServerPort, brokerPort - 2, brokerPort, protocol.DefaultPeerPort, grpcPort, httpPort, profilePort}, n.isTaken) {
			c.nodes = append(c.nodes, n)
		}
	}
	return c, nil
}

func (c *cluster) members() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.member })
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(c.members(), func(other *node) bool { return other == n })
}

func peersOf(nodes ...*node) (addrs []string) {
	for _, n := range nodes {
		addrs = append(addrs, n.peer())
	}
	return addrs
}

// start fails the run if the process cannot start, or ends when it should not.
func (c *cluster) start(n *node) { c.launch(n, false) }

func (c *cluster) settingsOf(n *node) []string {
	shape := loneSettings
	if !c.lone {
		shape = []string{"replicaPeers=" + strings.Join(peersOf(c.members()...), ",")}
	}
	return slices.Concat([]string{"storePathRootDir=" + n.dir}, settings, shape, n.settings)
}

func (c *cluster) arguments(n *node) []string {
	if !c.released {
		return append([]string{"-node", strconv.Itoa(n.offset), strconv.Itoa(n.fileLimit), c.skew().String()}, c.settingsOf(n)...)
	}
	args := []string{"serve", "--port-offset", strconv.Itoa(n.offset), "--pprof", n.addr(profilePort)}
	for _, setting := range c.settingsOf(n) {
		args = append(args, "--set", setting)
	}
	return args
}

func (c *cluster) launch(n *node, mayEnd bool) {
	cmd := exec.Command(c.program, c.arguments(n)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	output, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		c.fail(err)
		return
	}
	defer output.Close()
	cmd.Stderr = output
	p := &process{ended: make(chan struct{})}
	p.mayEnd.Store(mayEnd)
	p.loggedFrom, _ = output.Seek(0, io.SeekEnd) // It is a plain file.
	if p.orders, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.fail(err)
		return
	}
	p.Process, n.process = cmd.Process, p
	go func() {
		defer close(p.ended)
		err := cmd.Wait()
		if p.used = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(); !p.mayEnd.Load() {
			c.fail(violationf("node %s ended by itself (%v): %s", n.name, err, lastWords(n.logOf(p))))
		}
	}()
}

func (c *cluster) killAll() {
	for _, n := range c.nodes {
		n.kill()
	}
}

func (c *cluster) heal() {
	for _, n := range c.members() {
		if n.signal(syscall.SIGCONT); n.running() {
			n.order(orderHeal)
		} else {
			c.start(n)
		}
	}
}

// skew is how far the nodes' wall clock is ahead of the machine's.
func (c *cluster) skew() time.Duration { return time.Duration(c.ahead.Load()) }

// findLeader asks some nodes, and returns the report of the one that leads.
func (c *cluster) findLeader(ctx context.Context, among []*node) (protocol.ReplicaGroup, error) {
	for _, n := range among {
		if g, err := n.ask(ctx, protocol.GetReplicas, ""); err == nil && g.Self().Role == protocol.RoleLeader {
			c.leader.Store(n)
			return g, nil
		}
	}
	return protocol.ReplicaGroup{}, errors.New("no node leads")
}

// checkWhole demands that all members vote, keep up, and may lead.
func (c *cluster) checkWhole(ctx context.Context) error {
	g, err := c.findLeader(ctx, c.members())
	if err != nil {
		return err
	}
	unwell := func(r protocol.ReplicaStatus) bool {
		return r.Role == protocol.RoleJoining || r.Health != protocol.HealthCurrent || r.Reason != ""
	}
	if len(g.Replicas) != len(c.members()) || slices.ContainsFunc(g.Replicas, unwell) {
		return fmt.Errorf("the group is not whole: %+v", g.Replicas)
	}
	// The leader hears of a death only after a moment.
	for _, n := range c.members() {
		if _, err := n.ask(ctx, protocol.GetReplicas, ""); err != nil {
			return fmt.Errorf("node %s: %w", n.name, err)
		}
	}
	return nil
}
