package commitlog

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// Create makes an empty log for one node of a new group. It refuses to replace any frame.
func Create(fs disk.FS, dir string, genesis Genesis, node uint64) error {
	return CreateAt(fs, dir, genesis, genesis.Mark(), node)
}

// CreateAt is [Create] for a copy of a log whose frames before start have expired.
func CreateAt(fs disk.FS, dir string, genesis Genesis, start Mark, node uint64) error {
	if err := disk.MakeDir(fs, dir); err != nil {
		return err
	}
	if used, err := HasFrames(fs, dir); used || err != nil {
		return errors.Join(err, fmt.Errorf("%s cannot take a new log", dir))
	}
	l := &Log{cfg: Config{FS: fs, Dir: dir}}
	l.setGenesis(genesis)
	first := l.newSegment(start)
	slot := metaSlot{Group: genesis.Group, Node: node, Vote: Vote{Term: start.Term, Commit: start.Index}, Synced: start.Position}
	if err := errors.Join(disk.SyncFile(fs, first.path), createMeta(fs, fs.PathJoin(dir, metaName), slot)); err != nil {
		return err
	}
	return l.writeManifest([]*segment{first})
}

// HasFrames reports whether dir holds a segment that is not empty.
func HasFrames(fs disk.FS, dir string) (bool, error) {
	bases, err := segmentFiles(fs, dir)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	l := &Log{cfg: Config{FS: fs, Dir: dir}}
	for _, base := range bases {
		if size, err := disk.Size(fs, l.newSegment(Mark{Position: base}).path); size > 0 || err != nil {
			return size > 0, err
		}
	}
	return false, err
}

// Open opens a log. Only its description can be read until [Log.Recover] has run.
func Open(cfg Config) (*Log, error) {
	l := &Log{cfg: cfg, files: disk.NewCache(cfg.FS, openSegments)}
	if err := l.readManifest(); err != nil {
		return nil, err
	}
	path := cfg.FS.PathJoin(cfg.Dir, metaName)
	var err error
	if l.meta, err = openMeta(cfg.FS, path); err != nil {
		return nil, err
	}
	if l.meta.current().Group != l.genesis.Group {
		return nil, errors.Join(&disk.DamageError{Path: path, Problem: "it belongs to another log"}, l.meta.file.Close())
	}
	l.vote = l.Vote()
	return l, nil
}

// Recover finds the end of the log by checking every frame after from, a mark known to be
// durable, and returns how many bytes of a torn tail it cut. Bad bytes that had been synced are
// never cut: they are reported as a [*disk.DamageError], and nothing is changed.
func (l *Log) Recover(from Mark) (cut int64, err error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if from.Position < l.First().Position {
		return 0, ErrTrimmed
	}
	durable := max(l.meta.current().Synced, l.activeSegment().Start.Position, from.Position)
	bases, err := segmentFiles(l.cfg.FS, l.cfg.Dir)
	if err != nil {
		return 0, err
	}
	l.noteTerm(from)
	end, segments := from, *l.segments.Load()
	for i := segmentAt(segments, from.Position); i < len(segments); i++ {
		s := segments[i]
		size, err := disk.Size(l.cfg.FS, s.path)
		if err != nil {
			return 0, err
		}
		limit := s.Start.Position + message.Position(size)
		if i+1 < len(segments) {
			limit = segments[i+1].Start.Position
		}
		end, err = l.check(s, end, limit)
		if err != nil && (end.Position < durable || !errors.Is(err, disk.ErrDamaged)) {
			return 0, err
		}
		// A killed process leaves writes that only the kernel has.
		if err := errors.Join(disk.SyncFile(l.cfg.FS, s.path), l.syncHeaders(s)); err != nil {
			return 0, err
		}
		if cut = int64(limit - end.Position); cut > 0 {
			break
		}
		if i+1 == len(segments) && size > 0 && slices.Contains(bases, end.Position) {
			segments = append(segments, l.newSegment(end)) // It is newer than the manifest.
			l.segments.Store(&segments)
		}
	}
	if cut < 0 || end.Position < durable {
		return 0, l.Damage(end.Position+message.Position(min(cut, 0)), "the file ends here, but more was synced")
	}
	if err := l.withRoom(func() error { return l.cutAt(end) }); err != nil {
		return 0, l.fail(err)
	}
	l.synced = end
	if err := l.meta.setSynced(end); err != nil {
		return 0, l.fail(err)
	}
	return cut, nil
}

// Special returns the entries that are neither of type 0 nor imported among those that [Log.Recover] checked.
func (l *Log) Special() []Index { return l.special }

// check returns how far the frames between from and limit are whole, and what stopped it.
func (l *Log) check(s *segment, from Mark, limit message.Position) (Mark, error) {
	s.notePoint(from)
	for frame, err := range l.Frames(from, limit) {
		if err != nil {
			return from, err
		}
		if frame.Type != 0 && frame.Type != TypeImported {
			l.special = append(l.special, frame.Index)
		}
		from = frame.End
		l.noteTerm(from)
		s.notePoint(from)
	}
	return from, nil
}
