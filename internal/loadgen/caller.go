package loadgen

import (
	"context"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// caller makes requests with JSON bodies, one at a time, and times them.
type caller struct {
	worker  *worker
	answers *remoting.Reader
	frame   []byte
	// resp is the last answer.
	resp remoting.Command
	// latencies leave out the time to encode a request and to check its answer.
	latencies []time.Duration
}

func (w *worker) newCaller() *caller {
	return &caller{worker: w, answers: remoting.NewReader(w.socket)}
}

// timeCalls runs work on one connection, and adds the percentiles of its calls to the result.
func (b Broker) timeCalls(ctx context.Context, limit Limit, work func(*caller) error) (Result, error) {
	var c *caller
	result, err := b.run(ctx, 1, limit, func(w *worker) error {
		c = w.newCaller()
		return work(c)
	})
	if err == nil {
		result.setPercentiles(c.latencies)
	}
	return result, err
}

// call takes any answer but success for an error.
func (c *caller) call(code remoting.Code, body any) error {
	c.frame = appendCall(c.frame[:0], code, 0, body)
	began := time.Now()
	if err := c.worker.exchange(c.frame, c.answers, &c.resp); err != nil {
		return err
	}
	c.latencies = append(c.latencies, time.Since(began))
	if c.resp.Code != protocol.Success {
		return unexpected(&c.resp)
	}
	return nil
}
