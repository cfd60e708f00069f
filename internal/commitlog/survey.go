package commitlog

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// Freeze returns a log's directory as it is now, for [Examine].
func Freeze(fs disk.FS, dir string) (*disk.Frozen, error) {
	return disk.Freeze(fs, dir, func(name string) bool { return len(strings.TrimSuffix(name, HeadersSuffix)) == 20 })
}

// Examine opens a frozen log for reading, even if segments are short or missing.
func Examine(fs *disk.Frozen, dir string) (*Log, error) {
	return Open(Config{FS: fs, Dir: dir, anySize: true})
}

// Durable returns the position before which bad bytes are damage, and no torn tail.
func (l *Log) Durable() message.Position { return max(l.Synced(), l.activeSegment().Start.Position) }

// SegmentOf returns the file that holds a position, and where that begins.
func (l *Log) SegmentOf(position message.Position) (path string, start message.Position) {
	all := *l.segments.Load()
	s := all[max(segmentAt(all, position), 0)]
	return s.path, s.Start.Position
}

// Break is one or more frames of a segment that cannot be read.
type Break struct {
	// To may have a later term than the frame before it had.
	From, To Mark
	// Open says that nothing whole follows, so To has only its position.
	Open bool
	Err  error
}

// Walk visits the frames between from and limit, a frame's end, and goes on after each break.
// A break ends no later than the next of the known marks. What is trimmed meanwhile is passed over.
func (l *Log) Walk(from Mark, limit message.Position, known []Mark, visit func(*Frame) error, broken func(*Break) error) (Mark, error) {
	for from.Position < limit {
		all := *l.segments.Load()
		i := segmentAt(all, from.Position)
		if i < 0 {
			from = all[0].Start
			continue
		}
		end := min(limit, segmentEnd(all, i))
		cause, err := l.walkSegment(all[i], &from, end, visit)
		switch {
		case err != nil:
			return from, err
		case cause == nil || from.Position < l.First().Position:
			continue
		case !disk.IsUnreadable(cause):
			return from, cause
		}
		if !errors.Is(cause, disk.ErrDamaged) {
			cause = l.Damage(from.Position, cause.Error())
		}
		marks := slices.Clone(known)
		if i+1 < len(all) {
			marks = append(marks, all[i+1].Start)
		}
		b, err := l.measure(from, end, marks)
		if errors.Is(err, ErrTrimmed) {
			continue
		}
		if b.Err = cause; err == nil {
			err = broken(&b)
		}
		if from = b.To; err != nil {
			return from, err
		}
	}
	return from, nil
}

// walkSegment moves at over whole frames. cause is what stopped it before end, and err is visit's.
func (l *Log) walkSegment(s *segment, at *Mark, end message.Position, visit func(*Frame) error) (cause, err error) {
	size, cause := disk.Size(l.cfg.FS, s.path)
	if cause != nil {
		return cause, nil
	}
	for frame, cause := range l.Frames(*at, min(end, s.Start.Position+message.Position(size))) {
		if cause != nil {
			return cause, nil
		}
		if err := visit(&frame); err != nil {
			return nil, err
		}
		*at = frame.End
	}
	if at.Position < end {
		return l.Damage(at.Position, "the file ends here, but more was synced"), nil
	}
	return nil, nil
}

// Tail visits the whole frames of an examined log that follow its durable part, and returns their end.
func (l *Log) Tail(from Mark, visit func(*Frame) error) (Mark, error) {
	for {
		s := l.activeSegment()
		size, cause := disk.Size(l.cfg.FS, s.path)
		var err error
		if cause == nil {
			cause, err = l.walkSegment(s, &from, s.Start.Position+message.Position(size), visit)
		}
		if err != nil || cause != nil && !disk.IsUnreadable(cause) {
			return from, errors.Join(err, cause)
		}
		next := l.newSegment(from) // It would be newer than the manifest.
		if _, missing := l.cfg.FS.Stat(next.path); cause != nil || missing != nil || next.path == s.path {
			return from, nil
		}
		l.segments.Store(new(append(slices.Clone(*l.segments.Load()), next)))
	}
}

// measure finds the end of the break that begins at from.
func (l *Log) measure(from Mark, end message.Position, known []Mark) (Break, error) {
	b := Break{From: from, To: Mark{Position: end}, Open: true}
	for _, m := range known {
		if from.Position < m.Position && m.Position <= b.To.Position && m.Index > from.Index {
			b.To, b.Open = m, false
		}
	}
	if l.Imported(from.Position) {
		return l.measureImported(b)
	}
	w := l.NewWindow(from.Position)
	defer w.Close()
	if h := header(w.At(from.Position, HeaderSize)); h.problem(from) == "" && h.end().Position <= b.To.Position {
		b.To, b.Open = h.end(), false
		return b, w.Err()
	}
	for at := from.Position + HeaderSize; ; at++ {
		if at = w.Find(at, b.To.Position+1, frameMagic, frameMagic); at > b.To.Position || at == b.To.Position && !b.Open {
			return b, w.Err()
		}
		h := header(w.At(at, HeaderSize))
		if before, ok := h.start(from); ok && before.Position == at && before.Index-from.Index <= Index(at-from.Position)/HeaderSize {
			b.To, b.Open = before, false
			return b, w.Err()
		}
	}
}

// start returns the mark before a header that is whole, and lies some frames after from. Its term is the header's.
func (h *header) start(from Mark) (Mark, bool) {
	after := h.end()
	before := Mark{after.Index - 1, after.Term, binary.BigEndian.Uint32(h[44:]), after.Position - message.Position(h.length())}
	return before, h.problem(before) == "" && before.Index > from.Index && before.Term >= from.Term && before.Position > from.Position
}

func (l *Log) measureImported(b Break) (Break, error) {
	headers, first, err := l.ImportedHeaders(b.From.Position)
	for at := int(b.From.Index-first) * HeaderSize; at+HeaderSize <= len(headers); at += HeaderSize {
		h := header(headers[at:])
		to, ok := h.start(b.From)
		if h.problem(b.From) == "" {
			to, ok = h.end(), true
		}
		if ok && (to.Position < b.To.Position || to.Position == b.To.Position && b.Open) {
			b.To, b.Open = to, false
			break
		}
	}
	return b, err
}
