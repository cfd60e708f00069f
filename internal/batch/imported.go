package batch

import (
	"bytes"
	"encoding/binary"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// An imported entry has no byte to spare, since its messages keep the positions that another
// broker gave them. It has no header and no control records. A message has its checksum in the
// place of its magic, and what lies between two messages is gaps:
//
//	1 bit, set | size of the gap, 20 bits | time, 43 bits | zeros
//
// The batch's time is that of its first message or gap, and the later ones may be younger.

// MinGap is the least room that a gap needs.
const MinGap = 8

const (
	gapBit     = 1 << 63
	millisBits = 43
	maxGap     = 1<<20 - 1
	// MaxImportedMillis is the latest time that a gap can hold.
	MaxImportedMillis = 1<<millisBits - 1
)

// Seal turns a record into its imported form, in place.
func Seal(record []byte) { binary.BigEndian.PutUint32(record[4:], disk.Checksum(record)) }

// Unseal undoes [Seal], and reports whether the record is what was sealed.
func Unseal(record []byte) bool {
	if len(record) < 8 {
		return false
	}
	sum := binary.BigEndian.Uint32(record[4:])
	binary.BigEndian.PutUint32(record[4:], message.Magic)
	return sum == disk.Checksum(record)
}

// FillGap overwrites room, which is empty or has at least [MinGap] bytes, with gaps.
func FillGap(room []byte, millis int64) {
	clear(room)
	for len(room) > 0 {
		size := len(room)
		if size > maxGap {
			size = min(maxGap, size-MinGap)
		}
		binary.BigEndian.PutUint64(room, gapBit|uint64(size)<<millisBits|uint64(millis)&MaxImportedMillis)
		room = room[size:]
	}
}

// importedPart returns the size of the message or gap that data begins with, and a gap's time.
func importedPart(data []byte) (size int, gap bool, millis int64, err error) {
	if len(data) < MinGap {
		return 0, false, 0, errMalformed
	}
	word := binary.BigEndian.Uint64(data)
	if size, gap = int(word>>32), word&gapBit != 0; gap {
		size, millis = int(word>>millisBits&maxGap), int64(word&MaxImportedMillis)
	}
	if size < MinGap || size > len(data) {
		return 0, false, 0, errMalformed
	}
	return size, gap, millis, nil
}

// openImported parses a sealed record, which it changes. It leaves the checksum to the frame.
func openImported(record []byte) (message.Record, error) {
	binary.BigEndian.PutUint32(record[4:], message.Magic)
	return message.ParseRecord(record)
}

func parseImported(frame *commitlog.Frame) (Batch, error) {
	size, gap, millis, err := importedPart(frame.Data)
	if err == nil && !gap {
		var first message.Record
		if first, err = openImported(bytes.Clone(frame.Data[:size])); err == nil {
			millis = first.StoreMillis()
		}
	}
	return Batch{Millis: millis, records: frame.Data, start: frame.DataPosition(), imported: true}, err
}

// importedItems works on a copy, since the frame's data may yet be written or sent.
func (b Batch) importedItems(yield func(Item, error) bool) {
	data := bytes.Clone(b.records)
	for at := 0; at < len(data); {
		item := Item{Position: b.start + message.Position(at)}
		size, gap, _, err := importedPart(data[at:])
		if err == nil && !gap {
			item.Message, err = openImported(data[at : at+size])
		}
		if !gap && (!yield(item, err) || err != nil) {
			return
		}
		at += size
	}
}
