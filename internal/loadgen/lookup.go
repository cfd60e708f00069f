package loadgen

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const lookupConnections = 16

// Lookup queries random business keys among those acknowledged, one at a time on each of 16
// connections. It fails unless each answer holds the message with that key, and with its body.
func (t *Topic) Lookup(ctx context.Context, limit Limit) (Result, error) {
	if t.Stored() == 0 {
		return Result{}, errNothingStored
	}
	if err := t.Settle(ctx); err != nil {
		return Result{}, err
	}
	fixed := fmt.Appendf(nil, `"topic":"%s","maxNum":"32","beginTimestamp":"0","endTimestamp":"%d",`+
		`"_UNIQUE_KEY_QUERY":"false","indexType":"K","key":"`, t.name, int64(math.MaxInt64))
	return t.run(ctx, lookupConnections, limit, func(w *worker) error {
		f := finder{topic: t, worker: w, fixed: fixed, answers: remoting.NewReader(w.socket)}
		for {
			if first, end := w.budget.claim(1, time.Now()); first == end {
				return nil
			}
			n := t.randomStored()
			if err := f.find(n); err != nil {
				return fmt.Errorf("look up key %s: %w", t.series.key(n), err)
			}
		}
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
	fixed       []byte // the fields, up to the key's value
	frame, body []byte
	opaque      int32
	answers     *remoting.Reader
	resp        remoting.Command
}

func (f *finder) find(n serial) error {
	key := f.topic.series.key(n)
	b := append(append(beginRequest(f.frame, protocol.QueryMessage), f.fixed...), key[:]...)
	f.opaque++
	f.frame = endRequest(append(b, '"'), 0, f.opaque, 0)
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
