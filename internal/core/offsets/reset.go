package offsets

import (
	"maps"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// fence guards a reset against consumers that still hold the old offset. Until one pulls from
// the new offset, every pull is sent there and no commit counts. After that a commit counts if it
// lies within what was read since, and the first such beyond the new offset ends the fence.
type fence struct {
	to       message.QueueOffset
	followed bool
	// read is how far the queue has been read since the reset.
	read message.QueueOffset
}

// Lead takes over the resets that consumers may not have followed yet, and forgets the pulls of an
// earlier term, which another leader's may have followed.
func (b *Book) Lead() {
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.mu.lanes)
	clear(b.mu.fences)
	for key, to := range b.state.Resets() {
		b.mu.fences[key] = &fence{to: to, read: to}
	}
}

// Reset logs an operator's offsets, after the commits and deliveries so far.
func (b *Book) Reset(r *control.Reset) error {
	b.writeMu.Lock()
	defer b.writeMu.Unlock()
	b.flush()
	offsets := r.Offsets()
	b.mu.Lock()
	for _, o := range offsets {
		delete(b.mu.fresh, o.GroupQueue)
		if delete(b.mu.fences, o.GroupQueue); r.Online {
			b.mu.fences[o.GroupQueue] = &fence{to: o.Next, read: o.Next}
		}
		if l := b.mu.lanes[o.GroupQueue]; l != nil {
			l.pull.Given, l.pull.Handed, l.committed = 0, 0, o.Next
		}
	}
	b.mu.Unlock()
	err := b.log.Propose(func(batch *replica.Batch) { batch.AddControl(r) })
	if err != nil {
		for _, o := range offsets {
			b.Unfence(o.GroupQueue)
		}
	}
	return err
}

// Unfence says that nobody holds an offset from before a reset any more.
func (b *Book) Unfence(key control.GroupQueue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.mu.fences, key)
}

// Awaited returns the offset of a reset that still guards a queue, and whether a pull has followed it.
func (b *Book) Awaited(key control.GroupQueue) (to message.QueueOffset, followed, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if f := b.mu.fences[key]; f != nil {
		return f.to, f.followed, true
	}
	return 0, false, false
}

// Redirect reports whether a pull has to go on from another offset, because of a reset. committed
// is the offset that came along with the pull, or negative.
func (b *Book) Redirect(key control.GroupQueue, from, committed message.QueueOffset) (message.QueueOffset, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch f := b.mu.fences[key]; {
	case f == nil:
	case f.followed:
		if from < f.to || from > f.read { // The application has sought an offset of its own.
			delete(b.mu.fences, key)
		}
	case from == f.to && (committed < 0 || committed == f.to):
		f.followed = true
	default:
		return f.to, true
	}
	return 0, false
}

// stale reports whether a commit is from before a reset. It needs mu.
func (b *Book) stale(key control.GroupQueue, next message.QueueOffset) bool {
	f := b.mu.fences[key]
	if f == nil {
		return false
	}
	if !f.followed || next <= f.to || next > f.read {
		return true
	}
	delete(b.mu.fences, key)
	return false
}

// Forget calls remove, which logs the deletion of some offsets, and drops what it has of them in
// memory. No commit is logged meanwhile.
func (b *Book) Forget(which func(control.GroupQueue) bool, remove func() error) error {
	b.writeMu.Lock()
	defer b.writeMu.Unlock()
	b.flush()
	if err := remove(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.mu.fresh, func(key control.GroupQueue, _ message.QueueOffset) bool { return which(key) })
	maps.DeleteFunc(b.mu.lanes, func(key control.GroupQueue, _ *lane) bool { return which(key) })
	maps.DeleteFunc(b.mu.fences, func(key control.GroupQueue, _ *fence) bool { return which(key) })
	return nil
}
