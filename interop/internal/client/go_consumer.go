package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var goStarts = map[Start]consumer.ConsumeFromWhere{
	First:     consumer.ConsumeFromFirstOffset,
	Last:      consumer.ConsumeFromLastOffset,
	Timestamp: consumer.ConsumeFromTimestamp,
	Unknown:   -1,
}

var goPullStatuses = map[primitive.PullStatus]PullStatus{
	primitive.PullFound:         Found,
	primitive.PullNoNewMsg:      NoNewMessage,
	primitive.PullNoMsgMatched:  NoMatch,
	primitive.PullOffsetIllegal: OffsetIllegal,
}

func tagSelector(filter string) consumer.MessageSelector {
	return consumer.MessageSelector{Type: consumer.TAG, Expression: filter}
}

func (c ConsumerConfig) selector() consumer.MessageSelector {
	if c.SQL92 {
		return consumer.MessageSelector{Type: consumer.SQL92, Expression: c.Filter}
	}
	return tagSelector(c.Filter)
}

// outcome is what a push consumer's callback returns for a message.
func (c ConsumerConfig) outcome(ctx context.Context, m *primitive.MessageExt) consumer.ConsumeResult {
	if m.GetTags() != Poison || int(m.ReconsumeTimes) >= c.Failures {
		return consumer.ConsumeSuccess
	}
	if concurrently, ok := primitive.GetConcurrentlyCtx(ctx); ok {
		concurrently.DelayLevelWhenNextConsume = c.RetryLevel
		return consumer.ConsumeRetryLater
	}
	return consumer.SuspendCurrentQueueAMoment
}

func (c Connection) consumerOptions() []consumer.Option {
	options := []consumer.Option{consumer.WithNsResolver(c.resolver()), consumer.WithInstance(c.Instance), consumer.WithCredentials(c.toGo())}
	if c.TLS {
		options = append(options, consumer.WithTls(true))
	}
	return options
}

// NewConsumer implements Client.
func (Go) NewConsumer(c ConsumerConfig, listener Listener) (Consumer, error) {
	c.setDefaults()
	options := append(c.consumerOptions(),
		consumer.WithGroupName(c.Group),
		consumer.WithConsumeFromWhere(goStarts[c.Start]),
		consumer.WithConsumeTimestamp(c.Timestamp),
		consumer.WithConsumerOrder(c.Style == Orderly),
		consumer.WithConsumeGoroutineNums(1),
		consumer.WithStrategy(reportingStrategy(c.Topic, listener)),
	)
	if c.Broadcast {
		options = append(options, consumer.WithConsumerModel(consumer.BroadCasting))
	}
	if c.MaxReconsumes != 0 {
		options = append(options, consumer.WithMaxReconsumeTimes(int32(c.MaxReconsumes)))
	}
	if c.Trace {
		options = append(options, consumer.WithTrace(c.traceConfig()))
	}
	if c.Style == Poll {
		return startGoPoller(c, options, listener)
	}
	push, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return nil, err
	}
	err = push.Subscribe(c.Topic, c.selector(),
		func(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			m := messages[0] // the default batch is of one
			listener.Received(recordFromGo(m))
			return c.outcome(ctx, m), nil
		})
	if err != nil {
		return nil, err
	}
	return goPushConsumer{push, c}, push.Start()
}

// reportingStrategy is the default allocation, told to the listener.
func reportingStrategy(topic string, listener Listener) consumer.AllocateStrategy {
	return func(group, self string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
		share := consumer.AllocateByAveragely(group, self, queues, members)
		if len(queues) > 0 && queues[0].Topic == topic {
			assigned := make([]Queue, len(share))
			for i, q := range share {
				assigned[i] = queueFromGo(q)
			}
			listener.Assigned(assigned)
		}
		return share
	}
}

type goPushConsumer struct {
	consumer rocketmq.PushConsumer
	config   ConsumerConfig
}

// Finish polls, because the client moves its offset after the callback has
// returned and tells nobody.
func (c goPushConsumer) Finish() error {
	tick, deadline := time.Tick(5*time.Millisecond), time.After(time.Minute)
	for c.consumer.GetOffsetDiffMap()[c.config.Topic] > 0 {
		select {
		case <-tick:
		case <-deadline:
			return fmt.Errorf("the consumer still lags: %v", c.consumer.GetOffsetDiffMap())
		}
	}
	return c.Close()
}

func (c goPushConsumer) Close() error {
	err := c.consumer.Shutdown()
	if c.config.Broadcast {
		err = errors.Join(err, removeLocalOffsets(c.config.Instance))
	}
	return err
}

// removeLocalOffsets tidies the home directory: the client settles on it for a
// broadcasting consumer's offsets before any of our code runs.
func removeLocalOffsets(instance string) error {
	dirs, err := filepath.Glob(filepath.Join(os.Getenv("HOME"), ".rocketmq_client_go", "*@"+instance))
	for _, dir := range dirs {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}

type goPoller struct {
	consumer rocketmq.PullConsumer
	stop     context.CancelFunc
	loop     sync.WaitGroup
}

func startGoPoller(c ConsumerConfig, options []consumer.Option, listener Listener) (Consumer, error) {
	puller, err := startGoPullConsumer(c.Topic, c.selector(), options...)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &goPoller{consumer: puller, stop: stop}
	p.loop.Go(func() {
		for ctx.Err() == nil {
			polled, err := puller.Poll(ctx, time.Minute)
			if err != nil {
				continue // its only error is "nothing new"
			}
			for _, m := range polled.GetMsgList() {
				listener.Received(recordFromGo(m))
			}
			puller.ACK(ctx, polled, consumer.ConsumeSuccess)
		}
	})
	return p, nil
}

func (p *goPoller) Finish() error { return p.Close() }

func (p *goPoller) Close() error {
	p.stop()
	p.loop.Wait()
	return p.consumer.Shutdown()
}

func startGoPullConsumer(topic string, selector consumer.MessageSelector, options ...consumer.Option) (rocketmq.PullConsumer, error) {
	puller, err := rocketmq.NewPullConsumer(options...)
	if err != nil {
		return nil, err
	}
	if err := puller.Subscribe(topic, selector); err != nil {
		return nil, err
	}
	return puller, puller.Start()
}

// Pull implements Client.
func (Go) Pull(r PullRequest) (_ PullResult, err error) {
	r.setDefaults()
	// With no share of the queues, the consumer makes no pulls of its own.
	noShare := func(_, _ string, _ []*primitive.MessageQueue, _ []string) []*primitive.MessageQueue { return nil }
	puller, err := startGoPullConsumer(r.Topic, tagSelector(r.Filter),
		append(r.consumerOptions(), consumer.WithGroupName(r.Group), consumer.WithStrategy(noShare))...)
	if err != nil {
		return PullResult{}, err
	}
	defer func() { err = errors.Join(err, puller.Shutdown()) }()
	pulled, err := puller.PullFrom(context.Background(), r.Queue.toGo(r.Topic), r.Offset, r.Max)
	if err != nil {
		return PullResult{}, err
	}
	result := PullResult{
		Status: goPullStatuses[pulled.Status], Next: pulled.NextBeginOffset, Min: pulled.MinOffset, Max: pulled.MaxOffset,
	}
	for _, m := range pulled.GetMessageExts() {
		result.Records = append(result.Records, recordFromGo(m))
	}
	return result, nil
}
