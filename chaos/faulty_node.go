//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/chaos/wallclock"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/server"
)

// Orders that a node takes, one a line on its standard input.
const (
	orderHeal     = "heal"
	orderBlock    = "block" // followed by the peers that nothing reaches
	orderStall    = "stall"
	orderFill     = "fill"
	orderFailSync = "fail-sync"
	orderPowerCut = "power-cut"
	// orderExhaust is a full disk on which giving up the reserve does not help.
	orderExhaust    = "exhaust"
	orderFailWrites = "fail-writes"
	// orderFailViews fails the writes and syncs of all but the commit log.
	orderFailViews = "fail-views"
	orderNoFiles   = "no-files"
	orderSkew      = "skew" // followed by a duration
)

// beNode is 'contrail serve' on a disk and a network that fail when they are told to. args are its
// port offset, its limit on open files or 0, the skew of its clock, and its settings.
func beNode(ctx context.Context, args []string) error {
	offset, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	if limit, _ := strconv.ParseUint(args[1], 10, 64); limit > 0 {
		files.Cur = limit
	}
	limitFiles := func(limit uint64) {
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: files.Max}) // It is within the hard limit.
	}
	limitFiles(files.Cur)
	setSkew(args[2])
	settings, _, err := config.Load("", args[3:])
	if err != nil {
		return err
	}
	disk, network := newFaultyDisk(), new(faultyNetwork)
	network.blocked.Store(new([]string))
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			words := strings.Fields(lines.Text())
			if words[0] == orderBlock || words[0] == orderHeal {
				network.blocked.Store(new(words[1:]))
			}
			switch words[0] {
			case orderNoFiles:
				limitFiles(0)
			case orderHeal:
				limitFiles(files.Cur)
			case orderSkew:
				setSkew(words[1])
			}
			disk.obey(words[0])
		}
		die() // The run has gone.
	}()
	return server.Run(ctx, server.Config{
		Settings: settings, PortOffset: offset, ClusterSecret: "a secret for one run", FS: disk, WrapPeerDialer: network.wrap,
		Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}, func(*server.Server) { fmt.Fprintln(os.Stderr, "ready") })
}

func setSkew(text string) {
	skew, _ := time.ParseDuration(text) // The run has written it.
	wallclock.SetSkew(skew)
}

func die() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) }

// faultyNetwork holds back what a node writes to some of its peers, as TCP does while packets are lost.
type faultyNetwork struct{ blocked atomic.Pointer[[]string] }

func (n *faultyNetwork) wrap(dial peering.Dialer) peering.Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		return &faultyConn{Conn: conn, network: n, addr: addr}, nil
	}
}

type faultyConn struct {
	net.Conn
	network *faultyNetwork
	addr    string
	closed  atomic.Bool
}

func (c *faultyConn) Write(p []byte) (int, error) {
	for !c.closed.Load() && slices.Contains(*c.network.blocked.Load(), c.addr) {
		time.Sleep(10 * time.Millisecond)
	}
	return c.Conn.Write(p)
}

func (c *faultyConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}
