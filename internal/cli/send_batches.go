package cli

import (
	"context"
	"errors"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/link"
)

const (
	sendTimeout   = 10 * time.Second
	maxBatchLines = 1000
	maxBatchBytes = 512 << 10
	// lineOverhead is about what a batch adds to a line and its labels.
	lineOverhead = 80
)

// newProducer returns one that stores no line twice, and each as it is.
func newProducer(cfg link.Config) (*client.Producer, error) {
	options := []client.Option{
		client.NameServers(cfg.NameServers...), client.NoDuplicates(), client.SendTimeout(sendTimeout), client.Compression(client.Uncompressed, 0),
	}
	if keys := cfg.Dialer.Credentials; keys.AccessKey != "" {
		options = append(options, client.Credentials(keys.AccessKey, keys.SecretKey))
	}
	if cfg.Dialer.TLS != nil {
		options = append(options, client.TLS(cfg.Dialer.TLS))
	}
	return client.NewProducer(options...)
}

// batcher sends lines in order: in batches, one at a time, which take turns among the queues.
type batcher struct {
	producer *client.Producer
	// template is every message but for its body.
	template client.Message
	// maxBytes shrinks when a broker's size limit turns out to be lower.
	maxBytes int
}

// sendNext sends one request, and returns how many leading lines it had. When ctx ends, a request
// that is under way is still awaited, to keep the count exact.
func (b *batcher) sendNext(ctx context.Context, lines []line) (count int, receipts []client.Receipt, err error) {
	for ctx.Err() == nil {
		messages, size := b.next(lines)
		if len(messages) == 1 {
			receipt, err := b.producer.Send(context.WithoutCancel(ctx), messages[0])
			return 1, []client.Receipt{receipt}, err
		}
		if receipts, err = b.producer.SendBatch(context.WithoutCancel(ctx), messages); !errors.Is(err, client.ErrInvalid) {
			return len(messages), receipts, err
		}
		b.maxBytes = size / 2 // Either the batch is too large or one line is bad; halving finds out.
	}
	return 0, nil, ctx.Err()
}

// next returns at least one message. A delayed one goes alone, since Apache's broker would deliver
// a batch at once.
func (b *batcher) next(lines []line) (messages []client.Message, size int) {
	overhead := link.Labels{Keys: b.template.Keys, Tag: b.template.Tag}.Size() + lineOverhead
	for _, l := range lines[:min(len(lines), maxBatchLines)] {
		grown := size + len(l.text) + overhead
		if len(messages) > 0 && (grown > b.maxBytes || b.template.Delay > 0) {
			break
		}
		m := b.template
		m.Body = l.text
		messages, size = append(messages, m), grown
	}
	return messages, size
}
