package commitlog

import (
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// A log can begin with another broker's records, which keep their positions and so leave no room
// for headers between them. The data of such frames lie back to back in their segment, and their
// headers in a second file beside it. Above this package they are frames like any other.

// TypeImported is the type of exactly those entries that lie before [Genesis.Imported].
const TypeImported = 128

// Importing is the [Genesis.Imported] of a log until [Log.EndImport].
const Importing message.Position = math.MaxInt64

const (
	importedFormat = "imported"
	// HeadersSuffix follows the name of an imported segment in that of its headers' file.
	HeadersSuffix = ".headers"
)

// Imported reports whether a position lies in the imported part of the log.
func (l *Log) Imported(position message.Position) bool {
	return position < message.Position(l.imported.Load())
}

// EndImport durably closes the imported part at the end of the log. It counts as appending.
func (l *Log) EndImport() error {
	l.mu.Lock()
	l.imported.Store(int64(l.mu.last.Position))
	l.mu.staleManifest = true
	l.mu.Unlock()
	return l.Sync()
}

// inlineHeader returns how much of its header a frame of some type has in its segment.
func inlineHeader(entryType uint8) int64 {
	if entryType == TypeImported {
		return 0
	}
	return HeaderSize
}

func (l *Log) formatOf(s *segment) string {
	if l.Imported(s.Start.Position) {
		return importedFormat
	}
	return framedFormat
}

// headerOffset returns where the headers' file has the frame that follows a mark.
func (s *segment) headerOffset(after Mark) int64 {
	return int64(after.Index-s.Start.Index) * HeaderSize
}

// checkKind refuses an entry that is on the wrong side of the import's end.
func (l *Log) checkKind(prev Mark, e *Entry) error {
	imported := e.Type == TypeImported
	if imported != l.Imported(prev.Position) ||
		imported && (len(e.Data) == 0 || !l.Imported(prev.Position+message.Position(len(e.Data))-1)) {
		return fmt.Errorf("entry %d, of type %d, cannot lie at position %d", e.Index, e.Type, prev.Position)
	}
	return nil
}

func (l *Log) appendImported(prev Mark, e *Entry) (Mark, error) {
	var h header
	h.fill(prev, e)
	frame, s := h.frame(e.Data), l.activeSegment()
	l.frames = append(l.frames, frame)
	l.noteTerm(frame.End)
	s.notePoint(frame.End)
	if err := l.write(e.Data, frame.End.Position); err != nil {
		return prev, err
	}
	return frame.End, l.withRoom(func() error {
		if l.mu.headers == nil {
			file, err := disk.OpenForWrite(l.cfg.FS, s.path+HeadersSuffix)
			if err != nil {
				return err
			}
			l.mu.Lock()
			l.mu.headers, l.mu.staleManifest = file, true // Writing the manifest syncs the new name.
			l.mu.Unlock()
		}
		_, err := l.mu.headers.WriteAt(h[:], s.headerOffset(prev))
		return err
	})
}

// importedHeader returns the checked header of the imported frame that follows a mark.
func (l *Log) importedHeader(after Mark) (h header, err error) {
	all := *l.segments.Load()
	i := segmentAt(all, after.Position)
	if i < 0 {
		return h, ErrTrimmed
	}
	path, offset := all[i].path+HeadersSuffix, all[i].headerOffset(after)
	file, err := l.files.Acquire(path)
	if err == nil {
		err = file.ReadLone(h[:], offset)
		file.Release()
	}
	if problem := h.problem(after); err == nil && problem != "" {
		err = &disk.DamageError{Path: path, Offset: offset, Problem: problem}
	}
	if err != nil && after.Position < l.First().Position {
		return h, ErrTrimmed
	}
	if disk.IsUnreadable(err) {
		l.suspect(after.Position)
	}
	return h, err
}

// checkHeaders checks that a closed segment has a header for each frame before end, if it is imported.
func (l *Log) checkHeaders(s *segment, end Mark) error {
	if !l.Imported(s.Start.Position) {
		return nil
	}
	size, err := disk.Size(l.cfg.FS, s.path+HeadersSuffix)
	if want := s.headerOffset(end); err == nil && size < want {
		return &disk.DamageError{Path: s.path + HeadersSuffix, Offset: size, Problem: fmt.Sprintf("it ends here, but %d bytes were synced", want)}
	}
	return err
}

// syncHeaders and the next two do nothing for a segment that is not imported.
func (l *Log) syncHeaders(s *segment) error {
	if !l.Imported(s.Start.Position) {
		return nil
	}
	return disk.SyncFile(l.cfg.FS, s.path+HeadersSuffix)
}

func (l *Log) cutHeaders(s *segment, end Mark) error {
	if !l.Imported(s.Start.Position) {
		return nil
	}
	defer l.files.Forget(s.path + HeadersSuffix)
	return unlessMissing(l.cfg.FS.Truncate(s.path+HeadersSuffix, s.headerOffset(end)))
}

func (l *Log) removeHeaders(s *segment) error {
	if !l.Imported(s.Start.Position) {
		return nil
	}
	defer l.files.Forget(s.path + HeadersSuffix)
	return unlessMissing(l.cfg.FS.Remove(s.path + HeadersSuffix))
}

func unlessMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// mendImported writes an imported entry over whatever follows a mark in s, and returns its end.
func (l *Log) mendImported(s *segment, after Mark, e *Entry) (Mark, error) {
	var h header
	h.fill(after, e)
	if err := l.overwrite(s.path, e.Data, int64(after.Position-s.Start.Position)); err != nil {
		return after, err
	}
	return h.end(), l.overwrite(s.path+HeadersSuffix, h[:], s.headerOffset(after))
}
