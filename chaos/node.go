//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// node is a machine as the run sees it: its ports, its files, and its latest process.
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

func (n *node) isTaken(port int) bool {
	l, err := net.Listen("tcp", n.addr(port))
	return err != nil || l.Close() != nil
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

// get uses a new connection each time.
func (n *node) get(ctx context.Context, port int, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.addr(port)+path, nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %.200s", path, resp.Status, body)
	}
	return body, err
}

func (n *node) dialGRPC() (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+n.addr(grpcPort), grpc.WithTransportCredentials(insecure.NewCredentials()))
}
