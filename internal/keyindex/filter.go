package keyindex

import (
	"cmp"
	"encoding/binary"

	"github.com/contrailmq/contrail/internal/disk"
)

// A sealed file ends in a Bloom filter of its hashes, so that a search passes a file that lacks its
// key in one small read, and costs about the same however many files there are. All of a hash's
// bits lie in one block, which has its own checksum. About one absent hash in fifty gets through.
const (
	filterBlockSize = 64
	filterBytes     = filterBlockSize - 4 // of a block
	filterProbes    = 5
)

// filterBlocks gives each entry a byte.
func (f *fileInfo) filterBlocks() uint32 { return (f.Entries + filterBlockSize - 1) / filterBlockSize }

func (f *fileInfo) filterOffset(block uint32) int64 {
	return f.entryChecksumOffset((f.Entries+blockEntries-1)/blockEntries) + int64(block)*filterBlockSize
}

// filterBits returns a hash's block, and its bits in there. The hashes of similar keys are close
// together, so they are scrambled first.
func filterBits(hash, blocks uint32) (block uint32, bits [filterProbes]uint16) {
	const odd = 0x9E3779B97F4A7C15
	x := uint64(hash) * odd
	x = (x ^ x>>32) * odd
	block = uint32(x >> 32 * uint64(blocks) >> 32)
	x = (x ^ x>>32) * odd
	for i := range bits {
		bits[i], x = uint16(x>>52*(8*filterBytes)>>12), x<<12
	}
	return block, bits
}

// mayHave reports false only if the file has no entry of a hash.
func (c *chain) mayHave(hash uint32) (bool, error) {
	if !c.info.filtered {
		return true, nil
	}
	number, bits := filterBits(hash, c.info.filterBlocks())
	block, offset := c.scratch()[:filterBlockSize], c.info.filterOffset(number)
	if err := c.read(block, offset); err != nil {
		return false, err
	}
	if err := c.check(block[:filterBytes], offset, binary.BigEndian.Uint32(block[filterBytes:])); err != nil {
		return false, err
	}
	for _, bit := range bits {
		if block[bit/8]&(1<<(bit%8)) == 0 {
			return false, nil
		}
	}
	return true, nil
}

// writeFilter reads a sealed file's entries back, which keeps the filter out of the path of sends.
func (x *Index) writeFilter(info *fileInfo) error {
	c := chain{index: x, info: *info}
	defer c.close()
	blocks := info.filterBlocks()
	filter := make([]byte, int(blocks)*filterBlockSize)
	for n := uint32(1); n < info.Entries; n++ {
		e, err := c.entry(n)
		if err != nil {
			return err
		}
		number, bits := filterBits(e.hash, blocks)
		for _, bit := range bits {
			filter[int(number)*filterBlockSize+int(bit/8)] |= 1 << (bit % 8)
		}
	}
	for block := filter; len(block) > 0; block = block[filterBlockSize:] {
		binary.BigEndian.PutUint32(block[filterBytes:], disk.Checksum(block[:filterBytes]))
	}
	file, err := disk.OpenForWrite(x.cfg.FS, info.path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(filter, info.filterOffset(0))
	return cmp.Or(err, file.Sync(), file.Close())
}
