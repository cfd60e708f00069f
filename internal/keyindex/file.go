package keyindex

import (
	"encoding/binary"
	"fmt"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	headerSize = 40
	slotSize   = 4
	entrySize  = 20

	// Checksums cover blocks of these many slots or entries, and reads take a whole block.
	blockSlots   = 256
	blockEntries = 128
	blockSize    = blockEntries * entrySize
)

// entry is one link of a slot's chain, which runs from the newest entry to the oldest.
type entry struct {
	hash     uint32
	position message.Position
	seconds  uint32 // since the file's first message, rounded down
	previous uint32 // 0 ends the chain, so entry 0 is never used
}

func (e entry) appendTo(b []byte) []byte {
	be := binary.BigEndian
	b = be.AppendUint64(be.AppendUint32(b, e.hash), uint64(e.position))
	return be.AppendUint32(be.AppendUint32(b, e.seconds), e.previous)
}

func parseEntry(b []byte) entry {
	be := binary.BigEndian
	return entry{be.Uint32(b), message.Position(be.Uint64(b[4:])), be.Uint32(b[12:]), be.Uint32(b[16:])}
}

// fileInfo describes one index file in the manifest. A file keeps its own number of slots, so
// it stays readable when the setting changes.
type fileInfo struct {
	FirstPosition message.Position `json:"firstPosition"`
	LastPosition  message.Position `json:"lastPosition"`
	FirstMillis   int64            `json:"firstMillis"`
	LastMillis    int64            `json:"lastMillis"`
	Slots         uint32           `json:"slots"`
	// Entries is the number of the next entry.
	Entries uint32 `json:"entries"`
	Sealed  bool   `json:"sealed"`
	// Checksum covers the entries of a file that is not sealed; see openFile.checksum.
	Checksum uint32 `json:"checksum"`

	path string
	// filtered is set once a sealed file has its filter and is synced; the manifest lists it no sooner.
	filtered bool
}

func (f *fileInfo) name() string { return fmt.Sprintf("%020d", f.FirstPosition) }

func (f *fileInfo) entryOffset(n uint32) int64 {
	return headerSize + int64(f.Slots)*slotSize + int64(n)*entrySize
}

// A table of checksums follows a sealed file's entries: those of the slot blocks, then of the entry blocks.

func (f *fileInfo) slotChecksumOffset(block uint32) int64 {
	return f.entryOffset(f.Entries) + int64(block)*4
}

func (f *fileInfo) entryChecksumOffset(block uint32) int64 {
	return f.slotChecksumOffset((f.Slots+blockSlots-1)/blockSlots + block)
}

func (f *fileInfo) sealedSize() int64 { return f.filterOffset(f.filterBlocks()) }

// writeBehind is how many bytes of entries gather before they are written.
const writeBehind = 32 * blockSize

// openFile is the file that takes new entries. Its slots live in memory until it is sealed.
type openFile struct {
	fileInfo
	file      disk.File
	slots     []uint32
	checksums []byte // of the entry blocks that have left memory
	recent    []byte // the entries after those blocks
}

func (f *openFile) blocksWritten() uint32 { return uint32(len(f.checksums) / 4) }

func (f *openFile) add(hash uint32, position message.Position, millis int64) {
	slot := &f.slots[hash%f.Slots]
	f.recent = entry{hash, position, uint32((millis - f.FirstMillis) / 1000), *slot}.appendTo(f.recent)
	*slot = f.Entries
	f.Entries++
	f.LastPosition, f.LastMillis = position, millis
}

// write puts the recent entries into the file, and keeps only a last, partial block in memory.
func (f *openFile) write() error {
	if _, err := f.file.WriteAt(f.recent, f.entryOffset(f.blocksWritten()*blockEntries)); err != nil {
		return err
	}
	f.retireBlocks()
	return nil
}

func (f *openFile) retireBlocks() {
	rest := f.recent
	for ; len(rest) >= blockSize; rest = rest[blockSize:] {
		f.checksums = binary.BigEndian.AppendUint32(f.checksums, disk.Checksum(rest[:blockSize]))
	}
	f.recent = append(f.recent[:0], rest...)
}

// checksum covers every entry, once they are written.
func (f *openFile) checksum() uint32 { return disk.Checksum(f.checksums) ^ disk.Checksum(f.recent) }

// load rebuilds the slots from the entries that the manifest vouches for.
func (f *openFile) load(h *disk.Handle, path string) error {
	f.recent = make([]byte, 0, writeBehind)
	for n := uint32(0); n < f.Entries; {
		f.recent = f.recent[:min(f.Entries-n, writeBehind/entrySize)*entrySize]
		if err := h.Read(f.recent, f.entryOffset(n)); err != nil {
			return err
		}
		for at := 0; at < len(f.recent); at, n = at+entrySize, n+1 {
			f.slots[binary.BigEndian.Uint32(f.recent[at:])%f.Slots] = n
		}
		f.retireBlocks()
	}
	if f.checksum() != f.Checksum {
		return &disk.DamageError{Path: path, Offset: f.entryOffset(0), Problem: "the entries do not match their checksum"}
	}
	return nil
}

// seal writes the slots, the header and the checksums. It syncs nothing.
func (f *openFile) seal() error {
	if err := f.write(); err != nil {
		return err
	}
	be := binary.BigEndian
	var table, piece []byte
	used, offset := uint32(0), int64(headerSize)
	for rest := f.slots; len(rest) > 0; {
		start, count := len(piece), min(len(rest), blockSlots)
		for _, n := range rest[:count] {
			piece = be.AppendUint32(piece, n)
			used += min(n, 1)
		}
		table = be.AppendUint32(table, disk.Checksum(piece[start:]))
		if rest = rest[count:]; len(rest) == 0 || len(piece) >= writeBehind {
			if _, err := f.file.WriteAt(piece, offset); err != nil {
				return err
			}
			offset, piece = offset+int64(len(piece)), piece[:0]
		}
	}
	table = append(table, f.checksums...)
	if len(f.recent) > 0 {
		table = be.AppendUint32(table, disk.Checksum(f.recent))
	}
	if _, err := f.file.WriteAt(table, f.slotChecksumOffset(0)); err != nil {
		return err
	}
	header := be.AppendUint64(be.AppendUint64(nil, uint64(f.FirstMillis)), uint64(f.LastMillis))
	header = be.AppendUint64(be.AppendUint64(header, uint64(f.FirstPosition)), uint64(f.LastPosition))
	_, err := f.file.WriteAt(be.AppendUint32(be.AppendUint32(header, used), f.Entries), 0)
	return err
}
