package commitlog

import (
	"encoding/binary"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// HeaderSize is how far an entry's data lies from the start of its frame.
const HeaderSize = 48

const (
	frameMagic   = 0x43544C46 // "CTLF"
	frameVersion = 1
)

// Index numbers the entries of the log, as Raft does.
type Index uint64

// Term is a Raft term.
type Term uint64

// Entry is a Raft entry.
type Entry struct {
	Index Index
	Term  Term
	Type  uint8
	Data  []byte
}

// Mark is a point between two frames, with all that is needed to check the one that follows.
type Mark struct {
	// Index, Term and HeaderCRC are those of the frame before the mark.
	Index     Index  `json:"index"`
	Term      Term   `json:"term"`
	HeaderCRC uint32 `json:"headerCrc"`
	// Position is where the next frame begins.
	Position message.Position `json:"position"`
}

// Frame is an entry with its place in the log.
type Frame struct {
	Entry
	// End is the mark that follows the frame.
	End Mark
}

// NewFrame returns the frame that an entry has when it follows prev.
func NewFrame(prev Mark, e Entry) Frame {
	var h header
	h.fill(prev, &e)
	return h.frame(e.Data)
}

// DataPosition returns where the entry's data begins.
func (f *Frame) DataPosition() message.Position {
	return f.End.Position - message.Position(len(f.Data))
}

// header is a frame's first 48 bytes, big-endian:
//
//	frame length u32 | magic u32 | version u8 | entry type u8 | flags u16 | header CRC u32 |
//	term u64 | index u64 | own position u64 | data CRC u32 | previous header's CRC u32
//
// The header CRC is taken with its own field zero. The length is what the frame takes of its segment.
type header [HeaderSize]byte

func (h *header) fill(prev Mark, e *Entry) {
	be := binary.BigEndian
	*h = header{8: frameVersion, 9: e.Type}
	be.PutUint32(h[0:], uint32(inlineHeader(e.Type)+int64(len(e.Data))))
	be.PutUint32(h[4:], frameMagic)
	be.PutUint64(h[16:], uint64(e.Term))
	be.PutUint64(h[24:], uint64(e.Index))
	be.PutUint64(h[32:], uint64(prev.Position))
	be.PutUint32(h[40:], disk.Checksum(e.Data))
	be.PutUint32(h[44:], prev.HeaderCRC)
	be.PutUint32(h[12:], disk.Checksum(h[:]))
}

func (h *header) length() int64   { return int64(binary.BigEndian.Uint32(h[0:])) }
func (h *header) dataCRC() uint32 { return binary.BigEndian.Uint32(h[40:]) }

func (h *header) end() Mark {
	be := binary.BigEndian
	return Mark{
		Index: Index(be.Uint64(h[24:])), Term: Term(be.Uint64(h[16:])), HeaderCRC: be.Uint32(h[12:]),
		Position: message.Position(be.Uint64(h[32:])) + message.Position(h.length()),
	}
}

func (h *header) frame(data []byte) Frame {
	end := h.end()
	return Frame{Entry{end.Index, end.Term, h[9], data}, end}
}

// problem says why h is not the header of the frame that follows prev, or returns "".
func (h *header) problem(prev Mark) string {
	be := binary.BigEndian
	zeroed := *h
	be.PutUint32(zeroed[12:], 0)
	switch end := h.end(); {
	case be.Uint32(h[4:]) != frameMagic:
		return "no frame begins here"
	case disk.Checksum(zeroed[:]) != end.HeaderCRC:
		return "a frame's header does not match its checksum"
	case h[8] != frameVersion || h.length() < max(inlineHeader(h[9]), 1):
		return "a frame has an unknown format"
	case end.Index != prev.Index+1 || be.Uint32(h[44:]) != prev.HeaderCRC ||
		end.Position != prev.Position+message.Position(h.length()):
		return "a frame does not follow the one before it"
	}
	return ""
}
