// Package batch is the format of a Raft entry's data: a header, then records that are applied
// together or not at all. Big-endian:
//
//	position of the frame u64 | record count u32 | feature level u32 | time i64 | records
//
// A record is a message in RocketMQ's CommitLog form, or a control record:
//
//	size u32 | magic u32 | type u16 | version u16 | payload
//
// Either is followed by the CRC32C of all its bytes, so it can be checked without its frame.
//
// An entry that changes a replica group's members is Raft's ConfChange, whose context is a batch.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// ChecksumSize is the length of the checksum after each record.
const ChecksumSize = 4

// FeatureLevel is the highest that this release can apply. It rises when a release can write
// records that an older one cannot apply.
const FeatureLevel = 1

const (
	headerSize        = 24
	controlMagic      = 0x43544C43 // "CTLC"
	controlHeaderSize = 12
)

// Builder writes a batch. It stamps records with their final positions, so the batch is valid
// only in the frame that it was begun for.
type Builder struct {
	// Level is the feature level that the group has agreed on. Zero stands for the first.
	Level uint32

	data   []byte
	frame  message.Position
	millis int64
	count  uint32
}

// Reset begins a batch for the frame at a position, reusing the builder's memory.
func (b *Builder) Reset(frame message.Position, millis int64) {
	b.data = append(b.data[:0], make([]byte, headerSize)...)
	b.frame, b.millis, b.count = frame, millis, 0
}

// Millis returns the batch's time, which is the store time of its messages.
func (b *Builder) Millis() int64 { return b.millis }

// Count returns the number of records.
func (b *Builder) Count() int { return int(b.count) }

// Size returns the length of the batch so far.
func (b *Builder) Size() int { return len(b.data) }

// End returns the position that the next record would get.
func (b *Builder) End() message.Position {
	return b.frame + commitlog.HeaderSize + message.Position(len(b.data))
}

// AddMessage appends m, and completes at with its position and store time.
func (b *Builder) AddMessage(m *message.Message, at *message.Placement) {
	start := len(b.data)
	at.Position, at.StoreMillis = b.End(), b.millis
	b.data = message.AppendRecord(b.data, m, at)
	b.seal(start)
}

// AddControl appends a control record.
func (b *Builder) AddControl(r control.Record) {
	be, start := binary.BigEndian, len(b.data)
	b.data = be.AppendUint32(be.AppendUint32(b.data, 0), controlMagic)
	b.data = be.AppendUint16(be.AppendUint16(b.data, uint16(r.Type())), control.Version)
	b.data = control.Append(b.data, r)
	be.PutUint32(b.data[start:], uint32(len(b.data)-start))
	b.seal(start)
}

func (b *Builder) seal(start int) {
	b.data = binary.BigEndian.AppendUint32(b.data, disk.Checksum(b.data[start:]))
	b.count++
}

// Bytes returns the finished batch, which is valid until Reset.
func (b *Builder) Bytes() []byte {
	be := binary.BigEndian
	be.PutUint64(b.data, uint64(b.frame))
	be.PutUint32(b.data[8:], b.count)
	be.PutUint32(b.data[12:], min(max(b.Level, 1), FeatureLevel))
	be.PutUint64(b.data[16:], uint64(b.millis))
	return b.data
}

// Intact reports whether stored, a record and its checksum, is what was written.
func Intact(stored []byte) bool {
	end := len(stored) - ChecksumSize
	return end >= 0 && binary.BigEndian.Uint32(stored[end:]) == disk.Checksum(stored[:end])
}

// Batch is a batch that was read. It borrows its frame's data.
type Batch struct {
	// Millis is the leader's time when it sequenced the batch. It never falls along the log.
	Millis   int64
	count    uint32
	records  []byte
	start    message.Position // of records
	imported bool
}

var errMalformed = errors.New("a batch's lengths do not add up")

// Parse reads the batch in a frame that has data, and checks that it was built for that frame.
func Parse(frame *commitlog.Frame) (Batch, error) {
	be, data := binary.BigEndian, frame.Data
	if frame.Type == commitlog.TypeImported {
		return parseImported(frame)
	}
	if pb.EntryType(frame.Type) != pb.EntryNormal {
		var change pb.ConfChange
		if pb.EntryType(frame.Type) != pb.EntryConfChange || proto.Unmarshal(data, &change) != nil {
			return Batch{}, fmt.Errorf("an entry of type %d is no change of members that this Contrail knows", frame.Type)
		}
		data = change.GetContext()
	}
	if len(data) < headerSize {
		return Batch{}, errMalformed
	}
	if level := be.Uint32(data[12:]); level > FeatureLevel {
		return Batch{}, fmt.Errorf("a batch has feature level %d, which needs a newer Contrail", level)
	}
	built, actual := message.Position(be.Uint64(data)), frame.DataPosition()-commitlog.HeaderSize
	if built != actual {
		return Batch{}, fmt.Errorf("a batch built for position %d lies at %d", built, actual)
	}
	records := data[headerSize:]
	return Batch{int64(be.Uint64(data[16:])), be.Uint32(data[8:]), records, frame.End.Position - message.Position(len(records)), false}, nil
}

// Item is one record of a batch.
type Item struct {
	Position message.Position
	// Message is set unless IsControl.
	Message message.Record
	control []byte
}

// IsControl reports whether the item is a control record.
func (it *Item) IsControl() bool { return it.control != nil }

// Control decodes a control record.
func (it *Item) Control() (control.Record, error) {
	be := binary.BigEndian
	return control.Parse(control.Type(be.Uint16(it.control[8:])), be.Uint16(it.control[10:]), it.control[controlHeaderSize:])
}

// Items yields the records in order, and ends at an error. It leaves checksums to the frame.
func (b Batch) Items() iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if b.imported {
			b.importedItems(yield)
			return
		}
		at := 0
		for range b.count {
			item, size, err := parseItem(b.records[at:])
			item.Position = b.start + message.Position(at)
			if !yield(item, err) || err != nil {
				return
			}
			at += size + ChecksumSize
		}
		if at != len(b.records) {
			yield(Item{}, errMalformed)
		}
	}
}

func parseItem(b []byte) (item Item, size int, err error) {
	if len(b) < controlHeaderSize {
		return item, 0, errMalformed
	}
	claimed := int64(binary.BigEndian.Uint32(b))
	if claimed < controlHeaderSize || claimed+ChecksumSize > int64(len(b)) {
		return item, 0, errMalformed
	}
	if size = int(claimed); binary.BigEndian.Uint32(b[4:]) == controlMagic {
		item.control = b[:size]
	} else {
		item.Message, err = message.ParseRecord(b[:size])
	}
	return item, size, err
}
