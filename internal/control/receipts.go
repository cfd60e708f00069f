package control

import (
	"crypto/sha256"
	"net/netip"

	"github.com/contrailmq/contrail/internal/message"
)

// SendID tells apart the messages of topics that de-duplicate.
type SendID struct {
	Topic TopicID
	// Key is the start of the unique key. It only keeps one producer's sends near each other.
	Key []byte
	// Digest covers all that makes two sends the same.
	Digest [sha256.Size]byte
}

// Receipt is what a send was answered, and what its repeats will be.
type Receipt struct {
	message.Placement
	QueueID int32
	// DueMillis is 0 unless the message was parked.
	DueMillis int64
}

// AppendTo appends r as unsigned varints, and then its host.
func (r *Receipt) AppendTo(dst []byte) []byte {
	dst = appendNumbers(dst, int64(r.Position), r.StoreMillis, int64(r.QueueID), int64(r.QueueOffset-message.NotQueued), r.DueMillis)
	return appendHost(dst, r.StoreHost)
}

// ParseReceipt reads what [Receipt.AppendTo] wrote.
func ParseReceipt(b []byte) (Receipt, error) {
	u := unpacker{rest: b}
	r := u.receipt()
	return r, u.err
}

func (u *unpacker) receipt() (r Receipt) {
	r.Position, r.StoreMillis, r.QueueID = message.Position(u.number()), int64(u.number()), int32(u.number())
	r.QueueOffset, r.DueMillis, r.StoreHost = message.QueueOffset(u.number())+message.NotQueued, int64(u.number()), u.host()
	return r
}

// Issued is a receipt that must be kept for at least a window.
type Issued struct {
	SendID
	WindowMillis int64
	Receipt
}

// Receipts follows its messages in their batch, so that neither is stored without the other.
// When it has been parsed, its keys borrow the payload.
type Receipts []Issued

// Type implements [Record].
func (*Receipts) Type() Type { return typeReceipts }

func (r *Receipts) pack(dst []byte) []byte {
	for i := range *r {
		e := &(*r)[i]
		dst = appendNumbers(dst, int64(e.Topic), e.WindowMillis, int64(len(e.Key)))
		dst = e.AppendTo(append(append(dst, e.Key...), e.Digest[:]...))
	}
	return dst
}

func (r *Receipts) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	for len(u.rest) > 0 {
		var e Issued
		e.Topic, e.WindowMillis, e.Key = TopicID(u.number()), int64(u.number()), u.bytes(u.number())
		copy(e.Digest[:], u.bytes(sha256.Size))
		e.Receipt = u.receipt()
		*r = append(*r, e)
	}
	return u.err
}

// Repeat is a send or a commit that stored no copy, since there is one at First.
type Repeat struct {
	First message.Position
	From  netip.AddrPort
}

// Repeats is kept for those who ask what became of a message.
type Repeats []Repeat

// Type implements [Record].
func (*Repeats) Type() Type { return typeRepeats }

func (r *Repeats) pack(dst []byte) []byte {
	for _, e := range *r {
		dst = appendHost(appendNumbers(dst, int64(e.First)), e.From)
	}
	return dst
}

func (r *Repeats) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	for len(u.rest) > 0 {
		*r = append(*r, Repeat{message.Position(u.number()), u.host()})
	}
	return u.err
}
