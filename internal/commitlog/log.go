// Package commitlog is the one log: Raft's entries as checksummed frames in segment files.
//
// Frames lie back to back, with no padding where a segment ends. A frame's position therefore
// depends only on the entries before it: committed bytes are the same on every replica, and the
// segment size is each node's own affair. docs/storage-format.md gives the layouts.
//
// An appended frame survives a killed process at once, and a power cut after [Log.Sync].
//
// One goroutine at a time may call the methods that Raft needs: Append, TruncateAfter, SetVote,
// Seek and Term. All others are safe for concurrent use.
package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// Config says where a log lives.
type Config struct {
	FS  disk.FS
	Dir string
	// SegmentBytes is where a segment is closed. A larger frame gets a segment of its own.
	SegmentBytes int64
	// MakeRoom, if set, is called when the disk is full, and reports whether writing again may help.
	MakeRoom func() bool

	anySize bool // see Examine
}

const (
	openSegments = 128
	// copyLimit is the largest entry that is cheaper to copy behind its header than to write apart.
	copyLimit     = 32 << 10
	allocateBytes = 16 << 20
)

var errClosed = errors.New("the commit log is closed")

// Log is an open commit log. After a failed write or sync it refuses all further ones: what the
// disk holds is then unknown until recovery has looked.
type Log struct {
	cfg      Config
	genesis  Genesis
	imported atomic.Int64 // the genesis's, which changes once
	meta     *metaFile
	files    *disk.Cache
	segments atomic.Pointer[[]*segment] // replaced, never changed; written under mu
	// suspected is where a read last met bad bytes.
	suspected atomic.Pointer[message.Position]
	special   []Index // see Special

	// Owned by the appender.
	vote   Vote   // its term and candidate are durable
	terms  []Mark // the end of the first frame of each term, from recovery's starting point on
	buffer []byte
	frames []Frame

	// Lock order: syncMu, mu, meta.mu.
	syncMu sync.Mutex
	synced Mark // guarded by syncMu
	mu     struct {
		sync.Mutex
		last          Mark
		active        disk.File   // written by the appender
		headers       disk.File   // of the active segment, once an imported frame is written to it
		rolled        []disk.File // closed segments that are not synced yet
		staleManifest bool
		err           error
	}
}

// Genesis returns how the log's replica group began.
func (l *Log) Genesis() Genesis {
	g := l.genesis
	g.Imported = message.Position(l.imported.Load())
	return g
}

func (l *Log) setGenesis(g Genesis) {
	l.genesis = g
	l.imported.Store(int64(g.Imported))
}

// First returns the mark before the oldest frame that is kept.
func (l *Log) First() Mark { return (*l.segments.Load())[0].Start }

// Last returns the mark after the newest frame.
func (l *Log) Last() Mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.last
}

// SegmentStarts returns the mark at which each segment begins, oldest first.
func (l *Log) SegmentStarts() []Mark {
	var starts []Mark
	for _, s := range *l.segments.Load() {
		starts = append(starts, s.Start)
	}
	return starts
}

// Append writes entries after the last one. The frames that it returns are valid until the next call.
func (l *Log) Append(entries []Entry) ([]Frame, error) {
	l.mu.Lock()
	last, err := l.mu.last, l.mu.err
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	clear(l.frames)
	l.frames, l.buffer = l.frames[:0], l.buffer[:0]
	for i := range entries {
		if last, err = l.appendFrame(last, &entries[i]); err != nil {
			return nil, l.fail(err)
		}
	}
	if err := l.writeBuffer(last.Position); err != nil {
		return nil, l.fail(err)
	}
	l.mu.Lock()
	l.mu.last = last
	l.mu.Unlock()
	return l.frames, nil
}

func (l *Log) appendFrame(prev Mark, e *Entry) (Mark, error) {
	if e.Index != prev.Index+1 {
		panic(fmt.Sprintf("commitlog: entry %d appended after %d", e.Index, prev.Index))
	}
	if err := l.checkKind(prev, e); err != nil {
		return prev, err
	}
	start := l.activeSegment().Start.Position
	used := int64(prev.Position - start)
	if used > 0 && (used+inlineHeader(e.Type)+int64(len(e.Data)) > l.cfg.SegmentBytes || l.Imported(start) != l.Imported(prev.Position)) {
		if err := l.roll(prev); err != nil {
			return prev, err
		}
	}
	if e.Type == TypeImported {
		return l.appendImported(prev, e)
	}
	l.buffer = slices.Grow(l.buffer, HeaderSize)[:len(l.buffer)+HeaderSize]
	h := (*header)(l.buffer[len(l.buffer)-HeaderSize:])
	h.fill(prev, e)
	frame := h.frame(e.Data)
	l.frames = append(l.frames, frame)
	l.noteTerm(frame.End)
	if prev.Position/pointSpacing != frame.End.Position/pointSpacing {
		l.activeSegment().notePoint(frame.End)
	}
	if len(e.Data) <= copyLimit {
		l.buffer = append(l.buffer, e.Data...)
		return frame.End, nil
	}
	if err := l.writeBuffer(frame.DataPosition()); err != nil {
		return prev, err
	}
	return frame.End, l.write(e.Data, frame.End.Position)
}

func (l *Log) writeBuffer(end message.Position) error {
	data := l.buffer
	l.buffer = l.buffer[:0]
	return l.write(data, end)
}

// write puts data into the active segment so that it ends at end.
func (l *Log) write(data []byte, end message.Position) error {
	if len(data) == 0 {
		return nil
	}
	offset := int64(end-l.activeSegment().Start.Position) - int64(len(data))
	l.allocate(l.activeSegment(), offset+int64(len(data)))
	return l.withRoom(func() error {
		_, err := l.mu.active.WriteAt(data, offset)
		return err
	})
}

// allocate has the file system find blocks ahead of the writes, which makes both them and their
// syncs cheaper. It leaves the file's length alone, and nothing depends on its success.
func (l *Log) allocate(s *segment, end int64) {
	if end > s.allocated && end >= allocateBytes/16 && end < l.cfg.SegmentBytes {
		s.allocated = min(end+allocateBytes, l.cfg.SegmentBytes)
		_ = l.mu.active.Preallocate(end, s.allocated-end)
	}
}

// withRoom repeats a step that found the disk full, if room can be made. Never for an fsync of
// log data: a failed one may have dropped it.
func (l *Log) withRoom(step func() error) error {
	err := step()
	if err != nil && disk.IsFull(err) && l.cfg.MakeRoom != nil && l.cfg.MakeRoom() {
		return step()
	}
	return err
}

// roll begins a segment at start. It syncs nothing, so sends do not wait for it.
func (l *Log) roll(start Mark) error {
	if err := l.writeBuffer(start.Position); err != nil {
		return err
	}
	next := l.newSegment(start)
	var file disk.File
	if err := l.withRoom(func() (err error) {
		file, err = disk.Create(l.cfg.FS, next.path)
		return err
	}); err != nil {
		return err
	}
	l.mu.Lock()
	l.mu.rolled = append(l.mu.rolled, l.mu.active)
	if l.mu.headers != nil {
		l.mu.rolled = append(l.mu.rolled, l.mu.headers)
	}
	l.mu.active, l.mu.headers, l.mu.last = file, nil, start
	l.setSegments(append(slices.Clone(*l.segments.Load()), next))
	backlog := len(l.mu.rolled)
	l.mu.Unlock()
	if backlog >= openSegments { // Tiny segments must not use up the open files.
		return l.Sync()
	}
	return nil
}

// Sync makes every frame appended so far durable. Concurrent calls share an fsync.
func (l *Log) Sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	return l.sync()
}

func (l *Log) sync() error {
	l.mu.Lock()
	last, active, rolled, stale, err := l.mu.last, l.mu.active, l.mu.rolled, l.mu.staleManifest, l.mu.err
	segments, headers := *l.segments.Load(), l.mu.headers
	l.mu.rolled, l.mu.staleManifest = nil, false
	l.mu.Unlock()

	for _, file := range rolled {
		if err == nil {
			err = file.SyncData()
		}
		err = errors.Join(err, file.Close())
	}
	if err == nil && last != l.synced {
		if err = active.SyncData(); err == nil && headers != nil {
			err = headers.SyncData()
		}
	}
	if err == nil && stale {
		err = l.withRoom(func() error { return l.writeManifest(segments) })
	}
	if err == nil && last != l.synced {
		l.synced = last
		err = l.meta.setSynced(last)
	}
	if err != nil {
		return l.fail(err)
	}
	return nil
}

// TruncateAfter durably drops the entries after index, which Raft has found uncommitted.
func (l *Log) TruncateAfter(index Index) error {
	end, err := l.Seek(index)
	if err != nil {
		return err
	}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.sync(); err != nil {
		return err
	}
	// The promise about synced bytes is withdrawn first, or a crash would look like damage.
	l.synced = end
	if err := l.meta.setSynced(end); err != nil {
		return l.fail(err)
	}
	if err := l.saveMeta(); err != nil {
		return err
	}
	if err := l.withRoom(func() error { return l.cutAt(end) }); err != nil {
		return l.fail(err)
	}
	l.terms = slices.DeleteFunc(l.terms, func(first Mark) bool { return first.Index > index })
	l.noteTerm(end)
	return nil
}

// cutAt makes end the end of the log, and leaves the log synced. syncMu is held.
func (l *Log) cutAt(end Mark) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := *l.segments.Load()
	kept := all[:segmentAt(all, end.Position)+1]
	last := kept[len(kept)-1]
	last.pointsMu.Lock()
	last.points = slices.DeleteFunc(last.points, func(m Mark) bool { return m.Index > end.Index })
	last.pointsMu.Unlock()
	for _, file := range [...]disk.File{l.mu.active, l.mu.headers} {
		if file != nil {
			_ = file.Close() // It is synced.
		}
	}
	l.mu.active, l.mu.headers = nil, nil
	if err := l.writeManifest(kept); err != nil {
		return err
	}
	l.segments.Store(&kept)
	if err := l.removeUnlisted(); err != nil {
		return err
	}
	err := l.cfg.FS.Truncate(last.path, int64(end.Position-last.Start.Position))
	l.files.Forget(last.path)
	if err = errors.Join(err, l.cutHeaders(last, end)); err != nil {
		return err
	}
	l.mu.last = end
	l.mu.active, err = disk.OpenForWrite(l.cfg.FS, last.path)
	return err
}

// Trim deletes the segments that lie wholly before position.
func (l *Log) Trim(position message.Position) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	all := *l.segments.Load()
	count := max(segmentAt(all, position), 0)
	if count > 0 {
		l.setSegments(all[count:])
	}
	l.mu.Unlock()
	if count == 0 {
		return nil
	}
	err := l.sync()
	for _, s := range all[:count] {
		if err == nil {
			err = l.remove(s)
		}
	}
	return err
}

// Close syncs the log and records that this run lost nothing.
func (l *Log) Close() error {
	err := l.Sync()
	if err == nil {
		err = l.SetExposed(false)
	}
	return errors.Join(err, l.Abandon())
}

// Abandon closes the files and writes nothing.
func (l *Log) Abandon() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.mu.err, errClosed) {
		return nil
	}
	err := l.meta.file.Close()
	for _, file := range append(l.mu.rolled, l.mu.active, l.mu.headers) {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	l.mu.active, l.mu.headers, l.mu.rolled, l.mu.err = nil, nil, nil, errClosed
	l.files.Close()
	return err
}

func (l *Log) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.err
}

func (l *Log) fail(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mu.err == nil {
		l.mu.err = fmt.Errorf("writing the commit log in %s: %w", l.cfg.Dir, err)
	}
	return l.mu.err
}
