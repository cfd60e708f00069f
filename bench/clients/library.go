//go:build linux

package main

import (
	"context"
	"crypto/rand"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	rocketproducer "github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/contrailmq/contrail/client"
)

const tag = "bench"

// library is a client, used as its own examples show.
type library interface {
	producer(topic string, body []byte) (producer, error)
	// consume calls handled for each message, from the first.
	consume(ctx context.Context, topic, group string, handled func()) (stop func() error, err error)
}

type producer struct {
	send      func(ctx context.Context, key string) error
	sendAsync func(ctx context.Context, key string, done func(error)) error
	close     func() error
}

// contrail and official are each their name server's address.
type (
	contrail string
	official string
)

func (c contrail) producer(topic string, body []byte) (producer, error) {
	p, err := client.NewProducer(client.NameServers(string(c)))
	message := func(key string) client.Message {
		return client.Message{Topic: topic, Body: body, Tag: tag, Keys: []string{key}}
	}
	return producer{
		send: func(ctx context.Context, key string) error {
			_, err := p.Send(ctx, message(key))
			return err
		},
		sendAsync: func(ctx context.Context, key string, done func(error)) error {
			return p.SendAsync(ctx, message(key), func(_ client.Receipt, err error) { done(err) })
		},
		close: func() error { return p.Close(context.Background()) },
	}, err
}

func (c contrail) consume(ctx context.Context, topic, group string, handled func()) (func() error, error) {
	push, err := client.NewPushConsumer(ctx, group, client.Each(func(context.Context, *client.Delivery) error {
		handled()
		return nil
	}), client.NameServers(string(c)), client.Subscribe(topic), client.StartFromFirst())
	return func() error { return push.Close(ctx) }, err
}

func (o official) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver([]string{string(o)})
}

func (o official) producer(topic string, body []byte) (producer, error) {
	p, err := rocketmq.NewProducer(rocketproducer.WithNsResolver(o.resolver()), rocketproducer.WithInstanceName(rand.Text()))
	if err != nil {
		return producer{}, err
	}
	message := func(key string) *primitive.Message {
		return primitive.NewMessage(topic, body).WithTag(tag).WithKeys([]string{key})
	}
	return producer{
		send: func(ctx context.Context, key string) error {
			_, err := p.SendSync(ctx, message(key))
			return err
		},
		sendAsync: func(ctx context.Context, key string, done func(error)) error {
			return p.SendAsync(ctx, func(_ context.Context, _ *primitive.SendResult, err error) { done(err) }, message(key))
		},
		close: p.Shutdown,
	}, p.Start()
}

func (o official) consume(_ context.Context, topic, group string, handled func()) (func() error, error) {
	push, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(o.resolver()), consumer.WithInstance(rand.Text()),
		consumer.WithGroupName(group), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	if err != nil {
		return nil, err
	}
	err = push.Subscribe(topic, consumer.MessageSelector{}, func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		for range batch {
			handled()
		}
		return consumer.ConsumeSuccess, nil
	})
	if err != nil {
		return nil, err
	}
	return push.Shutdown, push.Start()
}
