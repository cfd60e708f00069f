package control

import "github.com/contrailmq/contrail/internal/message"

// Reader is one client of a group, under one version of its subscription.
type Reader struct {
	Group  string `json:"group"`
	Client string `json:"client,omitempty"`
	Filter
}

// ReaderID stands for a reader from the first record that spells it out. Applying numbers them from 1.
type ReaderID uint64

// Run is consecutive messages of a queue that were put to a reader's filter. Those that it
// selected were delivered.
type Run struct {
	Queue    Queue
	From, To message.QueueOffset
	// AgoMillis is how long before its batch's time the run began.
	AgoMillis int64
}

// Reading is one reader's runs. It has the reader's id, or else the reader.
type Reading struct {
	ID ReaderID
	Reader
	Runs []Run
}

// Deliveries holds what consumers were given in one interval. It is packed in unsigned varints
// and texts that follow their length:
//
//	reader id, or 0 | group | client | language | expression
//	count | count × (topic id, or 0 for the same | queue id | first offset | length | age)
type Deliveries []Reading

// Type implements [Record].
func (*Deliveries) Type() Type { return typeDeliveries }

func (d *Deliveries) pack(dst []byte) []byte {
	for _, r := range *d {
		if dst = appendNumbers(dst, int64(r.ID)); r.ID == 0 {
			for _, text := range [...]string{r.Group, r.Client, r.Language, r.Expression} {
				dst = appendText(dst, text)
			}
		}
		dst = appendNumbers(dst, int64(len(r.Runs)))
		for i, run := range r.Runs {
			topic := run.Queue.Topic
			if i > 0 && topic == r.Runs[i-1].Queue.Topic {
				topic = 0
			}
			dst = appendNumbers(dst, int64(topic), int64(run.Queue.ID), int64(run.From), int64(run.To-run.From), run.AgoMillis)
		}
	}
	return dst
}

func (d *Deliveries) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	for len(u.rest) > 0 {
		r := Reading{ID: ReaderID(u.number())}
		if r.ID == 0 {
			r.Reader = Reader{u.text(), u.text(), Filter{u.text(), u.text()}}
		}
		var topic TopicID
		for count := u.number(); count > 0 && u.err == nil; count-- {
			if next := TopicID(u.number()); next != 0 {
				topic = next
			}
			run := Run{Queue: Queue{topic, int32(u.number())}, From: message.QueueOffset(u.number())}
			run.To, run.AgoMillis = run.From+message.QueueOffset(u.number()), int64(u.number())
			r.Runs = append(r.Runs, run)
		}
		*d = append(*d, r)
	}
	return u.err
}

// Recording says that a leader has begun to record deliveries, or has logged its last. Two
// beginnings in a row show that those of the last interval between them may be missing.
type Recording struct {
	On bool `json:"on"`
}

// Type implements [Record].
func (*Recording) Type() Type { return typeRecording }
