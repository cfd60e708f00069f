package loadgen

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const lookupConnections = 16

// Lookup queries random business keys among those acknowledged, one at a time on each of 16
// connections. It fails unless each answer holds the message with that key, and with its body.
func (t *Topic) Lookup(ctx context.Context, limit Limit) (Result, error) {
	fixed := fmt.Appendf(nil, `"topic":"%s","maxNum":"32","beginTimestamp":"0","endTimestamp":"%d",`+
		`"_UNIQUE_KEY_QUERY":"false","indexType":"K","key":"`, t.name, int64(math.MaxInt64))
	return t.lookUp(ctx, limit, protocol.QueryMessage, func(fields []byte) ([]byte, serial) {
		n := t.randomStored()
		key := t.series.key(n)
		return append(append(append(fields, fixed...), key[:]...), '"'), n
	})
}

// question appends the fields of a request for some stored message, and says which it chose.
type question func(fields []byte) ([]byte, serial)

func (t *Topic) lookUp(ctx context.Context, limit Limit, code remoting.Code, ask question) (Result, error) {
	if t.Stored() == 0 {
		return Result{}, errNothingStored
	}
	if err := t.Settle(ctx); err != nil {
		return Result{}, err
	}
	return t.run(ctx, lookupConnections, limit, func(w *worker) error {
		f := finder{topic: t, worker: w, answers: remoting.NewReader(w.socket)}
		for w.budget.claimOne() {
			b, n := ask(beginRequest(f.frame, code))
			f.opaque++
			f.frame = endRequest(b, 0, f.opaque, 0)
			if err := f.find(n); err != nil {
				return fmt.Errorf("look up the message with key %s: %w", t.series.key(n), err)
			}
		}
		return nil
	})
}

func (t *Topic) randomStored() serial {
	for {
		n := rand.N(t.next)
		if _, refused := t.refused[n]; !refused {
			return n
		}
	}
}

// finder holds the buffers of one querying connection.
type finder struct {
	topic       *Topic
	worker      *worker
	frame, body []byte
	opaque      int32
	answers     *remoting.Reader
	resp        remoting.Command
}

// find sends f.frame, which asks for message n.
func (f *finder) find(n serial) error {
	key := f.topic.series.key(n)
	switch err := f.worker.exchange(f.frame, f.answers, &f.resp); {
	case err != nil:
		return err
	case isBusy(&f.resp):
		f.worker.countRefusal(&f.resp)
		return nil
	case f.resp.Code != protocol.Success:
		return unexpected(&f.resp)
	}
	// Apache also returns the messages whose keys merely have the same hash.
	for record, err := range message.Records(f.resp.Body) {
		if err != nil {
			return err
		}
		if bytes.Equal(record.Properties().Get(message.PropertyKeys), key[:]) && f.isBodyOf(n, record.Body()) {
			f.worker.done++
			return nil
		}
	}
	return fmt.Errorf("the message is not among the %d bytes that came back", len(f.resp.Body))
}

func (f *finder) isBodyOf(n serial, body []byte) bool {
	f.body = slices.Grow(f.body[:0], len(body))[:len(body)]
	f.topic.series.fillBody(f.body, n)
	return len(body) > 0 && bytes.Equal(body, f.body)
}
