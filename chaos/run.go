//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"time"
)

const (
	// recoveryLimit is how long the group has to become whole after a fault.
	recoveryLimit = time.Minute
	// drainLimit outlasts a lost lock, and the half minute until a producer next says that it is there.
	drainLimit = 2 * time.Minute
)

// trial is one run.
type trial struct {
	*cluster
	*rand.Rand
	ctx    context.Context // ends with the first violation, which is its cause
	dir    string
	ledger *ledger
	load   *load
	struck time.Time // when the present fault began
	// outcomes counts how the faults ended that have more than one right ending.
	outcomes map[string]int
}

// violation is something that the group did wrong, and not a failure of the run itself.
type violation struct{ error }

func violationf(format string, args ...any) error { return violation{fmt.Errorf(format, args...)} }

// run injects faults.
func run(ctx context.Context, o options) error {
	plan, err := planFaults(o)
	if err != nil {
		return err
	}
	log.Printf("%d faults, seed %d", len(plan), o.seed)
	return conduct(ctx, o, func(t *trial) error {
		if err := t.begin(time.Time{}); err != nil {
			return err
		}
		struck, err := t.endure(plan)
		if err != nil {
			return err
		}
		ends, err := t.settle()
		if err == nil && o.harm {
			err = t.harmEachFile(ends)
		}
		if err == nil {
			t.report(struck)
		}
		return err
	})
}

// conduct gives a trial its machines, and keeps their files if it fails.
func conduct(ctx context.Context, o options, try func(*trial) error) (err error) {
	dir, err := os.MkdirTemp("", "contrail-chaos-")
	if err != nil {
		return err
	}
	defer func() {
		if err == nil || ctx.Err() != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		} else {
			err = keptError{fmt.Errorf("%w\nThe seed was %d; logs and data are in %s", err, o.seed, dir), dir}
		}
	}()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	t := &trial{Rand: rand.New(rand.NewPCG(o.seed, 1)), ctx: running, dir: dir, ledger: newLedger(fail), outcomes: make(map[string]int)}
	if t.cluster, err = newCluster(o, dir, fail); err != nil {
		return err
	}
	defer t.killAll()
	defer func() {
		if t.load != nil {
			t.load.close()
		}
	}()
	return try(t)
}

// keptError says where a failed run has left its files.
type keptError struct {
	error
	dir string
}

func (e keptError) Unwrap() error { return e.error }

// begin starts the nodes and the load, and returns once messages flow. end may be zero; see [load].
func (t *trial) begin(end time.Time) (err error) {
	for _, n := range t.members() {
		t.start(n)
	}
	if err := t.awaitWhole(); err != nil {
		return err
	}
	if t.load, err = startLoad(t, end); err != nil {
		return err
	}
	return t.awaitTraffic()
}

// settle ends the load and the nodes, and compares the ledger with what they have stored.
func (t *trial) settle() (stored, error) {
	if err := t.drain(); err != nil {
		return stored{}, err
	}
	t.load.close()
	ends, err := t.compareReplicas()
	if err != nil {
		return stored{}, err
	}
	return ends, t.ledger.close(ends)
}

// endure returns when each kind of fault struck.
func (t *trial) endure(plan []fault) (struck map[string][]span, err error) {
	struck = make(map[string][]span)
	for i, f := range plan {
		t.pause(0, 500*time.Millisecond)
		if err := t.awaitWhole(); err != nil {
			return nil, err
		}
		leader, follower := t.cast()
		log.Printf("%d/%d %s (%s leads)", i+1, len(plan), f.name, leader.name)
		t.struck = time.Now()
		if err = f.inject(t, leader, follower); err == nil {
			t.heal()
			err = t.awaitWhole()
		}
		if err == nil {
			err = cmp.Or(t.awaitTraffic(), t.checkRepairs())
		}
		if err != nil {
			return nil, fmt.Errorf("after %s: %w", f.name, err)
		}
		struck[f.name] = append(struck[f.name], span{t.struck, time.Now()})
	}
	return struck, nil
}

// await polls until check has no complaint.
func (t *trial) await(limit time.Duration, check func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(20 * time.Millisecond) {
		complaint := check()
		switch {
		case t.ctx.Err() != nil:
			return context.Cause(t.ctx)
		case complaint == nil:
			return nil
		case time.Now().After(deadline):
			return violationf("no progress within %v: %w", limit, complaint)
		}
	}
}

func (t *trial) awaitWhole() error {
	return t.await(recoveryLimit, func() error { return t.checkWhole(t.ctx) })
}

// awaitTraffic waits until a send that begins from now on has been acknowledged and delivered.
func (t *trial) awaitTraffic() error {
	now := time.Now()
	return t.await(recoveryLimit, func() error {
		if !t.ledger.flowsSince(plain, now) {
			return errors.New("no send is acknowledged and delivered")
		}
		return nil
	})
}

// drain holds the senders, and waits until the consumers have all that they are owed.
func (t *trial) drain() error {
	t.load.hold()
	return t.await(drainLimit, t.ledger.owed)
}

func (t *trial) pause(least, most time.Duration) {
	select {
	case <-time.After(least + time.Duration(t.Int64N(int64(most-least)+1))):
	case <-t.ctx.Done():
	}
}

// cast returns the leader of a whole group, and one of its followers if it has any.
func (t *trial) cast() (leader, follower *node) {
	followers := slices.DeleteFunc(t.members(), func(n *node) bool { return n == t.leader.Load() })
	if len(followers) == 0 {
		return t.leader.Load(), nil
	}
	return t.leader.Load(), followers[t.IntN(len(followers))]
}
