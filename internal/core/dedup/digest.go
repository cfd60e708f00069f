package dedup

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// digestedFlags say how to read the body, and tell a commit from a send.
const digestedFlags = message.FlagCompressed | message.MaskCodec | message.MaskTransaction

// digester says when two messages are the same. A unique key alone does not: Java keeps it on a
// message object that is sent again with another body, and on one that a consumer passes on.
// The digest is part of the stored format.
type digester struct {
	hash       hash.Hash
	properties []property
	head       []byte
}

type property struct{ name, value []byte }

// digest covers the properties in the order of their names, since Go's client shuffles them at
// each attempt. It leaves out the queue and the born time and host, which a retry changes.
func (d *digester) digest(topic control.TopicID, m *message.Message) [sha256.Size]byte {
	for name, value := range m.Properties.All() {
		if !isTraceContext(name) {
			d.properties = append(d.properties, property{name, value})
		}
	}
	slices.SortStableFunc(d.properties, func(a, b property) int { return bytes.Compare(a.name, b.name) })
	d.head = binary.BigEndian.AppendUint64(d.head[:0], uint64(topic))
	for _, n := range [...]uint32{uint32(m.Flag), uint32(m.SysFlag & digestedFlags), uint32(m.ReconsumeCount), uint32(len(m.Body))} {
		d.head = binary.BigEndian.AppendUint32(d.head, n)
	}
	for _, p := range d.properties {
		d.head = message.AppendProperty(d.head, p.name, p.value)
	}
	d.properties = slices.Delete(d.properties, 0, len(d.properties))
	if d.hash == nil {
		d.hash = sha256.New()
	}
	d.hash.Reset()
	d.hash.Write(d.head)
	d.hash.Write(m.Body)
	return [sha256.Size]byte(d.hash.Sum(d.head[:0]))
}

// isTraceContext knows the properties that tracing agents write anew for each attempt.
func isTraceContext(name []byte) bool {
	switch string(name) {
	case message.PropertyTraceContext, "traceparent", "tracestate", "sw8", "sw8-correlation", "sw8-x", "uber-trace-id", "b3":
		return true
	}
	return bytes.HasPrefix(name, []byte("X-B3-"))
}
