package control

import "github.com/contrailmq/contrail/internal/message"

// Ticket tells one grant of a message from its others. A receipt handle carries it.
type Ticket uint32

// OrderKey stands for what a message must not overtake, such as its message group.
type OrderKey uint32

// NoCursor is the cursor of a group that has never had a place in a queue.
const NoCursor message.QueueOffset = -1

// Granted is one message of a grant.
type Granted struct {
	Offset message.QueueOffset
	// Position is 0 for a message that has a lease already, and Key then says nothing.
	Position message.Position
	Key      OrderKey
	// Held says that the cursor passes the message, and that it is not delivered yet.
	Held bool
}

// QueueGrant is a grant's part in one queue. It takes effect only if the group's cursor is still
// at Was, and none of its messages is invisible.
type QueueGrant struct {
	Queue Queue
	Was   message.QueueOffset
	// The cursor moves over the offsets from From up to To. Those without a message here were filtered.
	From, To message.QueueOffset
	// Messages are in the order of their offsets.
	Messages []Granted
}

// IsNew reports whether m comes with its position. An imported message can lie at 0.
func (q *QueueGrant) IsNew(m *Granted) bool {
	return m.Position != 0 || q.From <= m.Offset && m.Offset < q.To
}

// Grants leases messages to one client of a group. It is packed in unsigned varints and texts that
// follow their length:
//
//	group | client | reader id, or 0 | language | expression | ticket | invisible time | renewals | count
//	count × (topic id | queue id | was + 1 | from | to − from | count |
//	         count × (offset less the last × 2 + held | position | key))
type Grants struct {
	// ID is the reader's in the delivery history. Only without one is the filter spelled out.
	ID ReaderID
	Reader
	Ticket Ticket
	// InvisibleMillis runs from the batch's time.
	InvisibleMillis int64
	// Renewals is how often the broker may extend the leases while their client lives.
	Renewals uint16
	Queues   []QueueGrant
}

// Type implements [Record].
func (*Grants) Type() Type { return typeGrants }

func (g *Grants) pack(dst []byte) []byte {
	dst = appendNumbers(appendText(appendText(dst, g.Group), g.Client), int64(g.ID))
	if g.ID == 0 {
		dst = appendText(appendText(dst, g.Language), g.Expression)
	}
	dst = appendNumbers(dst, int64(g.Ticket), g.InvisibleMillis, int64(g.Renewals), int64(len(g.Queues)))
	for _, q := range g.Queues {
		dst = appendNumbers(dst, int64(q.Queue.Topic), int64(q.Queue.ID), int64(q.Was+1), int64(q.From), int64(q.To-q.From), int64(len(q.Messages)))
		var last message.QueueOffset
		for _, m := range q.Messages {
			step := int64(m.Offset-last) << 1
			if m.Held {
				step |= 1
			}
			dst, last = appendNumbers(dst, step, int64(m.Position), int64(m.Key)), m.Offset
		}
	}
	return dst
}

func (g *Grants) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	if g.Group, g.Client, g.ID = u.text(), u.text(), ReaderID(u.number()); g.ID == 0 {
		g.Filter = Filter{u.text(), u.text()}
	}
	g.Ticket, g.InvisibleMillis, g.Renewals = Ticket(u.number()), int64(u.number()), uint16(u.number())
	for queues := u.number(); queues > 0 && u.err == nil; queues-- {
		q := QueueGrant{Queue: Queue{TopicID(u.number()), int32(u.number())}, Was: message.QueueOffset(u.number()) - 1, From: message.QueueOffset(u.number())}
		q.To = q.From + message.QueueOffset(u.number())
		count := u.number()
		q.Messages = make([]Granted, 0, min(count, uint64(len(u.rest)/3)))
		for offset := message.QueueOffset(0); count > 0 && u.err == nil; count-- {
			step := u.number()
			offset += message.QueueOffset(step >> 1)
			q.Messages = append(q.Messages, Granted{offset, message.Position(u.number()), OrderKey(u.number()), step&1 == 1})
		}
		g.Queues = append(g.Queues, q)
	}
	return u.err
}

// Ending is what a [Return] does to a lease.
type Ending uint8

// The endings. The first two close the lease, and the others set the time at which it expires.
const (
	Acked Ending = 1
	// Buried goes with the message's copy in the group's dead-letter topic.
	Buried Ending = 2
	// Deferred ends the renewals.
	Deferred Ending = 3
	// Suspended is Deferred, and the delivery does not count as an attempt.
	Suspended Ending = 4
	// Renewed uses up a renewal, and does nothing if none is left.
	Renewed Ending = 5
)

// Return ends or changes a lease, if that still has the ticket.
type Return struct {
	Queue  Queue
	Offset message.QueueOffset
	Ticket Ticket
	Ending Ending
	// InvisibleMillis runs from the batch's time.
	InvisibleMillis int64
}

// Returns holds returns of one group. It is packed like [Grants]:
//
//	group | count | count × (topic id | queue id | offset | ticket | ending | invisible time)
type Returns struct {
	Group   string
	Returns []Return
}

// Type implements [Record].
func (*Returns) Type() Type { return typeReturns }

func (r *Returns) pack(dst []byte) []byte {
	dst = appendNumbers(appendText(dst, r.Group), int64(len(r.Returns)))
	for _, e := range r.Returns {
		dst = appendNumbers(dst, int64(e.Queue.Topic), int64(e.Queue.ID), int64(e.Offset), int64(e.Ticket), int64(e.Ending), e.InvisibleMillis)
	}
	return dst
}

func (r *Returns) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	r.Group = u.text()
	for count := u.number(); count > 0 && u.err == nil; count-- {
		r.Returns = append(r.Returns, Return{
			Queue{TopicID(u.number()), int32(u.number())}, message.QueueOffset(u.number()), Ticket(u.number()), Ending(u.number()), int64(u.number()),
		})
	}
	return u.err
}
