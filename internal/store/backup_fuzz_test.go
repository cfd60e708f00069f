package store_test

import (
	"encoding/binary"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

const backupLine = "contrail backup 1\n"

// sealBackup returns a backup of any pieces, with the right checksums.
func sealBackup(pieces ...[]byte) []byte {
	be, out, sum := binary.BigEndian, []byte(backupLine), uint32(0)
	for _, piece := range pieces {
		size := uint32(len(piece))
		sum = disk.Checksum(be.AppendUint32(be.AppendUint32(be.AppendUint32(nil, sum), size), disk.Checksum(piece)))
		out = append(be.AppendUint32(be.AppendUint32(out, size), sum), piece...)
	}
	return out
}

// FuzzBackupPieces reaches what the checksums keep from FuzzRestore: the head, entries, rows and
// tail, and then the replay of those entries. Either step may refuse, but none may leave files open.
func FuzzBackupPieces(f *testing.F) {
	d := disktest.New()
	b := start(f, d, syncFlush)
	b.send(2)
	must(f, b.stop())
	var pieces [][]byte
	for rest := backUp(f, d)[len(backupLine):]; len(rest) > 0; {
		end := 8 + binary.BigEndian.Uint32(rest)
		pieces, rest = append(pieces, rest[8:end]), rest[end:]
	}
	must(f, restore(f, disktest.New(), sealBackup(pieces[:4]...)))
	f.Add(pieces[0], pieces[1], pieces[2], pieces[3])
	f.Add(pieces[0], pieces[1], []byte("r\x00\x00"), pieces[3])
	f.Fuzz(func(t *testing.T, head, frames, rows, tail []byte) {
		d := disktest.New()
		if err := restore(t, d, sealBackup(head, frames, rows, tail)); err != nil {
			if !store.IsNew(config(d)) {
				t.Errorf("a store is left after: %v", err)
			}
		} else if b, err := tryStart(t, config(d), asyncFlush); err == nil {
			_ = b.stop() // It may have met an entry that it cannot apply.
		}
		if d.OpenFiles() != 0 {
			t.Errorf("%d files are left open", d.OpenFiles())
		}
	})
}
