package grpcfront

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"github.com/contrailmq/contrail/internal/inflate"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

// Limits on a message, as Apache's proxy has them.
const (
	maxUserProperties = 128
	// maxPropertyBytes counts the tag, the keys and the user's properties.
	maxPropertyBytes = 16 << 10
	maxGroupBytes    = 63
	maxIDBytes       = 256
	maxRecovery      = time.Hour
)

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// isLabel reports whether text can be a tag, a key or a message group.
func isLabel(s string) bool { return strings.TrimSpace(s) != "" && !hasControl(s) }

// typeOf goes by what a message asks for, and not by what it calls itself.
func typeOf(sys *rpc.SystemProperties) (rpc.MessageType, error) {
	switch said := sys.MessageType; {
	case said == rpc.MessageType_LITE || sys.GetLiteTopic() != "":
		return 0, errLite
	case said == rpc.MessageType_PRIORITY || sys.GetPriority() != 0:
		return 0, errPriority
	case said == rpc.MessageType_TRANSACTION:
		return said, nil
	case sys.DeliveryTimestamp != nil:
		return rpc.MessageType_DELAY, nil
	case sys.GetMessageGroup() != "":
		return rpc.MessageType_FIFO, nil
	}
	return rpc.MessageType_NORMAL, nil
}

// appendProperties appends all that a message says of itself, in the form of the other protocol.
func appendProperties(p message.Properties, m *rpc.Message) (message.Properties, error) {
	sys, start := m.SystemProperties, len(p)
	p, err := appendLabels(p, sys)
	if err != nil {
		return p, err
	}
	if len(m.UserProperties) > maxUserProperties {
		return p, refuse(rpc.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the message has %d properties, and the limit is %d; move data into the body", len(m.UserProperties), maxUserProperties)
	}
	size := len(sys.GetTag())
	for _, key := range sys.Keys {
		size += len(key)
	}
	for name, value := range m.UserProperties {
		switch {
		case message.IsReserved(name):
			return p, refuse(rpc.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property %.100q is RocketMQ's own or Contrail's; choose another name", name)
		case name == "" || hasControl(name) || hasControl(value):
			return p, refuse(rpc.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, "the property %.100q has no name, or has a control character; encode it, or move it into the body", name)
		}
		p, size = message.AppendProperty(p, name, value), size+len(name)+len(value)
	}
	if p, err = appendSystem(p, m); err == nil && (size > maxPropertyBytes || len(p)-start > maxPropertyBytes*3/2) {
		err = refuse(rpc.Code_MESSAGE_PROPERTIES_TOO_LARGE, "the tag, keys and properties have %d bytes, and the limit is %d; move data into the body", len(p)-start, maxPropertyBytes)
	}
	return p, err
}

func appendLabels(p message.Properties, sys *rpc.SystemProperties) (message.Properties, error) {
	if id := sys.MessageId; !isLabel(id) || len(id) > maxIDBytes {
		return p, refuse(rpc.Code_ILLEGAL_MESSAGE_ID, "the message id %.40q is not 1 to %d bytes of printable text", id, maxIDBytes)
	}
	p = message.AppendProperty(p, message.PropertyUniqueKey, sys.MessageId)
	if tag := sys.GetTag(); tag != "" {
		if !isLabel(tag) || strings.Contains(tag, "|") {
			return p, refuse(rpc.Code_ILLEGAL_MESSAGE_TAG, "the tag %.100q is blank, or has a control character or a |; use printable text", tag)
		}
		p = message.AppendProperty(p, message.PropertyTags, tag)
	}
	for _, key := range sys.Keys {
		if !isLabel(key) {
			return p, refuse(rpc.Code_ILLEGAL_MESSAGE_KEY, "the key %.100q is blank, or has a control character; use printable text", key)
		}
	}
	if len(sys.Keys) > 0 {
		p = message.AppendProperty(p, message.PropertyKeys, strings.Join(sys.Keys, " "))
	}
	return p, nil
}

func appendSystem(p message.Properties, m *rpc.Message) (message.Properties, error) {
	sys := m.SystemProperties
	if group := sys.GetMessageGroup(); group != "" {
		if !isLabel(group) || len(group) > maxGroupBytes {
			return p, refuse(rpc.Code_ILLEGAL_MESSAGE_GROUP, "the message group %.100q is not 1 to %d bytes of printable text", group, maxGroupBytes)
		}
		p = message.AppendProperty(p, message.PropertyMessageGroup, group)
	}
	if at := sys.DeliveryTimestamp; at != nil {
		if err := at.CheckValid(); err != nil {
			return p, refuse(rpc.Code_ILLEGAL_DELIVERY_TIME, "the delivery time, %d s after 1970, is not a date; check its unit", at.Seconds)
		}
		p = message.AppendProperty(p, message.PropertyDeliverAt, strconv.FormatInt(at.AsTime().UnixMilli(), 10))
	}
	if sys.MessageType == rpc.MessageType_TRANSACTION {
		// A gRPC producer has no group, and any producer of the topic can be asked.
		p = message.AppendProperty(message.AppendProperty(p, message.PropertyHalf, "true"), message.PropertyProducerGroup, m.Topic.GetName())
		if wait := sys.OrphanedTransactionRecoveryDuration; wait != nil {
			if d := wait.AsDuration(); d < 0 || d > maxRecovery {
				return p, refuse(rpc.Code_BAD_REQUEST, "the transaction's recovery duration is %v; give 0 to %v", d, maxRecovery)
			}
			p = message.AppendProperty(p, message.PropertyImmunity, strconv.FormatInt(wait.Seconds, 10))
		}
	}
	if hasControl(sys.BornHost) || hasControl(sys.GetTraceContext()) {
		return p, refuse(rpc.Code_BAD_REQUEST, "the born host or the trace context has a control character")
	}
	if sys.BornHost != "" {
		p = message.AppendProperty(p, message.PropertyBornHost, sys.BornHost)
	}
	if trace := sys.GetTraceContext(); trace != "" {
		p = message.AppendProperty(p, message.PropertyTraceContext, trace)
	}
	return p, nil
}

// plainBody expands a compressed body, since no consumer of the other protocol reads gzip.
func plainBody(m *rpc.Message, limit int) (body []byte, err error) {
	body = m.Body
	if m.SystemProperties.BodyEncoding == rpc.Encoding_GZIP && len(body) > 0 {
		body, err = inflate.Within(limit, func() (io.Reader, error) {
			if bytes.HasPrefix(m.Body, []byte{0x1F, 0x8B}) {
				return gzip.NewReader(bytes.NewReader(m.Body))
			}
			return zlib.NewReader(bytes.NewReader(m.Body))
		})
		if _, large := errors.AsType[inflate.TooLargeError](err); large {
			return nil, tooLarge(limit)
		} else if err != nil {
			return nil, refuse(rpc.Code_MESSAGE_CORRUPTED, "the body is marked GZIP, and cannot be expanded: %w", err)
		}
	}
	switch {
	case len(body) == 0:
		err = refuse(rpc.Code_MESSAGE_BODY_EMPTY, "the body is empty; send at least one byte")
	case len(body) > limit:
		err = tooLarge(limit)
	}
	return body, err
}

func tooLarge(limit int) error {
	return refuse(rpc.Code_MESSAGE_BODY_TOO_LARGE, "the body has more than the %d bytes of maxMessageSize; send less, or raise that setting", limit)
}

// plainBody is [plainBody] with room for what it makes.
func (in *intake) plainBody(m *rpc.Message, limit int) ([]byte, error) {
	if m.SystemProperties.BodyEncoding != rpc.Encoding_GZIP {
		return plainBody(m, limit)
	}
	if err := in.grow(limit); err != nil {
		return nil, refuse(rpc.Code_TOO_MANY_REQUESTS, "the body was not expanded: %w", err)
	}
	body, err := plainBody(m, limit)
	return body, cmp.Or(err, in.grow(len(body)-limit))
}
