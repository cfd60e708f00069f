package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	salvagedDir = "salvaged"
	// stagingDir, within it, never holds anything but copies.
	stagingDir = "staging"
	reportName = "lost.jsonl"
	// A loss record names no more than so many messages, and bytes of their keys.
	namedLosses    = 10_000
	namedLossBytes = 2 << 20
)

// Salvaged is the outcome of a salvage. It is also the plan, which is stored before anything is
// replaced, so that every later step can be repeated.
type Salvaged struct {
	// Dir has the damaged files. It is empty if there were none.
	Dir string `json:"-"`
	// Number names Dir.
	Number int `json:"number"`
	// Segments are the names of the log's files that were replaced, and Rebuilt those of the
	// directories that are built again.
	Segments []string `json:"segments"`
	Rebuilt  []string `json:"rebuilt"`
	// Loss has every lost message.
	Loss control.Loss `json:"loss"`
	// Unapplied is as in [Findings].
	Unapplied bool `json:"unapplied"`
	// Held are lost too if the replay leaves them without a row.
	Held []control.LostMessage `json:"held"`
}

// Salvage makes a lone node's directory whole again. It replaces each damaged segment by one that
// has every whole record in its old place, moves the damaged files aside, and logs what was lost.
// After a crash it must be run again.
func Salvage(ctx context.Context, cfg Config, meter Meter) (plan Salvaged, err error) {
	if err := refuseUnreadable(&cfg); err != nil {
		return plan, err
	}
	lock, err := lockDirectory(&cfg)
	if errors.Is(err, errInUse) {
		return plan, fmt.Errorf("the data directory %s is in use; stop its broker first", cfg.Dir)
	} else if err != nil {
		return plan, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	s := salvage{cfg: &cfg}
	if exists(cfg.FS, cfg.path(salvagingName)) {
		err = disk.ReadManifest(cfg.FS, cfg.path(salvagingName), &s.Salvaged)
	} else {
		err = s.prepare(ctx, meter)
	}
	if err != nil || s.Number == 0 {
		return plan, err
	}
	s.Dir = s.path(strconv.Itoa(s.Number))
	for _, step := range []func() error{s.swap, func() error { return s.account(ctx) }, s.report} {
		if err := step(); err != nil {
			return plan, fmt.Errorf("%w; run the salvage again to finish it", err)
		}
	}
	return s.Salvaged, finish(&cfg, salvagingName)
}

type salvage struct {
	Salvaged
	cfg *Config
}

func (s *salvage) path(names ...string) string {
	return s.cfg.FS.PathJoin(append([]string{s.cfg.Dir, salvagedDir}, names...)...)
}

// prepare writes the new segments beside the old, and then the plan. It leaves Number 0 if nothing is damaged.
func (s *salvage) prepare(ctx context.Context, meter Meter) error {
	v := &verifier{cfg: s.cfg}
	defer v.close()
	if err := v.run(ctx, meter); err != nil || len(v.Faults) == 0 {
		return err
	}
	for _, f := range v.Faults {
		switch {
		case f.Remedy == AskPeers:
			return fmt.Errorf("%w; this is a member of a replica group, whose logs must stay the same: start it with --peers, and it mends itself from them", f.Err)
		case f.Remedy == UseBackup:
			return fmt.Errorf("%w; no salvage can rebuild it, since the log has been trimmed: 'contrail store restore' brings back a backup", f.Err)
		case f.Part != logDir:
			s.Rebuilt = append(s.Rebuilt, f.Part)
		}
	}
	for _, a := range v.audits {
		// It would go on from a frame that is gone.
		if through := a.view.Through(); slices.ContainsFunc(v.wrecks, func(w wreck) bool {
			return w.From.Position < through.Position && (w.Open || through.Position < w.To.Position)
		}) && !slices.Contains(s.Rebuilt, a.dir) {
			s.Rebuilt = append(s.Rebuilt, a.dir)
		}
	}
	if err := s.stage(ctx, v); err != nil {
		return errors.Join(fmt.Errorf("%w; nothing was changed", err), s.cfg.FS.RemoveAll(s.path(stagingDir)))
	}
	s.Loss = control.Loss{Millis: time.Now().UnixMilli(), Gaps: v.census.holes, Messages: v.Lost, Host: v.Host}
	s.Unapplied, s.Held = v.Unapplied, v.census.held
	for s.Number = 1; exists(s.cfg.FS, s.path(strconv.Itoa(s.Number))); {
		s.Number++
	}
	return disk.WriteManifest(s.cfg.FS, s.cfg.path(salvagingName), &s.Salvaged)
}

func (s *salvage) stage(ctx context.Context, v *verifier) error {
	fs := s.cfg.FS
	if err := cmp.Or(fs.RemoveAll(s.path(stagingDir)), disk.MakeDir(fs, s.path(stagingDir))); err != nil {
		return err
	}
	for wrecks := v.wrecks; len(wrecks) > 0; {
		path, start := v.img.log.SegmentOf(wrecks[0].From.Position)
		count := 1
		for ; count < len(wrecks); count++ {
			if other, _ := v.img.log.SegmentOf(wrecks[count].From.Position); other != path {
				break
			}
		}
		if err := s.stageSegment(ctx, v, fs.PathBase(path), start, wrecks[:count]); err != nil {
			return fmt.Errorf("rewriting %s: %w", path, err)
		}
		wrecks = wrecks[count:]
	}
	return disk.SyncDir(fs, s.path(stagingDir))
}

func (s *salvage) stageSegment(ctx context.Context, v *verifier, name string, start message.Position, wrecks []wreck) (err error) {
	r := rewriter{ctx: ctx, verifier: v, window: v.img.log.NewWindow(start), at: start}
	defer r.window.Close()
	if r.window.Imported() {
		if r.headers, r.first, err = v.img.log.ImportedHeaders(start); err != nil {
			return err
		}
	}
	s.Segments = append(s.Segments, name)
	err = disk.WriteFile(s.cfg.FS, s.path(stagingDir, name), func(out io.Writer) error { return r.rewrite(out, wrecks) })
	if err != nil || !r.window.Imported() {
		return err
	}
	s.Segments = append(s.Segments, name+commitlog.HeadersSuffix)
	return disk.Replace(s.cfg.FS, s.path(stagingDir, name+commitlog.HeadersSuffix), r.headers)
}

// swap moves the damaged files aside, and the new segments in.
func (s *salvage) swap() error {
	fs := s.cfg.FS
	if err := disk.MakeDir(fs, s.Dir); err != nil {
		return err
	}
	for _, name := range s.Segments {
		staged, segment := s.path(stagingDir, name), fs.PathJoin(s.cfg.path(logDir), name)
		if !exists(fs, staged) {
			continue
		}
		if err := s.setAside(segment); err != nil {
			return err
		}
		if err := disk.Move(fs, staged, segment); err != nil {
			return err
		}
	}
	for _, name := range s.Rebuilt {
		if err := s.setAside(s.cfg.path(name)); err != nil {
			return err
		}
		// An earlier run may have begun to build it again.
		if err := wipe(fs, s.cfg.path(name)); err != nil {
			return err
		}
	}
	return fs.RemoveAll(s.path(stagingDir))
}

// setAside never replaces what is there.
func (s *salvage) setAside(path string) error {
	fs := s.cfg.FS
	if aside := fs.PathJoin(s.Dir, fs.PathBase(path)); exists(fs, path) && !exists(fs, aside) {
		return disk.Move(fs, path, aside)
	}
	return disk.SyncDir(fs, s.Dir)
}

// account replays the log into the state, and ends it with the loss. The views catch up at the next start.
func (s *salvage) account(ctx context.Context) error {
	st, err := openBare(*s.cfg)
	if err != nil {
		return err
	}
	if err = errors.Join(s.logLoss(ctx, st), st.Close()); err != nil || !s.Unapplied {
		return err
	}
	return expose(s.cfg) // Offsets that no witness knew of are used again.
}

func (s *salvage) logLoss(ctx context.Context, st *Store) error {
	if err := st.admitGaps(st.End(), s.Loss.Gaps); err != nil {
		return err
	}
	for frame, err := range st.log.Frames(st.progress.Applied, st.log.Last().Position) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = st.Apply(&frame)
		}
		if err != nil {
			return err
		}
	}
	for _, m := range s.Held {
		if _, ok, err := st.parked.Get(m.Position); err != nil {
			return err
		} else if !ok && m.Position >= st.Start() && !st.isLost(m.Position) {
			s.Loss.Messages = append(s.Loss.Messages, m)
		}
	}
	s.Loss.Count = len(s.Loss.Messages)
	if len(s.Loss.Gaps) == 0 || slices.ContainsFunc(st.state.Losses(), func(l *control.Loss) bool { return l.Millis == s.Loss.Millis && slices.Equal(l.Gaps, s.Loss.Gaps) }) {
		return nil
	}
	var b batch.Builder
	last := st.log.Last()
	b.Reset(last.Position, max(st.progress.Millis, s.Loss.Millis))
	b.AddControl(s.record(st))
	frames, err := st.log.Append([]commitlog.Entry{{Index: last.Index + 1, Term: last.Term, Data: b.Bytes()}})
	if err != nil {
		return err
	}
	return st.Apply(&frames[0])
}

// record returns the loss as it is logged.
func (s *salvage) record(st *Store) *control.Loss {
	loss, size := s.Loss, 0
	loss.Messages = nil
	// Those with keys come first, since nothing else leads from a key to them.
	named := func(m control.LostMessage) int { return min(len(m.Keys)+len(m.UniqueKey), 1) }
	for _, m := range slices.SortedStableFunc(slices.Values(s.Loss.Messages), func(a, b control.LostMessage) int { return named(b) - named(a) }) {
		for _, key := range m.Keys {
			size += len(key)
		}
		if size += len(m.UniqueKey); m.Position != control.Unplaced && len(loss.Messages) < namedLosses && size <= namedLossBytes {
			loss.Messages = append(loss.Messages, m)
		}
	}
	// An offset that was read from damaged bytes may be wrong, so it counts only if it is the next.
	ends := make(map[control.Queue]message.QueueOffset)
	var order []control.Queue
	for _, m := range slices.SortedFunc(slices.Values(s.Loss.Messages), func(a, b control.LostMessage) int { return cmp.Compare(a.QueueOffset, b.QueueOffset) }) {
		t := st.state.Topic(m.Topic)
		if t == nil || m.QueueID < 0 || m.QueueID >= t.Queues() || m.QueueOffset < 0 {
			continue
		}
		q := t.Queue(m.QueueID)
		if _, ok := ends[q]; !ok {
			ends[q], order = st.QueueEnd(q), append(order, q)
		}
		if ends[q] == m.QueueOffset {
			ends[q]++
		}
	}
	for _, q := range order {
		loss.Ends = append(loss.Ends, control.QueueEnd{Queue: q, Next: ends[q]})
	}
	return &loss
}

// expose has each group's first pull moved back to the end that the next start finds.
func expose(cfg *Config) error {
	log, err := commitlog.Open(commitlog.Config{FS: cfg.FS, Dir: cfg.path(logDir)})
	if err != nil {
		return err
	}
	return errors.Join(log.SetExposed(true), log.Abandon())
}

// Report returns the file that lists the lost messages.
func (s *Salvaged) Report(fs disk.FS) string { return fs.PathJoin(s.Dir, reportName) }

func (s *salvage) report() error {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, m := range s.Loss.Messages {
		if err := encoder.Encode(DescribeLost(m, s.Loss.Host)); err != nil {
			return err
		}
	}
	return disk.Replace(s.cfg.FS, s.Report(s.cfg.FS), lines.Bytes())
}
