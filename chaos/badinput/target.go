//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// idleLimit is the server's serverChannelMaxIdleTimeSeconds, which is lowered to keep the run short.
	idleLimit    = 8 * time.Second
	pollInterval = 20 * time.Millisecond
)

// target is the server. Its addresses are those that it has announced, and nothing else is dialled.
type target struct {
	nameServer, broker, grpc, web, peers string

	cmd   *exec.Cmd
	ended chan struct{} // closed after err is set
	err   error

	mu struct {
		sync.Mutex
		log []string
		// aboutPeer has the last line that names each address.
		aboutPeer map[string]string
		memory    []int // a sample of anonymous bytes for each pollInterval
	}
}

var peerInLog = regexp.MustCompile(` peer=(\S+)`)

// startTarget caps the server's private writable mappings, which are all its memory but the page
// cache. Go ends a process that passes them. Thread stacks count in full, so they are kept small.
func startTarget(ctx context.Context, program, dir string, capMiB int) (*target, error) {
	args := []string{"-c", fmt.Sprintf(`ulimit -d %d && ulimit -s 512 && exec "$@"`, capMiB<<10), "sh", program, "serve", "--data", filepath.Join(dir, "data")}
	for _, set := range []string{
		"namesrvListenPort=0", "listenPort=0", "grpcServerPort=0", "httpListenPort=0", "balancerAddresses=127.0.0.1",
		fmt.Sprint("serverChannelMaxIdleTimeSeconds=", idleLimit.Seconds()),
	} {
		args = append(args, "--set", set)
	}
	t := &target{cmd: exec.CommandContext(ctx, "sh", args...), ended: make(chan struct{})}
	t.cmd.Env, t.cmd.SysProcAttr = []string{"PATH=" + os.Getenv("PATH")}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	t.mu.aboutPeer = make(map[string]string)
	output, err := t.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if t.cmd.Stderr = t.cmd.Stdout; t.cmd.Start() != nil {
		return nil, errors.New("sh cannot be started")
	}
	go func() {
		lines := bufio.NewScanner(output)
		for lines.Buffer(nil, 32<<20); lines.Scan(); {
			t.note(lines.Text())
		}
		t.err = t.cmd.Wait()
		close(t.ended)
	}()
	go t.sampleMemory()
	if err := t.learnAddresses(ctx); err != nil {
		return nil, errors.Join(err, t.stop())
	}
	return t, nil
}

func (t *target) note(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.log = append(t.mu.log, line)
	if peer := peerInLog.FindStringSubmatch(line); peer != nil {
		t.mu.aboutPeer[peer[1]] = line
	}
}

func (t *target) learnAddresses(ctx context.Context) error {
	for label, addr := range map[string]*string{"name server": &t.nameServer, "broker": &t.broker, "gRPC": &t.grpc, "console": &t.web} {
		row := regexp.MustCompile(`^  ` + label + ` +(?:http://)?(127\.0\.0\.1:\d+)`)
		line, err := t.awaitLine(ctx, row)
		if err != nil {
			return err
		}
		*addr = row.FindStringSubmatch(line)[1]
	}
	resp, err := ask(ctx, t.broker, remoting.NewRequest(protocol.GetPeerAddr, nil, nil))
	if err != nil {
		return err
	}
	var answer protocol.ReplicaRequest
	if json.Unmarshal(resp.Body, &answer) != nil || !strings.HasPrefix(answer.Peer, "127.0.0.1:") {
		return fmt.Errorf("the broker names no port for peers: %s", resp.Remark)
	}
	t.peers = answer.Peer
	return nil
}

// await polls the log with find, which runs under mu.
func (t *target) await(ctx context.Context, find func() string) (string, error) {
	for {
		t.mu.Lock()
		line := find()
		t.mu.Unlock()
		if line != "" {
			return line, nil
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-t.ended:
			return "", errors.New("the server has ended")
		case <-time.After(pollInterval):
		}
	}
}

func (t *target) awaitLine(ctx context.Context, pattern *regexp.Regexp) (string, error) {
	next := 0
	return t.await(ctx, func() string {
		for ; next < len(t.mu.log); next++ {
			if pattern.MatchString(t.mu.log[next]) {
				return t.mu.log[next]
			}
		}
		return ""
	})
}

// awaitWordOn returns what the log says of a client's address.
func (t *target) awaitWordOn(ctx context.Context, addr string) (string, error) {
	return t.await(ctx, func() string {
		defer delete(t.mu.aboutPeer, addr) // The port may be used again.
		return t.mu.aboutPeer[addr]
	})
}

func (t *target) sampleMemory() {
	for ; !t.hasEnded(); time.Sleep(pollInterval) {
		bytes := t.status("RssAnon")
		t.mu.Lock()
		t.mu.memory = append(t.mu.memory, bytes)
		t.mu.Unlock()
	}
}

// status returns a size from /proc, or 0 once the process has gone.
func (t *target) status(name string) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(text), name+":")
	digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kib, _ := strconv.Atoi(digits)
	return kib << 10
}

// watchMemory returns a function that gives the peak from now on.
func (t *target) watchMemory() func() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	from := max(len(t.mu.memory)-1, 0)
	return func() int { return t.peakFrom(from) }
}

func (t *target) peakFrom(sample int) (peak int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, bytes := range t.mu.memory[sample:] {
		peak = max(peak, bytes)
	}
	return peak
}

func (t *target) hasEnded() bool {
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

// stop demands that the server has lived until now, and ends in good order.
func (t *target) stop() error {
	if !t.hasEnded() {
		log.Printf("the server's anonymous memory peaked at %d MiB, and it has mapped %d MiB", t.peakFrom(0)>>20, t.status("VmData")>>20)
		_ = t.cmd.Process.Signal(syscall.SIGTERM) // If it has just ended, err says how.
		defer time.AfterFunc(time.Minute, func() { _ = t.cmd.Process.Kill() }).Stop()
	}
	if <-t.ended; t.err == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	from := max(len(t.mu.log)-5, 0)
	for i, line := range t.mu.log {
		if strings.HasPrefix(line, "fatal error") || strings.HasPrefix(line, "panic") || strings.HasPrefix(line, "runtime") {
			from = i
			break
		}
	}
	return fmt.Errorf("the server ended with %w:\n%s", t.err, strings.Join(t.mu.log[from:min(from+40, len(t.mu.log))], "\n"))
}
