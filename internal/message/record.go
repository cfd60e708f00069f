// Package message is RocketMQ's message format: the CommitLog record, which is both what we
// store and what pulls and queries send, with its properties, ids, names and compression.
//
// A record is, big-endian, with a host being 4 or 16 address bytes and an i32 port:
//
//	size i32 | magic u32 | body CRC u32 | queue id i32 | flag i32 | queue offset i64 |
//	position i64 | sysFlag i32 | born time i64 | born host | store time i64 | store host |
//	reconsume count i32 | prepared position i64 | body length i32, body |
//	topic length u8, topic | properties length i16, properties
package message

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"net/netip"
	"slices"
)

// Position is a byte offset in a broker's commit log: RocketMQ's physical offset.
type Position int64

// QueueOffset counts the messages of one queue, from zero.
type QueueOffset int64

// NotQueued is the queue offset of a parked message, which consumers only ever get a copy of.
const NotQueued QueueOffset = -1

// Magic is the second word of every record.
const Magic = 0xDAA320A7

// Limits of the record format, as both official clients read it.
const (
	MaxTopicLength      = 127
	MaxPropertiesLength = 32767
	// minRecordSize has IPv4 hosts and no body, topic or properties.
	minRecordSize = 91
)

// SysFlag holds the bits that describe how a record is stored.
type SysFlag int32

// Bits and masks of a SysFlag.
const (
	FlagCompressed  SysFlag = 0x1
	MaskTransaction SysFlag = 0xC
	FlagPrepared    SysFlag = 0x4
	FlagCommitted   SysFlag = 0x8
	FlagRolledBack  SysFlag = 0xC
	FlagBornHostV6  SysFlag = 0x10
	FlagStoreHostV6 SysFlag = 0x20
	// MaskInnerBatch marks several messages stored as one record, which we never do.
	MaskInnerBatch SysFlag = 0xC0
	MaskCodec      SysFlag = 0x700
)

// Message is what a producer sends. Its slices are borrowed.
type Message struct {
	Topic          string
	QueueID        int32
	Flag           int32
	SysFlag        SysFlag
	BornMillis     int64
	BornHost       netip.AddrPort
	ReconsumeCount int32
	// Prepared is the position of the half message that this is the committed copy of, or 0.
	Prepared   Position
	Body       []byte
	Properties Properties
}

// Placement is what the broker adds when it stores a message.
type Placement struct {
	Position    Position
	QueueOffset QueueOffset
	StoreMillis int64
	StoreHost   netip.AddrPort
}

// AppendRecord appends m's record to dst. The caller has checked the format's limits.
func AppendRecord(dst []byte, m *Message, at *Placement) []byte {
	sysFlag := m.SysFlag &^ (FlagBornHostV6 | FlagStoreHostV6)
	size := minRecordSize + len(m.Body) + len(m.Topic) + len(m.Properties)
	if m.BornHost.Addr().Is6() {
		sysFlag |= FlagBornHostV6
		size += 12
	}
	if at.StoreHost.Addr().Is6() {
		sysFlag |= FlagStoreHostV6
		size += 12
	}
	be := binary.BigEndian
	b := be.AppendUint32(slices.Grow(dst, size), uint32(size))
	b = be.AppendUint32(b, Magic)
	b = be.AppendUint32(b, crc32.ChecksumIEEE(m.Body)&0x7FFFFFFF)
	b = be.AppendUint32(b, uint32(m.QueueID))
	b = be.AppendUint32(b, uint32(m.Flag))
	b = be.AppendUint64(b, uint64(at.QueueOffset))
	b = be.AppendUint64(b, uint64(at.Position))
	b = be.AppendUint32(b, uint32(sysFlag))
	b = appendHost(be.AppendUint64(b, uint64(m.BornMillis)), m.BornHost)
	b = appendHost(be.AppendUint64(b, uint64(at.StoreMillis)), at.StoreHost)
	b = be.AppendUint32(b, uint32(m.ReconsumeCount))
	b = be.AppendUint64(b, uint64(m.Prepared))
	b = append(be.AppendUint32(b, uint32(len(m.Body))), m.Body...)
	b = append(append(b, byte(len(m.Topic))), m.Topic...)
	return append(be.AppendUint16(b, uint16(len(m.Properties))), m.Properties...)
}

func appendHost(b []byte, host netip.AddrPort) []byte {
	ip := host.Addr().As16()
	if host.Addr().Is6() {
		b = append(b, ip[:]...)
	} else {
		b = append(b, ip[12:]...)
	}
	return binary.BigEndian.AppendUint32(b, uint32(host.Port()))
}

// Record is a checked view of one record's bytes, which it borrows.
type Record struct {
	data []byte
	// Where two of the parts that move begin. With a third, a Record would no longer be kept in
	// registers, and each accessor would copy it.
	body, topic int32
}

// ErrNotRecord says that some bytes do not have the shape of a record.
var ErrNotRecord = errors.New("not a message record")

// ParseRecord reads the record that b begins with. It checks every length, but no checksum.
func ParseRecord(b []byte) (Record, error) {
	if len(b) < minRecordSize || binary.BigEndian.Uint32(b[4:]) != Magic {
		return Record{}, ErrNotRecord
	}
	size := int64(int32(binary.BigEndian.Uint32(b)))
	sysFlag := SysFlag(binary.BigEndian.Uint32(b[36:]))
	body := 48 + hostSize(sysFlag&FlagBornHostV6) + 8 + hostSize(sysFlag&FlagStoreHostV6) + 16
	if size > int64(len(b)) || body > size {
		return Record{}, ErrNotRecord
	}
	topic := body + int64(binary.BigEndian.Uint32(b[body-4:])) + 1
	if topic > size {
		return Record{}, ErrNotRecord
	}
	properties := topic + int64(b[topic-1]) + 2
	if properties > size || properties+int64(binary.BigEndian.Uint16(b[properties-2:])) != size {
		return Record{}, ErrNotRecord
	}
	return Record{b[:size:size], int32(body), int32(topic)}, nil
}

func hostSize(v6 SysFlag) int64 {
	if v6 != 0 {
		return 20
	}
	return 8
}

// Records yields records that lie back to back, as in the body of a pull. It ends at an error.
func Records(b []byte) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for rest := b; len(rest) > 0; {
			r, err := ParseRecord(rest)
			if !yield(r, err) || err != nil {
				return
			}
			rest = rest[len(r.data):]
		}
	}
}

func (r Record) int32At(at int32) int32 { return int32(binary.BigEndian.Uint32(r.data[at:])) }
func (r Record) int64At(at int32) int64 { return int64(binary.BigEndian.Uint64(r.data[at:])) }

func (r Record) storeTime() int32  { return 48 + int32(hostSize(r.SysFlag()&FlagBornHostV6)) }
func (r Record) properties() int32 { return r.topic + int32(r.data[r.topic-1]) + 2 }

// Bytes returns the whole record.
func (r Record) Bytes() []byte { return r.data }

// BodyCRC returns the checksum that the record has of its body.
func (r Record) BodyCRC() uint32 { return uint32(r.int32At(8)) }

// QueueID returns the number of the message's queue within its topic.
func (r Record) QueueID() int32 { return r.int32At(12) }

// Flag returns the producer's own flag, which means nothing to a broker.
func (r Record) Flag() int32 { return r.int32At(16) }

// QueueOffset returns the message's place in its queue.
func (r Record) QueueOffset() QueueOffset { return QueueOffset(r.int64At(20)) }

// Position returns where the record says it lies in the log.
func (r Record) Position() Position { return Position(r.int64At(28)) }

// End returns the position after the record's last byte.
func (r Record) End() Position { return r.Position() + Position(len(r.data)) }

// SysFlag returns the storage bits.
func (r Record) SysFlag() SysFlag { return SysFlag(r.int32At(36)) }

// BornMillis returns the time of the send by the producer's clock.
func (r Record) BornMillis() int64 { return r.int64At(40) }

// BornHost returns the producer's socket address.
func (r Record) BornHost() netip.AddrPort { return parseHost(r.data[48:r.storeTime()]) }

// StoreMillis returns when the broker took the message. It never falls along one log.
func (r Record) StoreMillis() int64 { return r.int64At(r.storeTime()) }

// StoreHost returns the address that the broker advertised then.
func (r Record) StoreHost() netip.AddrPort { return parseHost(r.data[r.storeTime()+8 : r.body-16]) }

// ReconsumeCount returns how often delivery has failed before.
func (r Record) ReconsumeCount() int32 { return r.int32At(r.body - 16) }

// Body returns the body as stored; see [Record.PlainBody].
func (r Record) Body() []byte { return r.data[r.body : r.topic-1] }

// Topic returns the topic's name.
func (r Record) Topic() []byte { return r.data[r.topic : r.properties()-2] }

// Properties returns the message's properties.
func (r Record) Properties() Properties { return r.data[r.properties():] }

// IsParked reports whether the record is in no queue.
func (r Record) IsParked() bool { return r.QueueOffset() == NotQueued }

// Copy returns the message for storing again in a topic. It borrows the record's bytes.
func (r Record) Copy(topic string) Message {
	return Message{
		Topic: topic, QueueID: r.QueueID(), Flag: r.Flag(), SysFlag: r.SysFlag(), BornMillis: r.BornMillis(), BornHost: r.BornHost(),
		ReconsumeCount: r.ReconsumeCount(), Prepared: Position(r.int64At(r.body - 12)), Body: r.Body(), Properties: r.Properties(),
	}
}

// WithBody returns a new record that is r with another body.
func (r Record) WithBody(body []byte) Record {
	m := r.Copy(string(r.Topic()))
	m.Body = body
	changed, _ := ParseRecord(AppendRecord(nil, &m, &Placement{r.Position(), r.QueueOffset(), r.StoreMillis(), r.StoreHost()}))
	return changed
}

// OffsetID returns the id that names the record by its broker and position.
func (r Record) OffsetID() OffsetID { return OffsetID{r.StoreHost(), r.Position()} }

func parseHost(b []byte) netip.AddrPort {
	ip, _ := netip.AddrFromSlice(b[:len(b)-4])
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(b[len(b)-2:]))
}
