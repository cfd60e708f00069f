package keyindex

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// An index is compared with the log by fingerprints: a number for each entry, which both can give.
// They are good for one run of one process.
var seed = maphash.MakeSeed()

// Freeze returns the hash index's directory as it is now, for [Open].
func Freeze(fs disk.FS, dir string) (*disk.Frozen, error) {
	return disk.Freeze(fs, dir, func(name string) bool { return len(name) == 20 })
}

func hashPrint(hash uint32, position message.Position) uint64 {
	return maphash.Comparable(seed, [2]uint64{uint64(hash), uint64(position)})
}

// HashPrint returns the sum of the fingerprints that a message has in an [Index].
func HashPrint(r *message.Record, labels *message.Labels) (sum uint64) {
	var room [8]uint32
	for _, hash := range AppendHashes(room[:0], r, labels) {
		sum += hashPrint(hash, r.Position())
	}
	return sum
}

// Prints checks every checksum of a frozen index, and visits its entries until visit returns false.
func (x *Index) Prints(visit func(message.Position, uint64) bool) error {
	var chains []chain
	for _, info := range x.mu.sealed {
		chains = append(chains, chain{index: x, info: info})
	}
	if f := x.mu.open; f != nil {
		chains = append(chains, chain{index: x, info: f.fileInfo, open: f})
	}
	for i := range chains {
		if more, err := chains[i].prints(visit); !more {
			return err
		}
	}
	return nil
}

func (c *chain) prints(visit func(message.Position, uint64) bool) (more bool, err error) {
	defer c.close()
	for n := uint32(1); n < c.info.Entries; n++ {
		e, err := c.entry(n)
		if err != nil || !visit(e.position, hashPrint(e.hash, e.position)) {
			return false, err
		}
	}
	for slot := uint32(0); c.open == nil && slot < c.info.Slots && err == nil; slot += blockSlots {
		_, err = c.first(slot, Candidate{})
	}
	// Many blocks of the filter at a time, since they are small.
	for at, end := c.info.filterOffset(0), c.info.sealedSize(); c.open == nil && at < end && err == nil; {
		blocks := c.scratch()[:min(end-at, blockSize)]
		for err = c.read(blocks, at); len(blocks) > 0 && err == nil; blocks, at = blocks[filterBlockSize:], at+filterBlockSize {
			err = c.check(blocks[:filterBytes], at, binary.BigEndian.Uint32(blocks[filterBytes:]))
		}
	}
	return err == nil, err
}

// OrderedPrint returns the sum of the fingerprints that a message has in an [Ordered].
func OrderedPrint(r *message.Record, labels *message.Labels) (sum uint64) {
	var prints []uint64
	span := appendSpan(make([]byte, 0, 128), spanOf(r.Position()))
	add := func(text []byte) { prints = append(prints, maphash.Bytes(seed, appendPosition(text, r.Position()))) }
	if len(labels.UniqueKey) > 0 {
		add(appendKey(span, labels.UniqueKey))
	}
	for key := range labels.Keys() {
		add(appendKey(span, key))
	}
	if len(labels.Tag) > 0 {
		add(appendTag(span, r.Topic(), labels.Tag))
		if former := formerTopic(r); former != nil {
			add(appendTag(span, former, labels.Tag))
		}
	}
	slices.Sort(prints)
	for _, p := range slices.Compact(prints) { // A key that a message has twice is one row.
		sum += p
	}
	return sum
}

// Prints reads every row, and visits the entries until visit returns false.
func (x *Ordered) Prints(visit func(message.Position, uint64) bool) error {
	var bad error
	err := x.db.Scan([]byte{entryPrefix}, nil, func(key, _ []byte) bool {
		if len(key) < positionSize {
			bad = x.db.Damage(errors.New("a row is no entry of the index"))
			return false
		}
		return visit(message.Position(^binary.BigEndian.Uint64(key[len(key)-8:])), maphash.Bytes(seed, key))
	})
	return errors.Join(err, bad)
}
