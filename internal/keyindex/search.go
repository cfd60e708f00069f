package keyindex

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// longWalk is how many entries a search steps over on the way to its cursor before it bisects.
const longWalk = 256

// Search visits the candidates, newest first and each once, until visit returns false. Times
// are compared by the second, so candidates may lie just outside the window.
func (x *Index) Search(q Query, visit func(Candidate) bool) error {
	w := walk{index: x, query: q, hash: q.Hash(), visit: visit, before: q.Before()}
	x.mu.RLock()
	sealed, open := x.mu.sealed, x.mu.open
	var info fileInfo
	var head uint32
	if open != nil {
		info, head = open.fileInfo, open.slots[w.hash%open.Slots]
	}
	x.mu.RUnlock()

	if open != nil {
		if err := w.searchFile(&chain{info: info, open: open, head: head}); err != nil {
			return err
		}
	}
	for _, info := range slices.Backward(sealed) {
		if err := w.searchFile(&chain{info: info}); err != nil {
			return err
		}
	}
	return nil
}

type walk struct {
	index  *Index
	query  Query
	hash   uint32
	visit  func(Candidate) bool
	before message.Position // only older messages are still to be visited
	done   bool
}

func (w *walk) searchFile(c *chain) error {
	q, info := &w.query, &c.info
	if w.done || info.FirstPosition >= w.before || info.LastPosition < q.Start ||
		info.FirstMillis > q.UntilMillis || info.LastMillis < q.SinceMillis {
		return nil
	}
	c.index = w.index
	defer c.close()
	if ok, err := c.mayHave(w.hash); !ok {
		return err
	}
	n, err := c.first(w.hash, q.After)
	for skipped := 0; n != 0 && err == nil && !w.done; {
		var e entry
		if e, err = c.entry(n); err != nil {
			break
		}
		switch second := info.FirstMillis + 1000*int64(e.seconds); {
		case second+999 < q.SinceMillis || e.position < q.Start:
			w.done = true
		case e.hash == w.hash && e.position < w.before && second <= q.UntilMillis:
			w.before = e.position
			w.done = !w.visit(Candidate{e.position, n})
		}
		if n = e.previous; e.position > w.before {
			if skipped++; skipped == longWalk {
				n, err = c.skipTo(w.hash, w.before, n)
			}
		}
	}
	return err
}

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// chain reads one file's entries, a checked block at a time.
type chain struct {
	index  *Index
	info   fileInfo
	open   *openFile // set if the file was open when the search began
	head   uint32    // then, the newest entry of the slot
	handle *disk.Handle
	buffer *[blockSize]byte
	block  []byte // the entries in buffer, if any
	number uint32 // of block
}

// first returns the entry at which the search of this file begins.
func (c *chain) first(hash uint32, after Candidate) (uint32, error) {
	if n := after.Entry; n != 0 && n < c.info.Entries && after.Position <= c.info.LastPosition {
		if e, err := c.entry(n); err != nil || e.hash == hash && e.position == after.Position {
			return e.previous, err
		}
	}
	if c.open != nil {
		return c.head, nil
	}
	slot := hash % c.info.Slots
	block := slot / blockSlots
	slots := c.scratch()[:min(blockSlots, c.info.Slots-block*blockSlots)*slotSize]
	if err := c.readSealed(slots, headerSize+int64(block)*blockSlots*slotSize, c.info.slotChecksumOffset(block)); err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint32(slots[slot%blockSlots*slotSize:]), nil
}

// skipTo returns the entry that follows a message's in the chain of a hash, or next if the message
// is not in that chain. Entries lie in the order of their positions.
func (c *chain) skipTo(hash uint32, position message.Position, next uint32) (uint32, error) {
	low, high := uint32(1), next
	for low < high {
		middle := low + (high-low)/2
		e, err := c.entry(middle)
		if err != nil {
			return 0, err
		}
		if e.position < position {
			low = middle + 1
		} else {
			high = middle
		}
	}
	for n := low; n <= next; n++ {
		e, err := c.entry(n)
		if err != nil || e.position != position {
			return next, err
		}
		if e.hash == hash {
			return e.previous, nil
		}
	}
	return next, nil
}

func (c *chain) entry(n uint32) (entry, error) {
	if n >= c.info.Entries {
		return entry{}, c.broken(n)
	}
	if number := n / blockEntries; c.block == nil || number != c.number {
		if err := c.loadBlock(number); err != nil {
			return entry{}, err
		}
	}
	e := parseEntry(c.block[n%blockEntries*entrySize:])
	if e.previous >= n {
		return entry{}, c.broken(n)
	}
	return e, nil
}

// broken is for a link that leads nowhere, or that could lead in a circle.
func (c *chain) broken(n uint32) error {
	return &disk.DamageError{Path: c.info.path, Offset: c.info.entryOffset(n), Problem: "a chain is broken"}
}

func (c *chain) loadBlock(number uint32) error {
	size := min(blockEntries, c.info.Entries-number*blockEntries) * entrySize
	offset := c.info.entryOffset(number * blockEntries)
	c.block, c.number = c.scratch(), number
	if c.open == nil {
		c.block = c.block[:size]
		return c.readSealed(c.block, offset, c.info.entryChecksumOffset(number))
	}
	c.index.mu.RLock()
	written, sum := c.open.blocksWritten(), uint32(0)
	if number < written {
		sum = binary.BigEndian.Uint32(c.open.checksums[number*4:])
	} else {
		copy(c.block, c.open.recent[(number-written)*blockSize:])
	}
	c.index.mu.RUnlock()
	if number < written {
		return c.readChecked(c.block, offset, sum)
	}
	return nil
}

// scratch returns the buffer, and forgets the entries in it.
func (c *chain) scratch() []byte {
	if c.block = nil; c.buffer == nil {
		c.buffer = blocks.Get().(*[blockSize]byte)
	}
	return c.buffer[:]
}

func (c *chain) readSealed(p []byte, offset, checksumOffset int64) error {
	var sum [4]byte
	if err := c.read(sum[:], checksumOffset); err != nil {
		return err
	}
	return c.readChecked(p, offset, binary.BigEndian.Uint32(sum[:]))
}

func (c *chain) readChecked(p []byte, offset int64, sum uint32) error {
	if err := c.read(p, offset); err != nil {
		return err
	}
	return c.check(p, offset, sum)
}

func (c *chain) check(p []byte, offset int64, sum uint32) error {
	if disk.Checksum(p) != sum {
		return &disk.DamageError{Path: c.info.path, Offset: offset, Problem: "a block does not match its checksum"}
	}
	return nil
}

func (c *chain) read(p []byte, offset int64) (err error) {
	if c.handle == nil {
		if c.handle, err = c.index.files.Acquire(c.info.path); err != nil {
			return err
		}
	}
	return c.handle.Read(p, offset)
}

func (c *chain) close() {
	if c.buffer != nil {
		blocks.Put(c.buffer)
	}
	if c.handle != nil {
		c.handle.Release()
	}
}
