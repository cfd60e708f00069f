//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"
)

// loneSettings have the index roll over every few seconds.
var loneSettings = []string{"maxHashSlotNum=500", "maxIndexNum=4000"}

// loneFaults is one round for a node with no peers.
var loneFaults = []fault{
	{"kill", killInFlight},
	{"kill-in-recovery", killInRecovery},
	{"power-cut", cutLonePower},
	{"pause", func(t *trial, n, _ *node) error { n.signal(syscall.SIGSTOP); return t.linger() }},
	{"full-disk", fillLoneDisk},
	{"no-reserve", refusing(orderExhaust, syscall.ENOSPC)},
	{"start-on-full-disk", startOnFullDisk},
	{"write-error", refusing(orderFailWrites, syscall.EIO)},
	{"fsync-error", refusing(orderFailSync, syscall.EIO)},
	{"view-error", refusing(orderFailViews, syscall.EIO)},
	{"no-files", refusing(orderNoFiles, syscall.EMFILE)},
	{"crowd", crowd},
}

// awaitEach waits until something holds at once for each kind, of a message sent from now on.
func (t *trial) awaitEach(of []kind, what string, holds func(kind, time.Time) bool) error {
	now := time.Now()
	return t.await(drainLimit, func() error {
		if i := slices.IndexFunc(of, func(k kind) bool { return !holds(k, now) }); i >= 0 {
			return fmt.Errorf("no %s message %s", of[i], what)
		}
		return nil
	})
}

func (t *trial) awaitInFlight() error {
	return t.awaitEach([]kind{scheduled, transactional, retried, leased}, "is in flight", t.ledger.inFlightSince)
}

// churn has the log roll and, once it has reached its size, be trimmed, which takes a checkpoint.
func (t *trial) churn() { _ = t.load.fill() } // A fault may refuse it.

// killInFlight has the next process flush in the other mode, half of the time.
func killInFlight(t *trial, n, _ *node) error {
	if t.IntN(3) == 0 {
		t.churn()
	}
	if err := t.awaitInFlight(); err != nil {
		return err
	}
	n.kill()
	n.settings = []string{"flushDiskType=" + []string{"ASYNC_FLUSH", "SYNC_FLUSH"}[t.IntN(2)]}
	return nil
}

func killInRecovery(t *trial, n, _ *node) error {
	err := killInFlight(t, n, nil)
	for range 3 {
		t.start(n)
		t.pause(0, 200*time.Millisecond)
		n.kill()
	}
	return err
}

// restart stops a node cleanly, so that its settings take effect.
func (t *trial) restart(n *node) error {
	if err := n.end(func() { n.signal(syscall.SIGTERM) }); err != nil {
		return err
	}
	t.start(n)
	return t.awaitTraffic()
}

func cutLonePower(t *trial, n, _ *node) error {
	n.settings = []string{"flushDiskType=SYNC_FLUSH"}
	if err := t.restart(n); err != nil {
		return err
	}
	return cmp.Or(t.awaitInFlight(), t.cutPower(n))
}

// fillLoneDisk demands that the node live, and say why it refuses sends.
func fillLoneDisk(t *trial, n, _ *node) error {
	n.order(orderFill)
	return cmp.Or(t.await(recoveryLimit, func() error {
		if err := t.load.fill(); err == nil || !strings.Contains(err.Error(), "disk is") {
			return errors.Join(errors.New("no send is refused for the disk"), err)
		}
		return nil
	}), t.linger())
}

func refusing(order string, cause syscall.Errno) func(t *trial, n, _ *node) error {
	return func(t *trial, n, _ *node) error {
		n.process.mayEnd.Store(true)
		n.order(order)
		return t.weather(n, order, cause)
	}
}

func startOnFullDisk(t *trial, n, _ *node) error {
	n.kill()
	t.launch(n, true)
	t.pause(0, 100*time.Millisecond)
	n.order(orderExhaust)
	return t.weather(n, orderExhaust+" at the start", syscall.ENOSPC)
}

// weather demands of a node that the system refuses something that it either serve again by itself
// when that is over, or stop and name the cause.
func (t *trial) weather(n *node, what string, cause syscall.Errno) error {
	t.churn()
	t.pause(time.Second, 2*time.Second)
	n.order(orderHeal)
	healed := time.Now()
	if err := t.await(recoveryLimit, func() error {
		if n.running() && !t.ledger.flowsSince(plain, healed) {
			return errors.New("the node neither serves nor stops")
		}
		return nil
	}); err != nil {
		return err
	}
	if n.running() {
		n.process.mayEnd.Store(false)
		t.outcomes[what+": went on"]++
		return nil
	}
	words := lastWords(n.logOf(n.process))
	if !strings.Contains(words, cause.Error()) || strings.Contains(words, "damaged") {
		return violationf("the node stopped without naming %q as the cause: %s", cause, words)
	}
	t.outcomes[fmt.Sprintf("%s: stopped with %.160q", what, n.generalize(words))]++
	return nil
}

// crowd opens more connections than the node may have files, and demands that its log still roll.
func crowd(t *trial, n, _ *node) error {
	const files = 300
	n.fileLimit = files
	defer func() { n.fileLimit = 0 }()
	if err := cmp.Or(t.restart(n), t.awaitInFlight()); err != nil {
		return err
	}
	for range files {
		conn, err := net.DialTimeout("tcp", n.addr(brokerPort), recoveryLimit)
		if err != nil {
			return err
		}
		defer conn.Close()
	}
	return t.await(recoveryLimit, func() error {
		if !strings.Contains(n.logOf(n.process), "ulimit -n") {
			return errors.New("the node does not say that it is short of files")
		}
		return cmp.Or(t.load.fill(), t.load.fill())
	})
}
