package batch

import (
	"bytes"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

// importedData has a gap and a message for each size, from position 1000 on.
func importedData(gaps ...int) (data []byte, records [][]byte) {
	for i, gap := range gaps {
		data = append(data, bytes.Repeat([]byte{0xEE}, gap)...)
		FillGap(data[len(data)-gap:], 1_700_000_000_000)
		record := message.AppendRecord(nil, &message.Message{Topic: "orders", Body: []byte("paid")}, &message.Placement{
			Position: message.Position(1000 + len(data)), QueueOffset: message.QueueOffset(i), StoreMillis: 1_700_000_000_001 + int64(i),
		})
		data, records = append(data, record...), append(records, record)
		Seal(data[len(data)-len(record):])
	}
	return data, records
}

func importedFrame(data []byte) *commitlog.Frame {
	return new(commitlog.NewFrame(commitlog.Mark{Position: 1000}, commitlog.Entry{Type: commitlog.TypeImported, Data: data}))
}

func TestImportedLayout(t *testing.T) {
	data, _ := importedData(0, 12)
	disktest.Golden(t, "imported", data)
}

func TestImportedBatchYieldsItsMessagesAsTheyWere(t *testing.T) {
	for millis, gaps := range map[int64][]int{
		1_700_000_000_001: {0, 0, MinGap},
		1_700_000_000_000: {maxGap, maxGap + 1, 2*maxGap + MinGap},
	} {
		data, want := importedData(gaps...)
		stored := bytes.Clone(data)
		b, err := Parse(importedFrame(data))
		if err != nil || b.Millis != millis {
			t.Fatalf("the time is %d, %v", b.Millis, err)
		}
		var got [][]byte
		for item, err := range b.Items() {
			if err != nil || item.IsControl() || item.Position != item.Message.Position() {
				t.Fatalf("at %d: %v", item.Position, err)
			}
			got = append(got, item.Message.Bytes())
		}
		if !slices.EqualFunc(got, want, bytes.Equal) || !bytes.Equal(data, stored) {
			t.Errorf("with the gaps %v the messages differ, or the frame was changed", gaps)
		}
	}
}

func TestUnsealNoticesAnyChangedByte(t *testing.T) {
	data, records := importedData(0)
	for i := range data {
		changed := bytes.Clone(data)
		if changed[i] ^= 1; Unseal(changed) {
			t.Errorf("a change of byte %d passes", i)
		}
	}
	if !Unseal(data) || !bytes.Equal(data, records[0]) {
		t.Error("a whole record does not come back")
	}
}

func FuzzImported(f *testing.F) {
	data, _ := importedData(MinGap, 0)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		frame := importedFrame(data)
		b, err := Parse(frame)
		if err != nil {
			return
		}
		for item, err := range b.Items() {
			if err == nil && item.Position+message.Position(len(item.Message.Bytes())) > frame.End.Position {
				t.Fatalf("the message at %d ends beyond its frame", item.Position)
			}
		}
	})
}
