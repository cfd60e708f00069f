package message

import (
	"bytes"
	"iter"
	"slices"
)

// Names of the properties that mean something to a broker.
const (
	PropertyKeys      = "KEYS"
	PropertyTags      = "TAGS"
	PropertyUniqueKey = "UNIQ_KEY"
	PropertyWait      = "WAIT"
	PropertyCluster   = "CLUSTER"
	PropertyRegion    = "MSG_REGION"
	PropertyTraceOn   = "TRACE_ON"

	PropertyDelayLevel   = "DELAY"
	PropertyDelaySeconds = "TIMER_DELAY_SEC"
	PropertyDelayMillis  = "TIMER_DELAY_MS"
	PropertyDeliverAt    = "TIMER_DELIVER_MS"
	// PropertyReleasedFor is the due time of a timer that has been released.
	PropertyReleasedFor = "TIMER_OUT_MS"

	PropertyHalf          = "TRAN_MSG"
	PropertyProducerGroup = "PGROUP"
	PropertyImmunity      = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropertyTransactionID = "__transactionId__"

	// A retried message has the topic and the offset id under which it was first delivered.
	PropertyRetryTopic = "RETRY_TOPIC"
	PropertyOriginID   = "ORIGIN_MESSAGE_ID"

	// PropertyRedelivered marks a copy that an operator asked for, with the offset id of its source.
	// In a retry topic it is a redelivery, and in the message's own topic a republication.
	PropertyRedelivered = "CONTRAIL_REDELIVERED"

	// A copy in another topic has the offset id of its source, and the group whose backlog was moved.
	PropertyCopiedFrom = "CONTRAIL_COPIED_FROM"
	PropertyCopiedFor  = "CONTRAIL_COPIED_FOR"

	PropertyReplyTo = "REPLY_TO_CLIENT"
)

// DefaultRegion is the region that every broker reports.
const DefaultRegion = "DefaultRegion"

const (
	endOfName  = 0x01
	endOfValue = 0x02
)

// Properties is a message's properties in wire form: name, 0x01, value, 0x02, repeated, with
// the last 0x02 optional and no escaping. As in the clients, the last of a repeated name counts.
type Properties []byte

// Cut splits off the first property. A piece without a separator has an empty name.
func (p Properties) Cut() (name, value []byte, rest Properties) {
	pair := []byte(p)
	if end := bytes.IndexByte(p, endOfValue); end >= 0 {
		pair, rest = p[:end], p[end+1:]
	}
	if split := bytes.IndexByte(pair, endOfName); split >= 0 {
		name, value = pair[:split], pair[split+1:]
	}
	return name, value, rest
}

// All yields each property that has a name and a value.
func (p Properties) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := p; len(rest) > 0; {
			var name, value []byte
			if name, value, rest = rest.Cut(); len(name) > 0 && len(value) > 0 && !yield(name, value) {
				return
			}
		}
	}
}

// Get returns a property's value, which is empty if it is absent.
func (p Properties) Get(name string) (value []byte) {
	for n, v := range p.All() {
		if string(n) == name {
			value = v
		}
	}
	return value
}

// AppendProperty adds a property to p, which is empty or was itself built by AppendProperty.
// Neither name nor value may hold a byte 0x01 or 0x02.
func AppendProperty[N, V string | []byte](p Properties, name N, value V) Properties {
	return append(append(append(append(p, name...), endOfName), value...), endOfValue)
}

// AppendWithout appends all of p but some names to dst, which is as for [AppendProperty].
func (p Properties) AppendWithout(dst Properties, names ...string) Properties {
	for name, value := range p.All() {
		if !slices.Contains(names, string(name)) {
			dst = AppendProperty(dst, name, value)
		}
	}
	return dst
}

// Labels are the properties by which a message is found and filtered.
type Labels struct {
	UniqueKey []byte
	Tag       []byte
	keys      []byte
}

// Labels finds all three labels in one pass.
func (p Properties) Labels() (l Labels) {
	for name, value := range p.All() {
		switch string(name) {
		case PropertyUniqueKey:
			l.UniqueKey = value
		case PropertyTags:
			l.Tag = value
		case PropertyKeys:
			l.keys = value
		}
	}
	return l
}

// Keys yields the business keys, which the KEYS property separates by spaces.
func (l *Labels) Keys() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for key := range bytes.SplitSeq(l.keys, []byte{' '}) {
			if len(key) > 0 && !yield(key) {
				return
			}
		}
	}
}

// HasKey reports whether key is exactly one of the business keys.
func (l *Labels) HasKey(key string) bool {
	for k := range l.Keys() {
		if string(k) == key {
			return true
		}
	}
	return false
}
