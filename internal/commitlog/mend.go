package commitlog

import (
	"errors"
	"sort"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// suspect notes where a read met bad bytes.
func (l *Log) suspect(position message.Position) { l.suspected.Store(&position) }

// TakeSuspicion returns where a read last met bad bytes, once. Only [Log.Check] can tell whether
// the log is to blame, and not whatever pointed there.
func (l *Log) TakeSuspicion() (message.Position, bool) {
	if position := l.suspected.Swap(nil); position != nil {
		return *position, true
	}
	return 0, false
}

// MarkBefore returns the nearest known mark at or before a position, or else the log's first.
func (l *Log) MarkBefore(position message.Position) Mark {
	all := *l.segments.Load()
	s := all[max(segmentAt(all, position), 0)]
	s.pointsMu.Lock()
	defer s.pointsMu.Unlock()
	if next := sort.Search(len(s.points), func(i int) bool { return s.points[i].Position > position }); next > 0 {
		return s.points[next-1]
	}
	return s.Start
}

// Check reads the frames after from until it has passed until, and returns how far they are whole.
// committed is the end of a committed frame, beyond which it reads nothing. It also spares
// [Log.Seek] a walk through the same frames.
func (l *Log) Check(from Mark, until, committed message.Position) (Mark, error) {
	for frame, err := range l.Frames(from, committed) {
		if err != nil {
			return from, err
		}
		all := *l.segments.Load()
		if i := segmentAt(all, from.Position); i >= 0 {
			all[i].notePoint(from)
		}
		if from = frame.End; from.Position > until {
			break
		}
	}
	return from, nil
}

// Mend durably writes committed entries that follow a mark over whatever is in their place.
// Committed bytes are the same on every replica, so a crash in the middle harms nothing whole.
func (l *Log) Mend(after Mark, entries []Entry) (err error) {
	l.syncMu.Lock() // No segment is deleted meanwhile.
	defer l.syncMu.Unlock()
	all := *l.segments.Load()
	for len(entries) > 0 && err == nil {
		i := segmentAt(all, after.Position)
		if i < 0 {
			return ErrTrimmed
		}
		if entries[0].Type == TypeImported {
			after, err = l.mendImported(all[i], after, &entries[0])
			entries = entries[1:]
			continue
		}
		var data []byte
		offset := int64(after.Position - all[i].Start.Position)
		for ; len(entries) > 0 && after.Position < segmentEnd(all, i); entries = entries[1:] {
			var h header
			h.fill(after, &entries[0])
			data, after = append(append(data, h[:]...), entries[0].Data...), h.end()
		}
		err = l.overwrite(all[i].path, data, offset)
	}
	return err
}

func (l *Log) overwrite(path string, data []byte, offset int64) error {
	defer l.files.Forget(path)
	file, err := disk.OpenForWrite(l.cfg.FS, path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	if err = errors.Join(err, file.SyncData(), file.Close()); err != nil {
		// This sync may have taken the report of a failure that concerns the appender's bytes too.
		return l.fail(err)
	}
	return disk.SyncDir(l.cfg.FS, l.cfg.Dir) // The file may have been missing.
}
