package commitlog

import (
	"encoding/binary"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// pageBytes is the least that a failing device loses.
const pageBytes = 4096

// Window reads a segment that is damaged. Bytes that it lacks or cannot read are zeros.
// It is not safe for concurrent use.
type Window struct {
	reader Reader
	// The file holds the positions from base up to end.
	base, end message.Position
	buffer    []byte
	start     message.Position // of buffer
	err       error
}

// NewWindow returns a window on the segment that holds a position. It must be closed.
func (l *Log) NewWindow(position message.Position) *Window {
	path, base := l.SegmentOf(position)
	size, err := disk.Size(l.cfg.FS, path)
	w := &Window{reader: l.NewReader(), base: base, end: base + message.Position(size)}
	if position < base {
		w.end, w.err = position, ErrTrimmed
	} else if err != nil && !disk.IsUnreadable(err) {
		w.err = err
	}
	w.end = min(w.end, base+message.Position(w.reader.Room(base, int(size))))
	return w
}

// End returns where the file ends.
func (w *Window) End() message.Position { return w.end }

// Imported reports whether the segment is of the log's imported part.
func (w *Window) Imported() bool { return w.reader.log.Imported(w.base) }

// At returns bytes that are valid until the next call.
func (w *Window) At(position message.Position, size int) []byte {
	skip := int64(position - w.start)
	if skip < 0 || skip+int64(size) > int64(len(w.buffer)) {
		w.load(position, max(size, scanBytes))
		skip = 0
	}
	return w.buffer[skip:][:size]
}

func (w *Window) load(position message.Position, size int) {
	if size > cap(w.buffer) {
		w.buffer = make([]byte, size)
	}
	w.buffer, w.start = w.buffer[:size], position
	clear(w.buffer)
	rest := w.buffer[:min(max(w.end-position, 0), message.Position(size))]
	if w.err != nil || len(rest) == 0 || w.reader.ReadLone(rest, position) == nil {
		return
	}
	for len(rest) > 0 && w.err == nil {
		page := rest[:min(len(rest), pageBytes-int((position-w.base)%pageBytes))]
		if err := w.reader.ReadLone(page, position); disk.IsUnreadable(err) {
			clear(page)
		} else {
			w.err = err
		}
		rest, position = rest[len(page):], position+message.Position(len(page))
	}
}

// Find returns the first position from one up to limit whose second word is either magic, or limit.
func (w *Window) Find(from, limit message.Position, magic, other uint32) message.Position {
	for at := from; at < min(limit, w.end) && w.err == nil; at++ {
		if word := binary.BigEndian.Uint32(w.At(at, 8)[4:]); word == magic || word == other {
			return at
		}
	}
	return limit
}

// Err returns the first failure that says nothing against the file.
func (w *Window) Err() error { return w.err }

// Close releases the file.
func (w *Window) Close() { w.reader.Close() }

// Header returns the header of an entry that follows prev, and the mark after it.
func Header(prev Mark, e Entry) ([]byte, Mark) {
	var h header
	h.fill(prev, &e)
	return h[:], h.end()
}

// ImportedHeaders returns the headers' file of the imported segment that holds a position, and
// which frame its first header follows. What cannot be read is left out.
func (l *Log) ImportedHeaders(position message.Position) (headers []byte, after Index, err error) {
	path, start := l.SegmentOf(position)
	after = l.MarkBefore(start).Index
	size, err := disk.Size(l.cfg.FS, path+HeadersSuffix)
	if err == nil {
		var file *disk.Handle
		if file, err = l.files.Acquire(path + HeadersSuffix); err == nil {
			defer file.Release()
			headers = make([]byte, size)
			err = file.ReadLone(headers, 0)
		}
	}
	if disk.IsUnreadable(err) {
		return nil, after, nil
	}
	return headers, after, err
}
