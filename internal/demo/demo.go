// Package demo runs a small shop against a broker, through the public client, so that every state
// of a message and every outcome in a group can be seen.
package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/client"
)

// Order is the key of a message that has met another fate in each group.
const Order = "order-1042"

// Settings make retries and check-backs take seconds, and keep the broker small.
func Settings() []string {
	return []string{
		"messageDelayLevel=1s 1s 1s 2s 5s 10s 30s 10m", "transactionTimeOut=1000", "transactionCheckInterval=1000", "transactionCheckMax=2",
		"maxHashSlotNum=65536", "maxIndexNum=1000000", "mappedFileSizeCommitLog=16MiB", "logRetentionBytes=256MiB", "diskSpaceWarningLevelRatio=100",
	}
}

// Shop is running until it is closed.
type Shop struct {
	cluster  []client.Option
	dir      string
	checkout *client.Producer
	clients  []interface{ Close(context.Context) error }
	stop     context.CancelFunc
	trading  sync.WaitGroup
}

// Open returns once the shop's first orders are in. cluster says how to reach the broker, and dir is
// for the consumers' files.
func Open(ctx context.Context, dir string, cluster ...client.Option) (*Shop, error) {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Shop{cluster: cluster, dir: dir, stop: stop}
	for _, step := range []func(context.Context) error{s.createTopics, s.retireAnalytics, s.startServices, s.openForBusiness} {
		if err := step(ctx); err != nil {
			s.Close()
			return nil, fmt.Errorf("the demo's shop cannot open: %w", err)
		}
	}
	s.trading.Go(func() { s.trade(life) })
	return s, nil
}

// Close stops the shop. What is under way is dropped, as its data is about to be.
func (s *Shop) Close() {
	s.stop()
	s.trading.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	var closing sync.WaitGroup
	for _, c := range s.clients {
		closing.Go(func() { _ = c.Close(ctx) })
	}
	closing.Wait()
}

// options are those of one of the shop's clients, whose failures are meant, and so are not logged.
func (s *Shop) options(instance string, more ...client.Option) []client.Option {
	return slices.Concat(s.cluster, more, []client.Option{client.Instance(instance), client.Logger(slog.New(slog.DiscardHandler))})
}

func (s *Shop) createTopics(ctx context.Context) error {
	admin, err := client.NewAdmin(s.cluster...)
	if err != nil {
		return err
	}
	defer admin.Close()
	for topic, queues := range map[string]int{"orders": 4, "payments": 4, "reminders": 2, "stock": 2, "prices": 1} {
		err = errors.Join(err, admin.CreateTopic(ctx, topic, client.TopicSettings{Queues: queues}))
	}
	return err
}

type handler = func(context.Context, *client.Delivery) error

func (s *Shop) consume(ctx context.Context, group, instance string, handle handler, options ...client.Option) (*client.PushConsumer, error) {
	c, err := client.NewPushConsumer(ctx, group, client.Each(handle), s.options(instance, options...)...)
	if err == nil {
		s.clients = append(s.clients, c)
	}
	return c, err
}

func succeed(context.Context, *client.Delivery) error { return nil }

// bill gives up on an expired card, and takes it once an operator has sent the order again.
func bill() handler {
	var failed sync.Map
	return func(_ context.Context, d *client.Delivery) error {
		if d.Properties["card"] != "expired" {
			return nil
		}
		if _, again := failed.LoadOrStore(d.UniqueKey, true); again && d.Retries == 0 {
			return nil
		}
		return errors.New("the card has expired")
	}
}

// screen puts large orders off for ten minutes.
func screen(_ context.Context, d *client.Delivery) error {
	if d.Properties["risk"] == "high" && d.Retries == 0 {
		return client.RetryAtLevel(8, errors.New("the order needs a second look"))
	}
	return nil
}

// pick never gets past an article that it does not know.
func pick(_ context.Context, d *client.Delivery) error {
	if d.Tag == "unknown-article" {
		return errors.New("no such article")
	}
	return nil
}

func (s *Shop) startServices(ctx context.Context) (err error) {
	start := func(group, instance string, handle handler, options ...client.Option) {
		if err == nil {
			_, err = s.consume(ctx, group, instance, handle, append(options, client.StartFromFirst())...)
		}
	}
	start("billing", "billing-1", bill(), client.Subscribe("orders"), client.MaxRetries(2))
	start("shipping", "shipping-1", succeed, client.Subscribe("orders"))
	start("refunds", "refunds-1", succeed, client.Subscribe("orders", "cancelled"))
	start("fraud-check", "fraud-1", screen, client.Subscribe("orders"))
	start("warehouse", "warehouse-1", pick, client.Subscribe("stock"), client.Ordered())
	start("storefront", "storefront-1", succeed, client.Subscribe("prices"), client.Broadcast(s.dir))
	start("mailer", "mailer-1", succeed, client.Subscribe("reminders"))
	// Half of this group has been deployed with another filter.
	start("ledger", "ledger-1", succeed, client.Subscribe("payments", "captured"))
	start("ledger", "ledger-2", succeed, client.Subscribe("payments", "captured", "refunded"))
	return err
}

// retireAnalytics leaves a group that has subscribed and gone. It is paused meanwhile, since a pull
// that the broker still held after its consumer had left would be given the first orders.
func (s *Shop) retireAnalytics(ctx context.Context) error {
	const group = "analytics"
	admin, err := client.NewAdmin(s.cluster...)
	if err != nil {
		return err
	}
	defer admin.Close()
	if err := errors.Join(admin.CreateGroup(ctx, group, client.GroupSettings{}), admin.PauseGroup(ctx, group)); err != nil {
		return err
	}
	analytics, err := s.consume(ctx, group, "analytics-1", succeed, client.Subscribe("orders"), client.StartFromFirst())
	if err != nil {
		return err
	}
	return errors.Join(analytics.Close(ctx), admin.ResumeGroup(ctx, group))
}
