package apachestore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/contrailmq/contrail/internal/message"
)

const (
	// longMagic begins a record whose topic has a length of two bytes, and blankMagic the unused end of a file.
	longMagic  = 0xDAA320AB
	blankMagic = 0xCBD43194
	leadSize   = 8

	// maxRecordSize is above any record that a frame of the protocol can bring.
	maxRecordSize = 17 << 20
	// runBytes is small enough for a run to stay in the processor's cache while it is worked on.
	runBytes = 256 << 10
)

// Record is a record of the commit log. It borrows its bytes.
type Record struct {
	// Record is a copy without the topic if that is too long for our format.
	message.Record
	// Name is the topic.
	Name []byte
	// Stored is the record's place in its run.
	Stored []byte
}

// IsLong reports whether the record is in the form that Apache has for long topics.
func (r *Record) IsLong() bool { return len(r.Bytes()) != len(r.Stored) }

// SetStoreMillis changes the store time, which no checksum covers.
func (r *Record) SetStoreMillis(millis int64) {
	binary.BigEndian.PutUint64(r.Bytes()[storeTimeAt(r.SysFlag()):], uint64(millis))
}

func storeTimeAt(flags message.SysFlag) int {
	if flags&message.FlagBornHostV6 != 0 {
		return 68
	}
	return 56
}

// parseRecord reads the record that fills b, and says what is wrong with it, if anything.
func parseRecord(b []byte, position message.Position) (r Record, problem string) {
	var err error
	if r.Stored = b; binary.BigEndian.Uint32(b[4:]) == longMagic {
		r.Record, r.Name, err = parseLong(b)
	} else if r.Record, err = message.ParseRecord(b); err == nil {
		r.Name = r.Topic()
	}
	switch {
	case err != nil:
		return r, "no whole record begins here"
	case r.Position() != position:
		return r, "a record is stamped for another place"
	case r.BodyCRC() != crc32.ChecksumIEEE(r.Body())&0x7FFFFFFF:
		return r, "a record's body does not match its checksum"
	}
	return r, ""
}

func parseLong(b []byte) (_ message.Record, topic []byte, err error) {
	be := binary.BigEndian
	const sysFlagEnd = 40
	if len(b) < sysFlagEnd {
		return message.Record{}, nil, message.ErrNotRecord
	}
	flags := message.SysFlag(be.Uint32(b[sysFlagEnd-4:]))
	at := int64(storeTimeAt(flags)) + 28 // the body's length
	if flags&message.FlagStoreHostV6 != 0 {
		at += 12
	}
	size := int64(len(b))
	if at+4 <= size {
		at += 4 + int64(be.Uint32(b[at:]))
	}
	if at+4 > size || at+2+int64(be.Uint16(b[at:])) > size {
		return message.Record{}, nil, message.ErrNotRecord
	}
	end := at + 2 + int64(be.Uint16(b[at:]))
	short := slices.Concat(b[:at], []byte{0}, b[end:])
	be.PutUint32(short, uint32(len(short)))
	be.PutUint32(short[4:], message.Magic)
	r, err := message.ParseRecord(short)
	return r, b[at+2 : end], err
}

// Run is a stretch of the commit log. Reading into it again reuses its memory.
type Run struct {
	Position message.Position
	// Data is the records, back to back, and then Blank.
	Data    []byte
	Records []Record
	// Blank is the unused end of a file. It is empty, or has at least 8 bytes.
	Blank []byte
}

// End returns the position after the run.
func (r *Run) End() message.Position { return r.Position + message.Position(len(r.Data)) }

// split takes the whole parts that data begins with. data is followed by rest more bytes in its file.
// If there is none, it returns the size that the first needs, or why it is not one.
func (r *Run) split(data []byte, rest int64) (need int, problem string) {
	r.Records, r.Blank = r.Records[:0], nil
	at := 0
	for problem == "" && need == 0 && r.Blank == nil {
		left := data[at:]
		room := int64(len(left)) + rest
		if len(left) < leadSize {
			problem = "the file ends without the blank record that closes it"
			break
		}
		size, magic := int64(binary.BigEndian.Uint32(left)), binary.BigEndian.Uint32(left[4:])
		switch {
		case magic != message.Magic && magic != longMagic && magic != blankMagic:
			problem = "no record begins here"
		case size < leadSize || size > room || magic == blankMagic && size != room:
			problem = "a record has an impossible size"
		case size > maxRecordSize:
			problem = fmt.Sprintf("a record has %d bytes, and the limit is %d", size, maxRecordSize)
		case size > int64(len(left)):
			need = int(size)
		case magic == blankMagic:
			r.Blank, at = left[:size], at+int(size)
		default:
			var record Record
			if record, problem = parseRecord(left[:size:size], r.Position+message.Position(at)); problem == "" {
				r.Records, at = append(r.Records, record), at+int(size)
			}
		}
	}
	if r.Data = data[:at]; at > 0 {
		return 0, ""
	}
	return need, problem
}

// DamageError says that the commit log cannot be read on from a position, though it goes on.
type DamageError struct {
	Path     string
	Offset   int64 // within the file
	Position message.Position
	Problem  string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s, and yet there were later messages; import a replica's or a backup's store, "+
		"or give up all from there on with --until %d", e.Path, e.Offset, e.Problem, e.Position)
}

// Read reads the checked run that begins at a position. It returns [io.EOF] at the end of the log,
// which after a kill may be a record that was half written.
func (s *Store) Read(run *Run, position message.Position) error {
	return s.read(run, position, runBytes)
}

func (s *Store) read(run *Run, position message.Position, size int) error {
	run.Position = position
	i := fileAt(s.segments, int64(position))
	if i < 0 {
		if last := len(s.segments) - 1; last >= 0 && position < s.queued {
			return &DamageError{s.segments[last].path, s.segments[last].size, position, "the next file is missing or empty"}
		}
		return io.EOF
	}
	f := s.segments[i]
	offset := int64(position) - f.base
	for {
		if cap(run.Data) < size || cap(run.Data) > 4*size {
			run.Data = make([]byte, size)
		}
		data, err := s.log.read(f, run.Data[:size], offset)
		if err != nil {
			return err
		}
		need, problem := run.split(data, f.size-offset-int64(len(data)))
		switch {
		case need > 0:
			size = need
		case problem == "":
			return nil
		case i+1 < len(s.segments) || position < s.queued || s.Clean && s.queued == 0 && !isZero(data):
			return &DamageError{f.path, offset, position, problem}
		default:
			s.Torn = !isZero(data[:min(len(data), leadSize)])
			return io.EOF
		}
	}
}

func isZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }

// RecordAt reads the record that an entry points to. It reports false if that has expired.
func (s *Store) RecordAt(e Entry) (r Record, ok bool, err error) {
	if e.Size == 0 || e.Position < s.Start() {
		return r, false, nil
	}
	var run Run
	if err = s.read(&run, e.Position, min(max(int(e.Size), leadSize), runBytes)); len(run.Records) == 0 {
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return r, false, err
	}
	return run.Records[0], true, nil
}
