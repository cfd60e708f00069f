package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// firstScrub leaves a broker that has just started to its backlog.
	firstScrub = time.Minute
	// scrubStep is read between two rests. An entry of a view counts as scrubEntryBytes.
	scrubStep       = 256 << 10
	scrubEntryBytes = 32
	// reviewInterval is how often what reads have met is looked into.
	reviewInterval = 250 * time.Millisecond
	maxBreaks      = 1000
)

// Scrubber does what [Verify] does, slowly, while the store is in use, and has damaged views rebuilt.
// Health is safe to call beside Run.
type Scrubber struct {
	Store *Store
	// Interval lies between the beginnings of two passes. With 0 there are none.
	Interval       time.Duration
	BytesPerSecond int64
	// HasPeers reports whether someone else mends the log, wherever a read has met damage.
	HasPeers func() bool

	unpaced  int64
	reviewed time.Time
	turn     int

	mu struct {
		sync.Mutex
		Health
		breaks map[message.Position]commitlog.Break
	}
}

// Health is what scrubbing has found in this run.
type Health struct {
	// Damage has what is not mended, in the log and the state store.
	Damage []error
	// Repaired has the views that the last pass had rebuilt, and Repairs counts those of all passes.
	Repaired []error
	Repairs  int64
	// FinishedMillis is when the last pass ended, or 0.
	FinishedMillis int64
	Bytes          int64
	// Lost counts the messages that salvages have lost, as far back as the log reaches.
	Lost int64
}

// Health returns how the data stand.
func (c *Scrubber) Health() Health {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.mu.Health
	for _, position := range slices.Sorted(maps.Keys(c.mu.breaks)) {
		h.Damage = append(h.Damage, c.mu.breaks[position].Err)
	}
	if err := c.Store.StateDamage(); err != nil {
		h.Damage = append(h.Damage, err)
	}
	for _, loss := range c.Store.state.Losses() {
		h.Lost += int64(loss.Count)
	}
	return h
}

// Run scrubs until ctx ends.
func (c *Scrubber) Run(ctx context.Context) {
	for next := time.Now().Add(min(c.Interval, firstScrub)); c.rest(ctx, reviewInterval) == nil; {
		if c.Interval > 0 && !time.Now().Before(next) {
			next = time.Now().Add(c.Interval)
			if err := c.Pass(ctx); err != nil && ctx.Err() == nil {
				c.Store.cfg.Log.Error("the scrub could not finish", "error", err)
			}
		}
	}
}

func (c *Scrubber) rest(ctx context.Context, d time.Duration) error {
	for due := time.Now().Add(d); ; {
		if time.Since(c.reviewed) >= reviewInterval {
			c.review()
		}
		if !time.Now().Before(due) {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(time.Until(due), reviewInterval)):
		}
	}
}

// pace counts bytes that were read, and rests for them.
func (c *Scrubber) pace(ctx context.Context, bytes int) error {
	if c.unpaced += int64(bytes); c.unpaced < scrubStep {
		return nil
	}
	return c.rest(ctx, time.Duration(float64(c.count())/float64(c.BytesPerSecond)*float64(time.Second)))
}

func (c *Scrubber) count() (bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes, c.unpaced = c.unpaced, 0
	c.mu.Bytes += bytes
	return bytes
}

// review looks into damage that a read has met, and into one known break in turn. Reading that
// again is also what has a replica mend it.
func (c *Scrubber) review() {
	s := c.Store
	c.reviewed = time.Now()
	if !c.HasPeers() {
		if position, ok := s.log.TakeSuspicion(); ok {
			c.recheck(commitlog.Break{From: s.log.MarkBefore(position), To: commitlog.Mark{Position: position + 1}})
		}
	}
	positions := slices.Sorted(maps.Keys(c.mu.breaks)) // Only this goroutine writes them.
	if c.turn++; len(positions) > 0 {
		if b := c.mu.breaks[positions[c.turn%len(positions)]]; c.HasPeers() || b.From.Position < s.log.First().Position {
			c.recheck(b)
		}
	}
}

func (c *Scrubber) recheck(b commitlog.Break) {
	log, was := c.Store.log, b.From.Position
	b.From, b.Err = log.Check(b.From, b.To.Position-1, c.Store.End())
	if disk.IsUnreadable(b.Err) && b.From.Position >= log.First().Position {
		if c.note(&b); b.From.Position == was {
			return
		}
	} else if b.Err != nil && b.From.Position >= log.First().Position {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.mu.breaks, was)
}

func (c *Scrubber) note(b *commitlog.Break) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.mu.breaks[b.From.Position]; known || len(c.mu.breaks) >= maxBreaks {
		return
	}
	if c.mu.breaks == nil {
		c.mu.breaks = make(map[message.Position]commitlog.Break)
	}
	c.mu.breaks[b.From.Position] = *b
	c.Store.cfg.Log.Error("the commit log is damaged; 'contrail store verify' says which messages that touches", "error", b.Err)
}

// Pass reads everything once. It must not run beside Run.
func (c *Scrubber) Pass(ctx context.Context) error {
	s := c.Store
	progress := s.Progress()
	if err := s.Checkpoint(); err != nil { // The views' files then reach that far.
		return err
	}
	tallies := make(map[*tally]managedView)
	for _, v := range s.views() {
		if i := slices.IndexFunc(viewKinds, func(k viewKind) bool { return s.cfg.path(k.dir) == v.directory() }); i >= 0 {
			tallies[newTally(&viewKinds[i], progress.Start, progress.Applied.Position)] = v
		}
	}
	breaks, err := c.readLog(ctx, progress.Applied, slices.Collect(maps.Keys(tallies)))
	if err != nil {
		return err
	}
	var repaired []error
	for t, v := range tallies {
		switch err := c.readView(ctx, t, breaks); {
		case !disk.IsUnreadable(err):
			if err != nil {
				return err
			}
		case len(c.mu.breaks) > 0: // A view that is half right is better than one that cannot be rebuilt.
			s.cfg.Log.Error("a view is damaged, and cannot be rebuilt while the commit log is", "error", err)
		case v.condemn(err):
			repaired = append(repaired, err)
		}
	}
	stateErr := c.readState(ctx)
	if stateErr != nil && !disk.IsUnreadable(stateErr) {
		return stateErr
	} else if stateErr != nil {
		s.cfg.Log.Error("the state store is damaged; 'contrail store verify' says how to mend it", "error", stateErr)
		s.state.DB().Condemn(stateErr) // A replica then replaces its data.
	}
	c.count()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.Repaired, c.mu.FinishedMillis = repaired, time.Now().UnixMilli()
	c.mu.Repairs += int64(len(repaired))
	return nil
}

func (c *Scrubber) readLog(ctx context.Context, end commitlog.Mark, tallies []*tally) (breaks control.Spans, err error) {
	s := c.Store
	var m stored
	expect := func(item *batch.Item, _ int64) error {
		if !item.IsControl() && m.describe(s.state, item.Message) {
			for _, t := range tallies {
				t.expect(&m)
			}
		}
		return nil
	}
	_, err = s.log.Walk(s.log.First(), end.Position, []commitlog.Mark{end}, func(frame *commitlog.Frame) error {
		return errors.Join(eachItem(frame, expect), c.pace(ctx, commitlog.HeaderSize+len(frame.Data)))
	}, func(b *commitlog.Break) error {
		breaks = breaks.With(spanOf(b))
		c.note(b)
		return ctx.Err()
	})
	for _, b := range maps.Clone(c.mu.breaks) {
		if err == nil && !breaks.Has(b.From.Position) {
			c.recheck(b)
		}
	}
	return breaks, err
}

// readView reads the view's files, and not what the store has cached of them.
func (c *Scrubber) readView(ctx context.Context, t *tally, breaks control.Spans) error {
	s := c.Store
	v, err := t.openFrozen(&s.cfg)
	if err != nil {
		return err
	}
	defer v.close()
	if err = t.read(v, s.state.Gaps(), breaks, func() bool { return c.pace(ctx, scrubEntryBytes) == nil }); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return t.verdict(&s.cfg, v, s.Start())
}

func (c *Scrubber) readState(ctx context.Context) (err error) {
	for range freezeTries {
		if err = c.scanState(ctx); !disk.IsUnreadable(err) {
			break
		}
	}
	return err
}

func (c *Scrubber) scanState(ctx context.Context) error {
	cfg := &c.Store.cfg
	fs, err := kv.Freeze(cfg.FS, cfg.path(stateDir))
	if err != nil {
		return err
	}
	defer fs.Close()
	db, err := kv.Open(frozenConfig(cfg, fs, stateDir))
	if err != nil {
		return err
	}
	defer db.Close()
	return errors.Join(db.Scan(nil, nil, func(key, value []byte) bool { return c.pace(ctx, len(key)+len(value)) == nil }), ctx.Err())
}
