package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// rebuildWait is how long a read waits for a view that is being rebuilt.
	rebuildWait = 2 * time.Second
	// handOverBytes is how much of a replay is left for the end, when applying must pause.
	handOverBytes = 4 << 20
	// reportInterval is how often a long replay logs its progress.
	reportInterval = 5 * time.Second
)

// ErrRebuilding says that a read needs a view which is not ready. Trying again will help.
var ErrRebuilding = errors.New("it is being rebuilt from the commit log; try again shortly")

// view is a structure that follows from the log's messages alone.
type view interface {
	Through() commitlog.Mark
	Checkpoint(through commitlog.Mark) (finish func() error, err error)
	Trim(start message.Position) error
	Close() error
}

// managedView is a managed view of any type.
type managedView interface {
	restore(ctx context.Context) error
	checkpoint(through commitlog.Mark) (finish func())
	trim(start message.Position)
	close() error
	directory() string
	// condemn has a view rebuilt, and reports false if it is out of service already.
	condemn(damage error) bool
}

// managed keeps a view in step with the log. A view that fails stops no send: it is taken out
// of service, caught up or rebuilt in the background, and put back.
type managed[V view] struct {
	store *Store
	dir   string
	open  func() (V, error)
	add   func(V, *stored) error
	// lose, if set, takes the account of a salvage.
	lose func(V, *control.Loss) error
	// mayDefer lets the first restore leave a long replay to upkeep, for a view that reads can do without.
	mayDefer bool

	// failure is why the view is out of service. Only restore clears it.
	failure atomic.Pointer[error]

	// Readers hold mu shared. The rest changes under both mu and the store's applyMu.
	mu      sync.RWMutex
	view    V
	isOpen  bool
	through message.Position // the view already holds the messages before it
	back    chan struct{}    // closed when the view next returns to service
}

var errNotOpen = errors.New("not open")

func manage[V view](s *Store, dir string, add func(V, *stored) error, open func() (V, error)) *managed[V] {
	m := &managed[V]{store: s, dir: s.cfg.path(dir), open: open, add: add, back: make(chan struct{})}
	m.failure.Store(&errNotOpen)
	return m
}

// fail takes the view out of service if err is not nil.
func (m *managed[V]) fail(err error) {
	if err == nil {
		return
	}
	if cause := err; m.failure.CompareAndSwap(nil, &cause) {
		m.store.cfg.Log.Error("a view failed, and will be restored from the commit log", "dir", m.dir, "error", err)
		m.store.requestUpkeep()
	}
}

func (m *managed[V]) directory() string { return m.dir }

func (m *managed[V]) condemn(damage error) bool {
	if !errors.Is(damage, disk.ErrDamaged) {
		damage = fmt.Errorf("%s is %w: %w", m.dir, disk.ErrDamaged, damage)
	}
	inService := m.failure.Load() == nil
	m.fail(damage)
	return inService
}

// apply needs applyMu.
func (m *managed[V]) apply(msg *stored) {
	if m.failure.Load() == nil && msg.record.Position() >= m.through {
		m.fail(m.add(m.view, msg))
	}
}

// change makes a change that a view can do without, unless it is out of service. It needs applyMu.
func (m *managed[V]) change(do func(V) error) {
	if m.failure.Load() == nil {
		m.fail(do(m.view))
	}
}

// read calls use, which returns only the view's own errors. After damage it waits a little for
// the rebuilt view and calls use again.
func (m *managed[V]) read(use func(V) error) error {
	for range 2 {
		back, err := m.tryRead(use)
		if back == nil {
			return err
		}
		select {
		case <-back:
			continue
		case <-time.After(rebuildWait):
		}
		break
	}
	return fmt.Errorf("%s cannot be read: %w", m.dir, ErrRebuilding)
}

func (m *managed[V]) tryRead(use func(V) error) (back chan struct{}, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.failure.Load() == nil {
		if err = use(m.view); !errors.Is(err, disk.ErrDamaged) {
			return nil, err
		}
		m.fail(err)
	}
	return m.back, nil
}

// restore puts a view that is out of service back. Applying goes on meanwhile.
func (m *managed[V]) restore(ctx context.Context) error {
	failure := m.failure.Load()
	if failure == nil {
		return nil
	}
	defer func() { m.mayDefer = false }()
	_ = m.close() // What it had not made durable is replayed.
	cause := *failure
	if !errors.Is(cause, disk.ErrDamaged) {
		var ofView bool
		if ofView, cause = m.catchUp(ctx); !ofView || !errors.Is(cause, disk.ErrDamaged) {
			return cause
		}
	}
	m.store.cfg.Log.Warn("rebuilding a view from the commit log", "dir", m.dir, "cause", cause)
	if err := wipe(m.store.cfg.FS, m.dir); err != nil {
		return err
	}
	m.failure.Store(&errNotOpen)
	_, err := m.catchUp(ctx)
	return err
}

// catchUp opens the view and replays what it lacks. ofView tells its errors from the log's.
func (m *managed[V]) catchUp(ctx context.Context) (ofView bool, err error) {
	s := m.store
	v, err := m.open()
	if err != nil {
		return true, err
	}
	r := replay[V]{managed: m, view: v, at: v.Through()}
	if first := s.log.First(); r.at == (commitlog.Mark{}) {
		r.at = first
	} else if r.at.Position < first.Position || r.at.Position > s.log.Last().Position {
		r.failed, err = true, fmt.Errorf("%s is %w: it was built from another part of the log", m.dir, disk.ErrDamaged)
	}
	behind := s.End() - r.at.Position
	// After a crash, a view that has had a checkpoint is at most about checkpointBytes behind.
	long := behind > 2*checkpointBytes || behind > handOverBytes && v.Through() == commitlog.Mark{}
	if err == nil && long && m.mayDefer {
		s.requestUpkeep()
		return true, v.Close()
	}
	if r.from, r.reported = r.at.Position, time.Now(); err == nil && long {
		s.cfg.Log.Info("building a view from the commit log", "dir", m.dir, "bytes", int64(behind))
	}
	for err == nil && s.End()-r.at.Position > handOverBytes {
		err = r.run(ctx)
	}
	if err == nil {
		err = r.handOver(ctx)
	}
	if err != nil {
		_ = v.Close()
	} else if long {
		s.cfg.Log.Info("built a view from the commit log", "dir", m.dir)
		s.requestUpkeep()
	}
	return r.failed, err
}

type replay[V view] struct {
	*managed[V]
	view   V
	at     commitlog.Mark
	failed bool // the view, and not the log

	from     message.Position
	reported time.Time
}

// run replays up to the end of what has been applied.
func (r *replay[V]) run(ctx context.Context) error {
	for frame, err := range r.store.log.Frames(r.at, r.store.End()) {
		if err == nil && len(frame.Data) > 0 {
			err = r.addFrame(&frame)
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if r.at = frame.End; time.Since(r.reported) >= reportInterval {
			r.reported = time.Now()
			r.store.cfg.Log.Info("building a view from the commit log", "dir", r.dir, "percent", int64(100*(r.at.Position-r.from)/(r.store.End()-r.from)))
		}
	}
	return nil
}

func (r *replay[V]) addFrame(frame *commitlog.Frame) error {
	b, err := batch.Parse(frame)
	if err != nil {
		return err
	}
	var msg stored
	for item, err := range b.Items() {
		if err == nil && !item.IsControl() && msg.describe(r.store.state, item.Message) {
			err = r.add(r.view, &msg)
			r.failed = err != nil
		} else if err == nil && r.lose != nil && item.Is((*control.Loss)(nil).Type()) {
			var loss control.Record
			if loss, err = item.Control(); err == nil {
				err = r.lose(r.view, loss.(*control.Loss))
				r.failed = err != nil
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replay[V]) handOver(ctx context.Context) error {
	r.store.applyMu.Lock()
	defer r.store.applyMu.Unlock()
	if err := r.run(ctx); err != nil {
		return err
	}
	m := r.managed
	m.mu.Lock()
	defer m.mu.Unlock()
	m.view, m.isOpen, m.through = r.view, true, r.at.Position
	m.failure.Store(nil)
	close(m.back)
	m.back = make(chan struct{})
	r.store.viewsUnsaved = r.store.viewsUnsaved || r.at != r.view.Through()
	return nil
}

// checkpoint needs applyMu. The function that it returns does not, but needs the log synced.
func (m *managed[V]) checkpoint(through commitlog.Mark) (finish func()) {
	if m.failure.Load() == nil && through.Position >= m.through {
		finish, err := m.view.Checkpoint(through)
		if m.fail(err); err == nil {
			return func() { m.fail(finish()) }
		}
	}
	return func() {}
}

func (m *managed[V]) trim(start message.Position) {
	// Reads that began before the start moved may still want what is about to go.
	m.mu.Lock()
	inService := m.failure.Load() == nil
	m.mu.Unlock()
	if inService {
		m.fail(m.view.Trim(start))
	}
}

func (m *managed[V]) close() error {
	m.failure.CompareAndSwap(nil, &errNotOpen)
	m.store.applyMu.Lock()
	m.mu.Lock()
	wasOpen := m.isOpen
	m.isOpen = false
	m.mu.Unlock()
	m.store.applyMu.Unlock()
	if wasOpen {
		return m.view.Close()
	}
	return nil
}
