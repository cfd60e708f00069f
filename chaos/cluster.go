//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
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
	"github.com/contrailmq/contrail/internal/remoting"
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

type node struct {
	name, dir string
	offset    int
	member    bool
	process   *process // nil before its first start
	repairs   repairs
	// settings overrule the common ones, and fileLimit, unless 0, that on open files; both from the next start.
	settings  []string
	fileLimit int
}

type process struct {
	*os.Process
	orders io.Writer
	mayEnd atomic.Bool
	ended  chan struct{}
	// loggedFrom is where its part of the node's log begins.
	loggedFrom int64
	// used is its processor time, once it has ended.
	used time.Duration
}

func (n *node) addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port+n.offset) }
func (n *node) peer() string         { return n.addr(protocol.DefaultPeerPort) }
func (n *node) logPath() string      { return n.dir + ".log" }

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

func (n *node) isTaken(port int) bool {
	l, err := net.Listen("tcp", n.addr(port))
	return err != nil || l.Close() != nil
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

func (n *node) running() bool {
	if n.process == nil {
		return false
	}
	select {
	case <-n.process.ended:
		return false
	default:
		return true
	}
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

func (n *node) logOf(p *process) string {
	text, _ := os.ReadFile(n.logPath())
	return string(text[min(p.loggedFrom, int64(len(text))):])
}

func lastWords(logged string) string {
	lines := strings.Split(strings.TrimSpace(logged), "\n")
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "panic:") }); i >= 0 {
		return lines[i]
	}
	return lines[len(lines)-1]
}

// said counts how often a node has logged some text.
func (n *node) said(text string) int {
	logged, _ := os.ReadFile(n.logPath())
	return strings.Count(string(logged), text)
}

// order and signal do nothing to a process that has ended.
func (n *node) order(words ...string) {
	if n.running() {
		_, _ = fmt.Fprintln(n.process.orders, strings.Join(words, " "))
	}
}

func (n *node) signal(sig syscall.Signal) {
	if n.running() {
		_ = n.process.Signal(sig)
	}
}

// end waits for the end that cause brings about.
func (n *node) end(cause func()) error {
	if !n.running() {
		return nil
	}
	n.process.mayEnd.Store(true)
	cause()
	select {
	case <-n.process.ended:
		return nil
	case <-time.After(recoveryLimit):
		return violationf("node %s should have stopped", n.name)
	}
}

func (n *node) kill() { _ = n.end(func() { n.signal(syscall.SIGKILL) }) } // Nothing outlives that.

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

func (n *node) call(ctx context.Context, req *remoting.Command) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := remoting.Dial(ctx, n.addr(brokerPort))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	resp, err := conn.Call(ctx, req)
	if err != nil {
		return nil, err
	}
	if resp.Code != protocol.Success {
		return nil, errors.New(resp.Remark)
	}
	return resp.Body, nil
}

func (n *node) ask(ctx context.Context, code remoting.Code, about string) (g protocol.ReplicaGroup, err error) {
	body, err := json.Marshal(protocol.ReplicaRequest{Peer: about})
	if err == nil {
		body, err = n.call(ctx, remoting.NewRequest(code, nil, body))
	}
	if err == nil {
		err = json.Unmarshal(body, &g)
	}
	return g, err
}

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
