package lease

import (
	"cmp"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// maxPasses bounds how often a round that only filters or buries goes over the queues again.
const maxPasses = 16

// round is one look through a topic's queues, and the grant that comes of it.
type round struct {
	*Service
	request *Request
	group   *control.GroupConfig
	topic   *state.Topic
	filter  *filter.Filter
	hall    *hall
	reader  store.Reader

	grants  control.Grants
	planned []planned
	wanted  int // how many more messages
	bytes   []byte
	claims  []*claim
	// moved is set when a pass has changed something, so that the next may get further.
	moved bool
	// regrants is set if the grant has a message that had a lease before.
	regrants bool
	// failure is why some message could not be had. A receive that finds no other ends in it.
	failure error
	// refusal is why there was no room for a first message.
	refusal error

	// If nothing was found, something may be once a queue grows beyond its end, or at soonest.
	ends    []queueEnd
	soonest int64
}

type queueEnd struct {
	queue control.Queue
	end   message.QueueOffset
}

type planned struct {
	source *source
	offset message.QueueOffset
	record message.Record
}

// source is a queue that a round reads.
type source struct {
	key   control.GroupQueue
	topic *state.Topic
	// retries is set for a queue of the group's retry topic, which has messages of all its topics.
	retries bool
}

// sources returns the queues, beginning with another each time.
func (r *round) sources() []source {
	all := make([]source, 0, r.topic.ReadQueues+1)
	add := func(t *state.Topic, turn uint32) {
		for i := range uint32(t.ReadQueues) {
			q := t.Queue(int32((turn + i) % uint32(t.ReadQueues)))
			all = append(all, source{control.GroupQueue{Group: r.group.Name, Queue: q}, t, t != r.topic})
		}
	}
	if t := r.cfg.Topics.Find(message.RetryPrefix + r.group.Name); t != nil && t.ID != r.topic.ID {
		add(t, 0)
	}
	add(r.topic, r.hall.turn.Add(1))
	return all
}

// run returns what it could lease.
func (r *round) run() (got []Delivery, err error) {
	if r.group.Paused {
		return nil, nil
	}
	r.cfg.Log.AwaitAcknowledged()
	r.reader = r.cfg.Store.NewReader()
	defer r.reader.Close()
	sources, wanted := r.sources(), r.wanted
	for range maxPasses {
		r.wanted, r.moved, r.ends, r.soonest = wanted, false, r.ends[:0], leasing.Never
		var busy []*source
		for i := 0; i < len(sources) && r.wanted > 0; i++ {
			if claim := r.hall.claim(sources[i].key.Queue); claim.TryLock() {
				r.plan(&sources[i], claim)
			} else {
				busy = append(busy, &sources[i])
			}
		}
		// It waits for a claim only while it holds none, so claims cannot deadlock.
		for got, err = r.commit(); len(got) == 0 && err == nil && r.refusal == nil && len(busy) > 0; busy = busy[1:] {
			claim := r.hall.claim(busy[0].key.Queue)
			claim.Lock()
			r.wanted = wanted
			r.plan(busy[0], claim)
			got, err = r.commit()
		}
		if len(got) > 0 || err != nil {
			return got, err
		}
		if r.releaseRoom(); !r.moved || r.refusal != nil {
			return nil, cmp.Or(r.refusal, r.failure)
		}
	}
	r.soonest = 0
	return nil, nil
}

// plan adds a claimed queue's part to the grant, and gives up the claim if there is none.
func (r *round) plan(src *source, claim *claim) {
	p := plan{round: r, source: src, claim: claim, nowMillis: time.Now().UnixMilli()}
	if p.nowMillis >= claim.retryMillis {
		claim.unusable = nil
	}
	if err := p.make(); err != nil && r.failure == nil {
		r.failure = err
	}
	if len(r.planned) > 0 && r.group.Ordered && r.request.Renew {
		r.wanted = 0 // See plan.foreign.
	}
	if g := &p.grant; len(g.Messages) == 0 && g.To == g.Was || g.To == control.NoCursor {
		claim.Unlock()
		return
	}
	r.grants.Queues, r.claims = append(r.grants.Queues, p.grant), append(r.claims, claim)
}

// commit logs the grant, gives up its claims, and returns the messages for which it took effect.
func (r *round) commit() (got []Delivery, err error) {
	if len(r.claims) == 0 {
		return nil, nil
	}
	r.grants.ID, _ = r.cfg.ReaderID(r.grants.Reader)
	if err = r.log(); err == nil {
		got = make([]Delivery, 0, len(r.planned))
		invisible := time.Duration(r.grants.InvisibleMillis) * time.Millisecond
		for _, p := range r.planned {
			r.table.Read(p.source.key, func(l *leasing.Lane) {
				if lease, ok := l.Get(p.offset); ok && lease.Ticket == r.grants.Ticket && !lease.Held() {
					got = append(got, p.source.delivery(p.record, &lease, invisible))
				}
			})
		}
	}
	for _, claim := range r.claims {
		claim.Unlock()
	}
	if r.count(got); len(got) > 0 && r.request.repeatable() {
		r.hall.remember(r.grants.Ticket)
	}
	if len(got) == 0 {
		r.bytes = r.bytes[:0]
	} else if r.grants.InvisibleMillis < lookAgain.Milliseconds() {
		r.hall.wake()
	}
	r.grants.Queues, r.planned, r.claims, r.regrants, r.moved = nil, r.planned[:0], r.claims[:0], false, true
	return got, err
}

func (r *round) log() error {
	if r.regrants {
		r.burial.RLock()
		defer r.burial.RUnlock()
	}
	return r.cfg.Log.Commit(func(b *replica.Batch) { b.AddControl(&r.grants) })
}
