package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	lineBufferSize = 256 << 10
	maxChunkLines  = 4000
)

// line is a line of input that is not blank, without its ending.
type line struct {
	number int
	text   []byte
}

// longLineError is the number of a line that is over the limit.
type longLineError int

func (e longLineError) Error() string { return fmt.Sprintf("line %d is too long", int(e)) }

// lineReader cuts input into chunks of lines. A chunk ends wherever the input might keep us
// waiting, so that a file goes in large batches and a typed line goes at once.
type lineReader struct {
	src     io.Reader
	emit    func([]line) error
	pending []line
}

// readLines passes every line that is not blank to emit, which may keep it, and returns how many
// were blank. All lines before a failure are emitted, and no part of the line that failed.
func readLines(src io.Reader, limit int, emit func([]line) error) (blank int, err error) {
	r := &lineReader{src: decodeByMark(src), emit: emit}
	scanner := bufio.NewScanner(r)
	room := limit + len(byteOrderMark+"\r\n")
	scanner.Buffer(make([]byte, min(lineBufferSize, room)), room)
	number := 1
	for ; err == nil && scanner.Scan() && scanner.Err() == nil; number++ {
		// Joining files leaves a mark at the start of any line.
		switch text := bytes.TrimPrefix(scanner.Bytes(), []byte(byteOrderMark)); {
		case len(text) > limit:
			err = longLineError(number)
		case len(bytes.TrimSpace(text)) == 0:
			blank++
		default:
			if r.pending = append(r.pending, line{number, bytes.Clone(text)}); len(r.pending) == maxChunkLines {
				err = r.flush()
			}
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		err = longLineError(number)
	} else if scanner.Err() != nil {
		err = fmt.Errorf("cannot read line %d: %w", number, scanner.Err())
	}
	return blank, errors.Join(r.flush(), err)
}

// Read is called by the scanner only when it has no whole line left.
func (r *lineReader) Read(p []byte) (int, error) {
	if err := r.flush(); err != nil {
		return 0, err
	}
	return r.src.Read(p)
}

func (r *lineReader) flush() error {
	chunk := r.pending
	if len(chunk) == 0 {
		return nil
	}
	r.pending = nil
	return r.emit(chunk)
}

const byteOrderMark = "\uFEFF"

// decodeByMark turns UTF-16 with a byte-order mark, as PowerShell writes it, into UTF-8. Other
// input stays clear of the decoder, which would hold back a first line of under three bytes.
func decodeByMark(src io.Reader) io.Reader {
	buffered := bufio.NewReader(src)
	first, err := buffered.Peek(1)
	if err != nil {
		return failedReader{err} // A terminal reports its end only once.
	}
	if first[0] == 0xFE || first[0] == 0xFF {
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	return buffered
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
