package keyindex

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// FuzzChains gives a sealed file any slots and entries under the right checksums, which keep
// FuzzLoad from them. A search must end, and go only backwards.
func FuzzChains(f *testing.F) {
	d := sample(f)
	x := open(f, d.Kill(), 4, 7)
	info, sealed := x.mu.sealed[0], d.Content(f, firstFile)
	must(f, x.Close())
	entries, table := info.entryOffset(0), info.slotChecksumOffset(0)
	f.Add(sealed[headerSize:table], uint32(0), int64(0))
	f.Add(sealed[headerSize:table], uint32(5), int64(200))
	f.Fuzz(func(t *testing.T, content []byte, afterEntry uint32, afterPosition int64) {
		d, file := d.Kill(), bytes.Clone(sealed)
		copy(file[headerSize:table], content)
		binary.BigEndian.PutUint32(file[table:], disk.Checksum(file[headerSize:entries]))
		binary.BigEndian.PutUint32(file[info.entryChecksumOffset(0):], disk.Checksum(file[entries:table]))
		d.Put(t, firstFile, file)
		x := open(t, d, 4, 7)
		defer func() { must(t, x.Close()) }()
		q := byKey("all")
		q.After = Candidate{message.Position(afterPosition), afterEntry}
		found, err := search(x, q, 100)
		for i := 1; i < len(found); i++ {
			if found[i].Position >= found[i-1].Position {
				t.Errorf("found %v", found)
			}
		}
		for _, err := range []error{err, x.Prints(func(message.Position, uint64) bool { return true })} {
			if err != nil && (!errors.Is(err, disk.ErrDamaged) || bytes.Equal(file, sealed)) {
				t.Error(err)
			}
		}
	})
}
