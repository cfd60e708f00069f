package replica

import (
	"errors"
	"runtime"

	"github.com/contrailmq/contrail/internal/control"
)

var (
	// ErrNotLeader says that a proposal was not made, and will never take effect.
	ErrNotLeader = errors.New("this broker is not taking writes now")
	// ErrOutcomeUnknown says that a proposal was made, and may or may not take effect.
	ErrOutcomeUnknown = errors.New("the broker stopped leading before the write was confirmed, so it may or may not be stored")
)

// Waiter learns what became of a proposal. Done is called once, under no lock of the node's, on
// whichever goroutine settled the proposal; it must not block.
type Waiter interface{ Done(err error) }

// Until says how far a proposal must get before its waiter is told.
type Until bool

const (
	// Applied is committed and visible.
	Applied Until = false
	// Written is handed to the operating system. In a replica group it means Applied, since an
	// entry that only its leader has can still be lost.
	Written Until = true
)

// Submit sequences a proposal: fill adds its records, if any, to the open batch. w is told the
// outcome, perhaps before Submit returns. Submit blocks only while too much is pending.
func (n *Node) Submit(w Waiter, until Until, fill func(*Batch)) {
	drive, err := n.seq.add(w, until, fill)
	if err != nil {
		w.Done(err)
	} else if drive != driven {
		if drive == driveAfterOthers {
			runtime.Gosched()
		}
		n.drive()
	}
}

// Outcome is a waiter to receive from. It needs room for one value.
type Outcome chan error

// Done implements [Waiter].
func (o Outcome) Done(err error) { o <- err }

// Commit is Submit that waits until the proposal is applied, with all sequenced before it.
func (n *Node) Commit(fill func(*Batch)) error {
	done := make(Outcome, 1)
	n.Submit(done, Applied, fill)
	return <-done
}

// Propose is Commit for rare changes: it has the log synced soon after.
func (n *Node) Propose(fill func(*Batch)) error {
	defer ask(n.flushSoon)
	return n.Commit(fill)
}

// Record proposes control records.
func (n *Node) Record(records ...control.Record) error {
	return n.Propose(func(b *Batch) {
		for _, r := range records {
			b.AddControl(r)
		}
	})
}

// AwaitAcknowledged returns once every message acknowledged so far is visible.
func (n *Node) AwaitAcknowledged() {
	promised := n.promised.Load()
	if n.visible.Load() >= promised {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.visible.Load() < promised && n.mu.err == nil {
		n.progressed.Wait()
	}
}
