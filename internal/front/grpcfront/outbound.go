package grpcfront

import (
	"bytes"
	"crypto/md5"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

// nodeLimit is the largest response that the Node.js client takes, less room for its envelope.
const nodeLimit = 4<<20 - 16

func timestamp(millis int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMilli(millis)) }

// describe returns a record as a message of a topic. It borrows the body, which is uncompressed.
func describe(r message.Record, body []byte, topic *rpc.Resource) *rpc.Message {
	sys := &rpc.SystemProperties{
		MessageType: rpc.MessageType_NORMAL, QueueId: r.QueueID(), QueueOffset: new(int64(max(r.QueueOffset(), 0))),
		BornTimestamp: timestamp(r.BornMillis()), StoreTimestamp: timestamp(r.StoreMillis()), StoreHost: r.StoreHost().String(),
	}
	if !sys.BornTimestamp.IsValid() { // It is whatever the producer said, and Java throws on it.
		sys.BornTimestamp = sys.StoreTimestamp
	}
	m := &rpc.Message{Topic: topic, SystemProperties: sys}
	half := false
	for name, value := range r.Properties().All() {
		switch string(name) {
		case message.PropertyUniqueKey:
			sys.MessageId = text(value)
		case message.PropertyTags:
			sys.Tag = new(text(value))
		case message.PropertyKeys:
			sys.Keys = sys.Keys[:0]
			for key := range bytes.FieldsFuncSeq(value, func(r rune) bool { return r == ' ' }) {
				sys.Keys = append(sys.Keys, text(key))
			}
		case message.PropertyMessageGroup:
			sys.MessageGroup = new(text(value))
		case message.PropertyBornHost:
			sys.BornHost = text(value)
		case message.PropertyTraceContext:
			sys.TraceContext = new(text(value))
		case message.PropertyDeliverAt, message.PropertyReleasedFor:
			if millis, err := strconv.ParseInt(string(value), 10, 64); err == nil && timestamp(millis).IsValid() {
				sys.DeliveryTimestamp = timestamp(millis)
			}
		case message.PropertyHalf:
			half = bytes.EqualFold(value, []byte("true"))
		case message.PropertyImmunity:
		default:
			if !message.IsReserved(string(name)) {
				if m.UserProperties == nil {
					m.UserProperties = make(map[string]string)
				}
				m.UserProperties[text(name)] = text(value)
			}
		}
	}
	switch {
	case half:
		sys.MessageType = rpc.MessageType_TRANSACTION
	case sys.DeliveryTimestamp != nil:
		sys.MessageType = rpc.MessageType_DELAY
	case sys.MessageGroup != nil:
		sys.MessageType = rpc.MessageType_FIFO
	}
	if sys.MessageId == "" {
		sys.MessageId = r.OffsetID().String()
	}
	if sys.BornHost == "" {
		sys.BornHost = r.BornHost().Addr().String()
	}
	if _, dead := r.GroupOf(); dead {
		sys.DeadLetterQueue = &rpc.DeadLetterQueue{Topic: text(r.FirstTopic()), MessageId: sys.MessageId}
	}
	setBody(m, body, rpc.Encoding_IDENTITY)
	return m
}

// setBody adds the one digest that every client spells alike.
func setBody(m *rpc.Message, body []byte, encoding rpc.Encoding) {
	const digits = "0123456789ABCDEF"
	var hex [2 * md5.Size]byte
	for i, b := range md5.Sum(body) {
		hex[2*i], hex[2*i+1] = digits[b>>4], digits[b&15]
	}
	m.Body, m.SystemProperties.BodyEncoding = body, encoding
	m.SystemProperties.BodyDigest = &rpc.Digest{Type: rpc.DigestType_MD5, Checksum: string(hex[:])}
}

// fitForNode compresses a message that the Node.js client would refuse, and reports whether it fits.
func fitForNode(m *rpc.Message) bool {
	if proto.Size(m) <= nodeLimit {
		return true
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(m.Body) // A buffer takes everything.
	_ = w.Close()
	setBody(m, packed.Bytes(), rpc.Encoding_GZIP)
	return proto.Size(m) <= nodeLimit
}
