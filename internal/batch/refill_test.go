package batch

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

// memory is a log that begins at position 0.
type memory []byte

func (m memory) At(position message.Position, size int) []byte {
	data := make([]byte, size)
	copy(data, m[min(int(position), len(m)):])
	return data
}

func (m memory) Find(from, limit message.Position, magic, other uint32) message.Position {
	for ; from < limit; from++ {
		if word := binary.BigEndian.Uint32(m.At(from+4, 4)); word == magic || word == other {
			break
		}
	}
	return min(from, limit)
}

func (m memory) End() message.Position { return message.Position(len(m)) }
func (memory) Imported() bool          { return false }

// framed returns a frame with a message for each body.
func framed(bodies ...[]byte) (stored memory, b *commitlog.Break, positions []message.Position) {
	var builder Builder
	builder.Reset(0, 1_700_000_000_000)
	for i, body := range bodies {
		at := message.Placement{QueueOffset: message.QueueOffset(i)}
		builder.AddMessage(&message.Message{Topic: "orders", Body: body}, &at)
		positions = append(positions, at.Position)
	}
	from := commitlog.Mark{Index: 1, Term: 1}
	header, to := commitlog.Header(from, commitlog.Entry{Index: 2, Term: 1, Data: builder.Bytes()})
	return append(header, builder.Bytes()...), &commitlog.Break{From: from, To: to}, positions
}

func TestRefilledLayout(t *testing.T) {
	stored, b, positions := framed([]byte("lost"), []byte("kept"))
	stored[positions[0]+88] ^= 1
	r := Refill{Source: stored, Break: b, Whole: Sift(stored, b), SinceMillis: 1}
	if err := r.Fit(); err != nil {
		t.Fatal(err)
	}
	var got []byte
	_ = r.Write(func(header, data []byte) error {
		got = slices.Concat(got, header, data)
		return nil
	})
	if !bytes.Equal(got[:commitlog.HeaderSize], stored[:commitlog.HeaderSize]) || !bytes.Equal(got[positions[1]:], stored[positions[1]:]) {
		t.Error("the header or the whole record has changed")
	}
	disktest.Golden(t, "refilled", got)
}

func TestSiftTakesNoRecordFromABody(t *testing.T) {
	var inner Builder
	inner.Reset(0, 0)
	inner.AddControl(&control.Accounts{Put: []control.Account{{Name: "from a body", Admin: true}}})
	whole, b, positions := framed(inner.Bytes(), []byte("kept"))
	for at := positions[0]; at < positions[1]; at++ {
		stored := slices.Clone(whole)
		stored[at] ^= 0x40
		if got := Sift(stored, b); len(got) != 1 || got[0].From != positions[1] {
			t.Fatalf("a flip of byte %d leaves %v", at, got)
		}
	}
}
