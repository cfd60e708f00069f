package store

import (
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
)

// A view is compared with the log without a single look-up. Each entry has a fingerprint, which
// follows from the view's row and from the message alike. Both are read in their own order, and
// for each stretch of the log the two sums must agree.
const auditStretch = 4 << 20

var (
	quiet     = slog.New(slog.DiscardHandler)
	queueSeed = maphash.MakeSeed()
)

// viewKind is how one view is audited.
type viewKind struct {
	dir    string
	freeze func(disk.FS, string) (*disk.Frozen, error)
	open   func(*Config, *disk.Frozen) (*frozenView, error)
	// fingerprint returns the sum of the fingerprints that a message has in the view.
	fingerprint func(*stored) uint64
}

// frozenView is a view as it is on the disk.
type frozenView struct {
	view
	fs *disk.Frozen
	// reach is the position before which it has dropped entries.
	reach  message.Position
	prints func(visit func(message.Position, uint64) bool) error
}

var viewKinds = []viewKind{
	{queuesDir, kv.Freeze, openFrozenQueues, func(m *stored) uint64 {
		if m.record.IsParked() {
			return 0
		}
		return queuePrint(m.queue, m.record.QueueOffset(), m.entry())
	}},
	{indexDir, keyindex.Freeze, openFrozenIndex, func(m *stored) uint64 { return keyindex.HashPrint(&m.record, &m.labels) }},
	{orderedDir, kv.Freeze, openFrozenOrdered, func(m *stored) uint64 { return keyindex.OrderedPrint(&m.record, &m.labels) }},
}

func queuePrint(q control.Queue, offset message.QueueOffset, e queues.Entry) uint64 {
	return maphash.Comparable(queueSeed, [...]int64{int64(q.Topic), int64(q.ID), int64(offset), int64(e.Position), int64(e.Size), int64(e.Tag)})
}

func openFrozenQueues(cfg *Config, fs *disk.Frozen) (*frozenView, error) {
	v, err := queues.Open(frozenConfig(cfg, fs, queuesDir))
	return &frozenView{view: v, prints: func(visit func(message.Position, uint64) bool) error {
		return v.Each(func(q control.Queue, offset message.QueueOffset, e queues.Entry) bool {
			return visit(e.Position, queuePrint(q, offset, e))
		})
	}}, err
}

func openFrozenIndex(cfg *Config, fs *disk.Frozen) (*frozenView, error) {
	x, err := keyindex.Open(keyindex.Config{FS: fs, Dir: cfg.path(indexDir)})
	if err != nil {
		return nil, err
	}
	return &frozenView{view: x, reach: x.Reach(), prints: x.Prints}, nil
}

func openFrozenOrdered(cfg *Config, fs *disk.Frozen) (*frozenView, error) {
	x, err := keyindex.OpenOrdered(frozenConfig(cfg, fs, orderedDir))
	return &frozenView{view: x, prints: x.Prints}, err
}

func (k *viewKind) openFrozen(cfg *Config) (v *frozenView, err error) {
	for range freezeTries {
		var fs *disk.Frozen
		if fs, err = k.freeze(cfg.FS, cfg.path(k.dir)); err != nil {
			return nil, err
		}
		if v, err = k.open(cfg, fs); err == nil {
			v.fs = fs
			return v, nil
		}
		if fs.Close(); !errors.Is(err, disk.ErrDamaged) {
			break
		}
	}
	return nil, err
}

func (v *frozenView) close() {
	_ = v.Close() // It was only read.
	v.fs.Close()
}

// tally is one view's audit, over a span of the log.
type tally struct {
	*viewKind
	control.Span
	// sums has, for each stretch, the log's fingerprints less the view's.
	sums map[message.Position]uint64
}

func newTally(kind *viewKind, from, to message.Position) *tally {
	return &tally{kind, control.Span{From: from, To: to}, make(map[message.Position]uint64)}
}

func (t *tally) covers(position message.Position) bool { return t.From <= position && position < t.To }

// expect takes a message of the log.
func (t *tally) expect(m *stored) {
	if position := m.record.Position(); t.covers(position) {
		t.sums[position/auditStretch] += t.fingerprint(m)
	}
}

// read takes all of the view, and so checks its checksums. It leaves out what lies where the log
// has no messages to give. It ends early, with no error, once more returns false.
func (t *tally) read(v *frozenView, gaps, breaks control.Spans, more func() bool) error {
	return v.prints(func(position message.Position, fingerprint uint64) bool {
		if t.covers(position) && !gaps.Has(position) && !breaks.Has(position) {
			t.sums[position/auditStretch] -= fingerprint
		}
		return more()
	})
}

// verdict judges the stretches of which the view holds all that was expected. start is that of the log by now.
func (t *tally) verdict(cfg *Config, v *frozenView, start message.Position) error {
	for _, stretch := range slices.Sorted(maps.Keys(t.sums)) {
		from, to := max(stretch*auditStretch, t.From), min((stretch+1)*auditStretch, t.To)
		if t.sums[stretch] != 0 && from >= max(start, v.reach) && to <= v.Through().Position {
			return fmt.Errorf("%s is %w: it does not match the log between the positions %d and %d", cfg.path(t.dir), disk.ErrDamaged, from, to)
		}
	}
	return nil
}

func spanOf(b *commitlog.Break) control.Span {
	return control.Span{From: b.From.Position, To: b.To.Position}
}
