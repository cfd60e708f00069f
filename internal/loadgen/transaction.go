package loadgen

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Transact is [Topic.Send] with half messages, each committed one-way once it is acknowledged.
// A transaction is done only when its committed copy is in its queue, and the time runs until
// the last is. Check-backs go unanswered, so a commit that the broker drops is [Result.Lost].
func (t *Topic) Transact(ctx context.Context, shape Shape, limit Limit) (Result, error) {
	before, err := t.settle(ctx)
	if err != nil {
		return Result{}, err
	}
	result, err := t.send(ctx, kind{half: true}, shape, limit)
	if err != nil {
		return Result{}, err
	}
	began := time.Now().Add(-result.Elapsed)
	committed, last, err := t.awaitArrivals(ctx, before, result.Done, began)
	if err != nil {
		return Result{}, err
	}
	if committed == 0 {
		return Result{}, fmt.Errorf("broker %s committed none of %d transactions", t.broker.Addr, result.Done)
	}
	result.Done, result.Lost, result.Elapsed = committed, result.Done-committed, last.Sub(began)
	t.lost += result.Lost
	return result, nil
}

// committer holds the buffers with which one sending connection ends its transactions.
type committer struct {
	sender       *sender
	answers      *remoting.Reader
	fixed        []byte // the fields that never change
	frame, batch []byte
}

func (t *Topic) newCommitter(w *worker, s *sender) *committer {
	return &committer{
		sender: s, answers: remoting.NewReader(w.socket),
		fixed: fmt.Appendf(nil, `"producerGroup":"%s","topic":"%s","bname":%s,"commitOrRollback":"%d","fromTransactionCheck":"false"`,
			group, t.name, quoted(t.broker.Name), message.FlagCommitted),
	}
}

// read is [sender.read], and commits what was acknowledged in one write.
func (c *committer) read(w *worker) (int, error) {
	c.batch = c.batch[:0]
	answered, err := c.sender.decode(w, c.answers, c.add)
	if err == nil && len(c.batch) > 0 {
		_, err = w.socket.Write(c.batch)
	}
	return answered, err
}

func (c *committer) add(ack *remoting.Command) error {
	position, ok := positionOf(ack.Fields.Get("msgId"))
	offset, uniqueKey := ack.Fields.Get("queueOffset"), ack.Fields.Get("transactionId")
	if !ok || len(offset) == 0 || len(uniqueKey) == 0 {
		return fmt.Errorf("a half message's acknowledgement lacks a msgId, queueOffset or transactionId: %s", ack.Fields)
	}
	b := append(beginRequest(c.frame, protocol.EndTransaction), c.fixed...)
	b = strconv.AppendInt(append(b, `,"commitLogOffset":"`...), int64(position), 10)
	b = append(append(b, `","tranStateTableOffset":"`...), offset...)
	b = append(append(b, `","msgId":"`...), uniqueKey...)
	b = append(append(b, `","transactionId":"`...), uniqueKey...)
	c.frame = endRequest(append(b, '"'), remoting.FlagOneWay, 0, 0)
	c.batch = append(c.batch, c.frame...)
	return nil
}

// positionOf reads the end of an offset id, without the allocation of [message.ParseOffsetID].
func positionOf(id []byte) (message.Position, bool) {
	var raw [8]byte
	n, _ := hex.Decode(raw[:], id[max(0, len(id)-2*len(raw)):])
	return message.Position(binary.BigEndian.Uint64(raw[:])), n == len(raw)
}
