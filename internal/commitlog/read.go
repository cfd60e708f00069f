package commitlog

import (
	"errors"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	pointSpacing = 256 << 10
	scanBytes    = 256 << 10
)

// ErrTrimmed says that retention has deleted what was asked for.
var ErrTrimmed = errors.New("that part of the log has expired")

// Reader reads bytes by position. It keeps one segment open between reads, so it must be
// closed, and it is not safe for concurrent use.
type Reader struct {
	log        *Log
	handle     *disk.Handle
	start, end message.Position // what handle holds
}

// NewReader returns a reader. It checks nothing: records carry their own checksums.
func (l *Log) NewReader() Reader { return Reader{log: l} }

// Read fills p from position, within one segment.
func (r *Reader) Read(p []byte, position message.Position) error {
	return r.read(p, position, (*disk.Handle).Read)
}

// ReadLone is Read where nothing nearby will be read soon.
func (r *Reader) ReadLone(p []byte, position message.Position) error {
	return r.read(p, position, (*disk.Handle).ReadLone)
}

func (r *Reader) read(p []byte, position message.Position, read func(*disk.Handle, []byte, int64) error) (err error) {
	// The segment that was the newest when it was opened may have been closed since.
	if r.handle == nil || position < r.start || position >= r.end ||
		r.end == math.MaxInt64 && r.log.activeSegment().Start.Position != r.start {
		err = r.open(position)
	}
	if err == nil {
		err = read(r.handle, p, int64(position-r.start))
	}
	if err != nil && disk.IsUnreadable(err) {
		r.log.suspect(position)
	}
	return err
}

// Room returns size, or less if position's segment is closed before that many bytes.
func (r *Reader) Room(position message.Position, size int) int {
	all := *r.log.segments.Load()
	if i := segmentAt(all, position); i >= 0 {
		return int(min(segmentEnd(all, i)-position, message.Position(size)))
	}
	return size
}

func (r *Reader) open(position message.Position) (err error) {
	r.Close()
	all := *r.log.segments.Load()
	i := segmentAt(all, position)
	if i < 0 {
		return ErrTrimmed
	}
	r.start, r.end = all[i].Start.Position, segmentEnd(all, i)
	if r.handle, err = r.log.files.Acquire(all[i].path); err != nil && position < r.log.First().Position {
		return ErrTrimmed
	}
	return err
}

func segmentEnd(all []*segment, i int) message.Position {
	if i+1 < len(all) {
		return all[i+1].Start.Position
	}
	return math.MaxInt64
}

// Close releases the open segment.
func (r *Reader) Close() {
	if r.handle != nil {
		r.handle.Release()
		r.handle = nil
	}
}

// Damage returns an error that names the file and byte of a position.
func (l *Log) Damage(position message.Position, problem string) error {
	l.suspect(position)
	all := *l.segments.Load()
	s := all[max(segmentAt(all, position), 0)]
	return &disk.DamageError{Path: s.path, Offset: int64(position - s.Start.Position), Problem: problem}
}

// Frames yields the checked frames between from and limit, and ends at the first error. A
// frame's data is valid until the next one is yielded.
func (l *Log) Frames(from Mark, limit message.Position) iter.Seq2[Frame, error] {
	return func(yield func(Frame, error) bool) {
		s := scanner{reader: l.NewReader(), limit: limit}
		defer s.reader.Close()
		for at := from; at.Position < limit; {
			frame, err := s.frameAfter(at)
			if !yield(frame, err) || err != nil {
				return
			}
			at = frame.End
		}
	}
}

// scanner reads ahead, so that small frames do not cost a system call each.
type scanner struct {
	reader Reader
	limit  message.Position
	buffer []byte
	start  message.Position // of buffer
}

func (s *scanner) frameAfter(at Mark) (Frame, error) {
	log := s.reader.log
	h, err := log.headerAfter(at, func() ([]byte, error) { return s.bytes(at.Position, HeaderSize) })
	if err != nil {
		return Frame{}, err
	}
	b, err := s.bytes(at.Position, h.length())
	if err != nil {
		return Frame{}, err
	}
	data := b[inlineHeader(h[9]):]
	if disk.Checksum(data) != h.dataCRC() {
		return Frame{}, log.Damage(at.Position, "a frame's data does not match its checksum")
	}
	return h.frame(data), nil
}

// headerAfter returns the checked header that follows a mark. inline reads one from its segment.
func (l *Log) headerAfter(at Mark, inline func() ([]byte, error)) (header, error) {
	if l.Imported(at.Position) {
		return l.importedHeader(at)
	}
	b, err := inline()
	if err != nil {
		return header{}, err
	}
	h := header(b)
	if problem := h.problem(at); problem != "" {
		return header{}, l.Damage(at.Position, problem)
	}
	return h, nil
}

func (s *scanner) bytes(position message.Position, size int64) ([]byte, error) {
	if skip := int64(position - s.start); skip+size <= int64(len(s.buffer)) {
		return s.buffer[skip : skip+size : skip+size], nil
	}
	all := *s.reader.log.segments.Load()
	i := segmentAt(all, position)
	if i < 0 {
		return nil, ErrTrimmed
	}
	room := int64(min(s.limit, segmentEnd(all, i)) - position)
	if size > room {
		return nil, s.reader.log.Damage(position, "a frame is cut short")
	}
	want := min(max(size, scanBytes), room)
	if want > int64(cap(s.buffer)) {
		s.buffer = make([]byte, want)
	}
	s.buffer, s.start = s.buffer[:want], position
	return s.buffer[:size:size], s.reader.Read(s.buffer, position)
}

// Seek returns the mark after the entry index, which is at most the last.
func (l *Log) Seek(index Index) (Mark, error) {
	if last := l.Last(); index >= last.Index {
		return last, nil
	}
	all := *l.segments.Load()
	i := sort.Search(len(all), func(i int) bool { return all[i].Start.Index > index }) - 1
	if i < 0 {
		return Mark{}, ErrTrimmed
	}
	s := all[i]
	s.pointsMu.Lock()
	at, _ := s.pointBefore(index)
	s.pointsMu.Unlock()
	reader := l.NewReader()
	defer reader.Close()
	var room header
	for at.Index < index {
		h, err := l.headerAfter(at, func() ([]byte, error) { return room[:], reader.Read(room[:], at.Position) })
		if err != nil {
			return Mark{}, err
		}
		at = h.end()
		s.notePoint(at)
	}
	return at, nil
}

// pointBefore returns the nearest known mark from which entry index+1 can be reached, and
// where in points the next one is. It needs pointsMu.
func (s *segment) pointBefore(index Index) (Mark, int) {
	next := sort.Search(len(s.points), func(i int) bool { return s.points[i].Index > index })
	if next == 0 {
		return s.Start, 0
	}
	return s.points[next-1], next
}

func (s *segment) notePoint(at Mark) {
	s.pointsMu.Lock()
	defer s.pointsMu.Unlock()
	if before, next := s.pointBefore(at.Index); at.Position-before.Position >= pointSpacing {
		s.points = slices.Insert(s.points, next, at)
	}
}

// Term returns the term of the entry index, which is at most the last.
func (l *Log) Term(index Index) (Term, error) {
	for i := len(l.terms) - 1; i >= 0; i-- {
		if l.terms[i].Index <= index {
			return l.terms[i].Term, nil
		}
	}
	end, err := l.Seek(index)
	return end.Term, err
}

func (l *Log) noteTerm(end Mark) {
	if len(l.terms) == 0 || l.terms[len(l.terms)-1].Term != end.Term {
		l.terms = append(l.terms, end)
	}
}
