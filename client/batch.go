package client

import (
	"context"
	"fmt"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// batchEntryOverhead is what a batch adds to each body and its properties.
const batchEntryOverhead = 22

// SendBatch is [Producer.Send] for messages that go in one request to one queue, and are stored
// together and in order, or not at all. They have the same Topic and ShardingKey, and no delay. The
// broker's limit on a body applies to their sum. After [ErrUncertain] the receipts have only unique
// keys.
func (p *Producer) SendBatch(ctx context.Context, messages []Message) ([]Receipt, error) {
	if len(messages) == 0 {
		return nil, nil
	}
	batch := make([]sending, 0, len(messages))
	var err error
	for i := 0; i < len(messages) && err == nil; i++ {
		s := sending{p: p, batched: true}
		if err = s.prepare(ctx, messages[i]); err != nil {
			err = fmt.Errorf("message %d of the batch: %w", i, err)
		} else {
			batch = append(batch, s)
		}
	}
	var result sender.Result
	if err == nil {
		result, err = p.sendBatch(ctx, batch)
	}
	receipts, ids := make([]Receipt, len(messages)), result.OffsetIDs
	for i := range batch {
		result.OffsetIDs, ids, _ = strings.Cut(ids, ",")
		batch[i].result = result
		receipts[i], _ = batch[i].conclude(err)
		result.Offset++
	}
	return receipts, err
}

func (p *Producer) sendBatch(ctx context.Context, batch []sending) (sender.Result, error) {
	first, size := &batch[0], 0
	for i := range batch {
		s := &batch[i]
		if s.request.Topic != first.request.Topic || s.message.ShardingKey != first.message.ShardingKey {
			return sender.Result{}, invalidf("message %d of the batch differs from the first in its Topic or ShardingKey; a batch goes to one queue", i)
		}
		size += batchEntryOverhead + len(s.request.Body) + len(s.request.Properties)
	}
	if size > link.MaxBodySize {
		return sender.Result{}, invalidf("the batch has %d bytes, and a request carries at most %d; split it", size, link.MaxBodySize)
	}
	request := sender.Request{Code: protocol.SendBatch, Topic: first.request.Topic, Body: make([]byte, 0, size), Count: len(batch), Pick: first.request.Pick}
	for i := range batch {
		request.Body = message.BatchEntry{Body: batch[i].request.Body, Properties: batch[i].request.Properties}.AppendTo(request.Body)
	}
	result, err := p.sender.Send(ctx, &request)
	return result, exported(err)
}
