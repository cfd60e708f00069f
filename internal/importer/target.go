package importer

import (
	"context"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// syncBytes is how much is written before the disk is asked to begin on it.
	syncBytes  = 32 << 20
	batchBytes = 256 << 10
)

// target is where an import goes.
type target interface {
	// take stores converted runs until there are no more, and hands each back.
	take(ctx context.Context, filled <-chan *apachestore.Run, free chan<- *apachestore.Run) error

	// The rest makes the batches that follow. What is added takes effect by the next flush.
	addControl(control.Record) error
	addMessage(m *message.Message, storeHost netip.AddrPort) error
	flush() error
	// queue names a queue of a topic that exists.
	queue(topic string, id int32) control.Queue
}

// nowhere is the target of a dry run.
type nowhere struct{}

func (nowhere) take(_ context.Context, filled <-chan *apachestore.Run, free chan<- *apachestore.Run) error {
	for run := range filled {
		free <- run
	}
	return nil
}

func (nowhere) addControl(control.Record) error                   { return nil }
func (nowhere) addMessage(*message.Message, netip.AddrPort) error { return nil }
func (nowhere) flush() error                                      { return nil }
func (nowhere) queue(_ string, id int32) control.Queue            { return control.Queue{ID: id} }

// directory is a store that is being imported into.
type directory struct {
	store *store.Store
	batch batch.Builder
	// added counts the messages of the batch, by queue. It is nil between batches.
	added map[control.Queue]message.QueueOffset
}

func (d *directory) append(entryType uint8, data []byte) (commitlog.Frame, error) {
	last := d.store.Log().Last()
	frames, err := d.store.Log().Append([]commitlog.Entry{{Index: last.Index + 1, Term: last.Term, Type: entryType, Data: data}})
	if err != nil {
		return commitlog.Frame{}, err
	}
	return frames[0], nil
}

// take writes, syncs and applies side by side. No channel can fill, since each has room for every run.
func (d *directory) take(ctx context.Context, filled <-chan *apachestore.Run, free chan<- *apachestore.Run) error {
	type written struct {
		run   *apachestore.Run
		frame commitlog.Frame
	}
	toApply, toSync := make(chan written, cap(free)), make(chan struct{}, 1)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(toApply)
		defer close(toSync)
		for {
			var run *apachestore.Run
			select {
			case run = <-filled:
			case <-ctx.Done():
			}
			if run == nil {
				return ctx.Err()
			}
			frame, err := d.append(commitlog.TypeImported, run.Data)
			if err != nil {
				return err
			}
			if run.Position/syncBytes != run.End()/syncBytes && len(toSync) == 0 {
				toSync <- struct{}{}
			}
			toApply <- written{run, frame}
		}
	})
	group.Go(func() error {
		for w := range toApply {
			if err := d.store.Apply(&w.frame); err != nil {
				return err
			}
			free <- w.run
		}
		return nil
	})
	group.Go(func() error {
		for range toSync {
			if err := d.store.Log().Sync(); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return d.store.Log().EndImport()
}

func (d *directory) begin() {
	if d.added == nil {
		d.added = make(map[control.Queue]message.QueueOffset)
		d.batch.Reset(d.store.End(), max(time.Now().UnixMilli(), d.store.Progress().Millis))
	}
}

func (d *directory) addControl(r control.Record) error {
	d.begin()
	d.batch.AddControl(r)
	return d.flushIfFull()
}

func (d *directory) addMessage(m *message.Message, storeHost netip.AddrPort) error {
	d.begin()
	q := d.queue(m.Topic, m.QueueID)
	d.batch.AddMessage(m, &message.Placement{QueueOffset: d.store.QueueEnd(q) + d.added[q], StoreHost: storeHost})
	d.added[q]++
	return d.flushIfFull()
}

func (d *directory) flushIfFull() error {
	if d.batch.Size() < batchBytes {
		return nil
	}
	return d.flush()
}

func (d *directory) flush() error {
	if d.added == nil {
		return nil
	}
	d.added = nil
	frame, err := d.append(0, d.batch.Bytes())
	if err != nil {
		return err
	}
	return d.store.Apply(&frame)
}

func (d *directory) queue(topic string, id int32) control.Queue {
	return d.store.State().Topic(topic).Queue(id)
}
