package batch_test

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

const framePosition = 1000

var trim = &control.Trim{Before: 512}

// sample returns a batch of a message and a control record, and the message's place.
func sample() ([]byte, message.Placement) {
	var b batch.Builder
	b.Reset(0, 1)
	b.AddControl(trim) // Reset must forget this.
	b.Reset(framePosition, 1_700_000_000_000)
	at := message.Placement{QueueOffset: 5, StoreHost: netip.MustParseAddrPort("127.0.0.1:10911")}
	b.AddMessage(&message.Message{Topic: "orders", QueueID: 1, BornHost: netip.MustParseAddrPort("127.0.0.1:4000"), Body: []byte("hello")}, &at)
	b.AddControl(trim)
	return b.Bytes(), at
}

func parse(data []byte, at message.Position) (items []batch.Item, err error) {
	frame := commitlog.NewFrame(commitlog.Mark{Position: at}, commitlog.Entry{Index: 1, Data: data})
	b, err := batch.Parse(&frame)
	if err != nil {
		return nil, err
	}
	for item, err := range b.Items() {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func TestRoundTrip(t *testing.T) {
	data, at := sample()
	disktest.Golden(t, "batch", data)
	items, err := parse(data, framePosition)
	if err != nil || len(items) != 2 || items[0].IsControl() || !items[1].IsControl() {
		t.Fatalf("got %v, %v", items, err)
	}
	r := items[0].Message
	if items[0].Position != at.Position || r.Position() != at.Position || r.StoreMillis() != 1_700_000_000_000 {
		t.Errorf("the message placed at %+v lies at %d", at, items[0].Position)
	}
	if got, err := items[1].Control(); err != nil || !reflect.DeepEqual(got, trim) {
		t.Errorf("got %v, %v", got, err)
	}
	stored := data[at.Position-framePosition-commitlog.HeaderSize:][:len(r.Bytes())+batch.ChecksumSize]
	if !batch.Intact(stored) || batch.Intact(stored[:3]) {
		t.Error("Intact is wrong about a whole record, or about a stub")
	}
	for i := range stored {
		if stored[i] ^= 1; batch.Intact(stored) {
			t.Errorf("damage to byte %d goes unnoticed", i)
		}
		stored[i] ^= 1
	}
}

func TestRefusals(t *testing.T) {
	data, _ := sample()
	if _, err := parse(data, framePosition+1); err == nil || !strings.Contains(err.Error(), "built for position 1000") {
		t.Errorf("a misplaced batch: %v", err)
	}
	for size := range data {
		if _, err := parse(data[:size], framePosition); err == nil {
			t.Errorf("a batch cut to %d bytes passes", size)
		}
	}
	newer := bytes.Clone(data)
	binary.BigEndian.PutUint32(newer[12:], 1<<20)
	if _, err := parse(newer, framePosition); err == nil || !strings.Contains(err.Error(), "newer Contrail") {
		t.Errorf("a higher feature level: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	data, _ := sample()
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		items, _ := parse(data, framePosition)
		for _, item := range items {
			if item.IsControl() {
				_, _ = item.Control()
			} else if !bytes.HasPrefix(data[item.Position-framePosition-commitlog.HeaderSize:], item.Message.Bytes()) {
				t.Fatalf("the message said to be at %d is not there", item.Position)
			}
		}
	})
}
