package importer

import (
	"encoding/binary"
	"hash/fnv"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

// ledger notes on disk what the log says of each message that waited, and so sorts it by message.
// There can be as many as the log has records. Big-endian:
//
//	'e' | length, unique key | digest u64 | position u64    an event
//	'v' | offset of a half message u64                      when it got its verdict
//	'p' | see popKey                                        a POP consumer took a message, or acknowledged it
//	'r' | position u64                                      a retry that a POP consumer has yet to take
type ledger struct {
	db         *kv.DB
	key, value []byte
}

const (
	eventPrefix    = 'e'
	verdictPrefix  = 'v'
	popPrefix      = 'p'
	popRetryPrefix = 'r'
)

// identity is what all of Apache's records of one wait have in common. A recall knows only the
// key, and has the digest 0, so it comes before the timers that it may cancel.
type identity struct {
	key    []byte
	digest uint64
}

func identify(r *apachestore.Record, topic []byte, body uint32, attempt int32) identity {
	be := binary.BigEndian
	var room [16]byte
	facts := be.AppendUint32(be.AppendUint32(be.AppendUint64(room[:0], uint64(r.BornMillis())), body), uint32(attempt))
	h := fnv.New64a()
	_, _ = h.Write(facts) // A hash takes any write.
	_, _ = h.Write(topic)
	return identity{r.Properties().Get(message.PropertyUniqueKey), h.Sum64() | 1}
}

func scheduledIdentity(r *apachestore.Record, topic []byte) identity {
	return identify(r, topic, r.BodyCRC(), r.ReconsumeCount())
}

// halfIdentity does not count on the body if there is a key, in case a check stored it uncompressed.
func halfIdentity(r *apachestore.Record, topic []byte) identity {
	if id := identify(r, topic, 0, -1); len(id.key) > 0 {
		return id
	}
	return identify(r, topic, r.BodyCRC(), -1)
}

func (id identity) appendTo(dst []byte) []byte {
	key := id.key[:min(len(id.key), math.MaxUint8)]
	return binary.BigEndian.AppendUint64(append(append(dst, eventPrefix, byte(len(key))), key...), id.digest)
}

// kind is what a record means for a message that waited.
type kind uint8

const (
	// The record is a parked message now.
	delay kind = iota
	timer
	retry
	half
	// repeated is the same wait, written again.
	repeated
	// copied is its release or commit, and copyLeftOut the same in a topic that was deleted since.
	copied
	copyLeftOut
	recall
)

type event struct {
	kind     kind
	position message.Position
	millis   int64

	size      int32
	dueMillis int64
	// passed says that Apache's own record of its progress is beyond this one.
	passed bool
	// slot is a timer's step in Apache's wheel.
	slot int64
	// A half message has these. Its offset is in Apache's topic.
	offset  message.QueueOffset
	checks  int32
	givenUp bool
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func (l *ledger) add(id identity, e *event) error {
	l.key, l.value = binary.BigEndian.AppendUint64(id.appendTo(l.key[:0]), uint64(e.position)), l.value[:0]
	for _, n := range [...]int64{int64(e.kind), e.millis, int64(e.size), e.dueMillis, bit(e.passed), e.slot, int64(e.offset), int64(e.checks), bit(e.givenUp)} {
		l.value = binary.AppendVarint(l.value, n)
	}
	return l.db.Set(l.key, l.value, pebble.NoSync)
}

// parseEvent borrows key for the identity.
func parseEvent(key, value []byte) (identity, event) {
	next := func() int64 {
		n, size := binary.Varint(value)
		value = value[size:]
		return n
	}
	be, end := binary.BigEndian, len(key)-16
	return identity{key[2:end], be.Uint64(key[end:])}, event{
		kind: kind(next()), position: message.Position(be.Uint64(key[end+8:])), millis: next(), size: int32(next()), dueMillis: next(),
		passed: next() == 1, slot: next(), offset: message.QueueOffset(next()), checks: int32(next()), givenUp: next() == 1,
	}
}

// knows reports whether a message has been parked.
func (l *ledger) knows(id identity) (parked bool, err error) {
	lower := id.appendTo(nil)
	err = l.db.Scan(lower, append(lower[:len(lower):len(lower)], math.MaxUint8), func(key, value []byte) bool {
		_, e := parseEvent(key, value)
		parked = e.kind <= half
		return !parked
	})
	return parked, err
}

// each visits the rows with a prefix, until visit fails.
func (l *ledger) each(prefix byte, visit func(key, value []byte) error) (err error) {
	if scanErr := l.db.Scan([]byte{prefix}, []byte{prefix + 1}, func(key, value []byte) bool {
		err = visit(key, value)
		return err == nil
	}); scanErr != nil {
		return scanErr
	}
	return err
}

func (l *ledger) numberKey(prefix byte, n int64) []byte {
	l.key = binary.BigEndian.AppendUint64(append(l.key[:0], prefix), uint64(n))
	return l.key
}

func (l *ledger) addVerdict(offset message.QueueOffset, millis int64) error {
	l.value = binary.AppendVarint(l.value[:0], millis)
	return l.db.Set(l.numberKey(verdictPrefix, int64(offset)), l.value, pebble.NoSync)
}

// verdict returns when the half message at an offset was settled, if it was.
func (l *ledger) verdict(offset message.QueueOffset) (millis int64, ok bool, err error) {
	l.value, err = l.db.Read(l.value[:0], l.numberKey(verdictPrefix, int64(offset)))
	millis, _ = binary.Varint(l.value)
	return millis, len(l.value) > 0, err
}
