package remoting

import "io"

// A reader's buffer starts small, since most connections are quiet, and grows only when bytes
// that really arrived have filled it: never on the word of a length field.
const (
	minReadBuffer = 4 << 10
	// batchReadBuffer is as far as it grows merely to take more frames in one read.
	batchReadBuffer = 256 << 10
	// keptReadBuffer is the most that an idle connection holds.
	keptReadBuffer = 1 << 20
)

// Reader cuts a stream into commands, in batches: [Reader.Fill] reads once, then [Reader.Next]
// yields each whole frame. What Next yields stays valid until the following Fill.
type Reader struct {
	src        io.Reader
	buf        []byte
	start, end int // the bytes not yet yielded
	need       int // the length of the frame at start, once known
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader { return &Reader{src: src} }

// Fill waits for more bytes, and takes as many as have arrived.
func (r *Reader) Fill() error {
	r.resize(r.nextSize())
	_, err := r.read()
	return err
}

func (r *Reader) read() (int, error) {
	n, err := r.src.Read(r.buf[r.end:])
	if r.end += n; n > 0 {
		return n, nil
	}
	return 0, err
}

// nextSize returns the size that the buffer should have for the next read.
func (r *Reader) nextSize() int {
	size := len(r.buf)
	switch filled := r.end == size; {
	case size == 0 || size > keptReadBuffer && r.start == r.end:
		return minReadBuffer
	case filled && r.need > size:
		return min(4*size, r.need)
	case filled && size < batchReadBuffer:
		return 2 * size
	}
	return size
}

// resize also moves the bytes not yet yielded to the front.
func (r *Reader) resize(size int) {
	rest := r.buf[r.start:r.end]
	if size != len(r.buf) {
		r.buf = make([]byte, size)
	} else if r.start == 0 {
		return
	}
	r.start, r.end = 0, copy(r.buf, rest)
}

// Next decodes the next buffered frame into c, and reports false if no whole one is left.
// After an error, which wraps [ErrMalformed], the stream cannot be trusted.
func (r *Reader) Next(c *Command) (bool, error) {
	rest := r.buf[r.start:r.end]
	r.need = 0
	if len(rest) < prefixSize {
		return false, nil
	}
	size, err := frameSize(rest)
	if err != nil {
		return false, err
	}
	if size > len(rest) {
		r.need = size
		return false, nil
	}
	r.start += size
	err = c.decode(rest[:size])
	return err == nil, err
}

// Read waits for the next command, which stays valid until the following Read.
func (r *Reader) Read(c *Command) error {
	for {
		if ok, err := r.Next(c); ok || err != nil {
			return err
		}
		if err := r.Fill(); err != nil {
			return err
		}
	}
}
