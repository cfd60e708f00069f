package loadgen

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// pullSize is how many messages a pull asks for, as a push consumer's does.
const pullSize = 32

var errNothingStored = errors.New("nothing to read: no send has been acknowledged")

// Drain pulls what has been sent, from the start, with a connection per queue and 32 messages a
// pull. It fails unless each queue yields every offset in order.
func (t *Topic) Drain(ctx context.Context, limit Limit) (Result, error) {
	if t.Stored() == 0 {
		return Result{}, errNothingStored
	}
	ends, err := t.settle(ctx)
	if err != nil {
		return Result{}, err
	}
	return t.run(ctx, queues, limit, func(w *worker) error {
		p := t.newPuller(w, w.index, t.opened[w.index], protocol.PullHasSubscription)
		// owed is claimed and not yet pulled: a broker may give fewer than it was asked for.
		for owed := 0; p.next < ends[p.queue]; {
			first, end := w.budget.claim(min(pullSize, int(ends[p.queue]-p.next))-owed, time.Now())
			if owed += int(end - first); owed == 0 {
				break
			}
			got, err := p.pull(owed, func(message.Record) { w.done++ })
			if err != nil {
				return err
			}
			switch {
			case got > 0:
				owed -= got
			case isBusy(&p.resp):
				owed = 0 // A refusal spends its claim, so that refusals cannot outlast the limit.
			default:
				return fmt.Errorf("queue %d has nothing at offset %d, though it ends at %d", p.queue, p.next, ends[p.queue])
			}
		}
		return nil
	})
}

// puller reads one queue in order.
type puller struct {
	worker  *worker
	queue   int32
	next    message.QueueOffset
	sysFlag int64
	fixed   []byte // the fields that never change
	frame   []byte
	opaque  int32
	answers *remoting.Reader
	resp    remoting.Command
}

func (t *Topic) newPuller(w *worker, queue int, from message.QueueOffset, sysFlag int64) *puller {
	return &puller{
		worker: w, queue: int32(queue), next: from, answers: remoting.NewReader(w.socket),
		fixed: t.queueFields(group, queue, "*"), sysFlag: sysFlag,
	}
}

// queueFields returns the fields that all of a group's pulls from one queue share.
func (t *Topic) queueFields(group string, queue int, tags string) []byte {
	return fmt.Appendf(nil, `"consumerGroup":%s,"topic":"%s","queueId":"%d","suspendTimeoutMillis":"15000",`+
		`"subscription":%s,"subVersion":"0","expressionType":"TAG","bname":%s`,
		quoted(group), t.name, queue, quoted(tags), quoted(t.broker.Name))
}

// appendPull appends the other fields. The commit offset counts only if sysFlag says so.
func appendPull(b []byte, sysFlag int64, count int, from message.QueueOffset) []byte {
	b = strconv.AppendInt(append(b, `,"sysFlag":"`...), sysFlag, 10)
	b = strconv.AppendInt(append(b, `","maxMsgNums":"`...), int64(count), 10)
	b = strconv.AppendInt(append(b, `","queueOffset":"`...), int64(from), 10)
	b = strconv.AppendInt(append(b, `","commitOffset":"`...), int64(from), 10)
	return append(b, '"')
}

// newLongPoller returns a puller that waits for what follows the end of w's own queue.
func (t *Topic) newLongPoller(w *worker, ends offsets) *puller {
	return t.newPuller(w, w.index, ends[w.index], protocol.PullHasSubscription|protocol.PullMayBeHeld)
}

// pull asks once for up to count messages, passes each to visit, and returns how many came.
func (p *puller) pull(count int, visit func(message.Record)) (got int, err error) {
	b := appendPull(append(beginRequest(p.frame, protocol.PullMessage), p.fixed...), p.sysFlag, count, p.next)
	p.opaque++
	p.frame = endRequest(b, 0, p.opaque, 0)
	switch err := p.worker.exchange(p.frame, p.answers, &p.resp); {
	case err != nil:
		return 0, err
	case isBusy(&p.resp):
		p.worker.countRefusal(&p.resp)
		return 0, nil
	case p.resp.Code == protocol.PullNotFound:
		return 0, nil
	case p.resp.Code != protocol.Success:
		return 0, fmt.Errorf("pull queue %d at offset %d: %w", p.queue, p.next, unexpected(&p.resp))
	}
	for record, err := range message.Records(p.resp.Body) {
		if err != nil {
			return 0, fmt.Errorf("pull queue %d at offset %d: %w", p.queue, p.next, err)
		}
		if record.QueueID() != p.queue || record.QueueOffset() != p.next {
			return 0, fmt.Errorf("queue %d, offset %d came in place of queue %d, offset %d",
				record.QueueID(), record.QueueOffset(), p.queue, p.next)
		}
		visit(record)
		p.next++
		got++
	}
	if got > count {
		return 0, fmt.Errorf("%d messages came to a pull for %d", got, count)
	}
	return got, nil
}
