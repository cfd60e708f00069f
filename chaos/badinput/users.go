//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	ordersTopic  = "orders"
	sendInterval = 10 * time.Millisecond
	// Every largeEvery-th order has largeOrder bytes, and so needs the memory that bad input competes for.
	largeEvery, largeOrder = 50, 200 << 10
	// servedWithin is for an order to be sent and consumed.
	servedWithin = 10 * time.Second
)

// users are an ordinary producer and consumer, with the client's default timeouts.
type users struct {
	target   *target
	producer *client.Producer
	consumer *client.PushConsumer
	stop     context.CancelFunc
	sending  sync.WaitGroup

	mu struct {
		sync.Mutex
		last  int
		sends []timedSend
		// owed has the orders that were acknowledged and not yet consumed, and early the reverse.
		owed, early map[string]bool
		failure     error
	}
}

type timedSend struct {
	ended time.Time
	took  time.Duration
}

func startUsers(ctx context.Context, t *target) (_ *users, err error) {
	u := &users{target: t}
	u.mu.owed, u.mu.early = make(map[string]bool), make(map[string]bool)
	at, quiet := client.NameServers(t.nameServer), client.Logger(slog.New(slog.DiscardHandler))
	if u.producer, err = client.NewProducer(at, quiet, client.Compression(client.Uncompressed, 1)); err != nil {
		return nil, err
	}
	u.consumer, err = client.NewPushConsumer(ctx, "billing", client.Each(u.consume), at, quiet, client.Subscribe(ordersTopic), client.StartFromFirst())
	if err != nil {
		return nil, err
	}
	ctx, u.stop = context.WithCancel(ctx)
	u.sending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(sendInterval) {
			u.send(context.WithoutCancel(ctx))
		}
	})
	return u, nil
}

func (u *users) nextKey() (key string, large bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.mu.last++
	return fmt.Sprint("order-", u.mu.last), u.mu.last%largeEvery == 0
}

func (u *users) send(ctx context.Context) (key string) {
	key, large := u.nextKey()
	body, began := []byte(key), time.Now()
	if large {
		body = bytes.Repeat(body, largeOrder/len(body))
	}
	_, err := u.producer.Send(ctx, client.Message{Topic: ordersTopic, Keys: []string{key}, Body: body})
	u.noteSend(key, began, err)
	return key
}

func (u *users) noteSend(key string, began time.Time, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.mu.sends = append(u.mu.sends, timedSend{time.Now(), time.Since(began)})
	if err != nil {
		u.mu.failure = cmp.Or(u.mu.failure, fmt.Errorf("the ordinary send of %s failed: %w", key, err))
	} else if !u.mu.early[key] {
		u.mu.owed[key] = true
	}
}

func (u *users) consume(_ context.Context, d *client.Delivery) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	key := strings.Join(d.Keys, " ")
	if len(d.Body) == 0 || len(bytes.ReplaceAll(d.Body, []byte(key), nil)) > 0 {
		u.mu.failure = cmp.Or(u.mu.failure, fmt.Errorf("%s came with another body", key))
	}
	delete(u.mu.owed, key)
	u.mu.early[key] = true
	return nil
}

// probe demands that an order by each protocol reaches the consumer, that HTTP answers, and that no
// ordinary send has failed.
func (u *users) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, servedWithin)
	defer cancel()
	first, began := u.send(ctx), time.Now()
	second, _ := u.nextKey()
	said, err := u.target.call(ctx, "SendMessage", bytes.NewReader(framed(sendRequest(ordersTopic, second, []byte(second), rpc.Encoding_IDENTITY))))
	if err == nil && !strings.Contains(said, second) {
		err = fmt.Errorf("gRPC said %q", said)
	}
	u.noteSend(second, began, err)
	if said, err := u.target.request(ctx, http.MethodGet, "/api/v1/topics/"+ordersTopic, nil); err != nil || !strings.HasPrefix(said, "200") {
		return fmt.Errorf("an ordinary request to the API got %.200q, %v", said, err) //nolint:errorlint // It may be nil.
	}
	return u.awaitConsumed(ctx, func() bool { return !u.mu.owed[first] && !u.mu.owed[second] })
}

// awaitConsumed polls done under mu, and reports a failure once.
func (u *users) awaitConsumed(ctx context.Context, done func() bool) error {
	for ; ; time.Sleep(time.Millisecond) {
		u.mu.Lock()
		finished, owed, failure := done(), len(u.mu.owed), u.mu.failure
		u.mu.failure = nil
		u.mu.Unlock()
		switch {
		case finished || failure != nil:
			return failure
		case ctx.Err() != nil:
			return fmt.Errorf("%d acknowledged orders have not reached the consumer", owed)
		}
	}
}

func (u *users) slowestSince(began time.Time) (slowest time.Duration) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, s := range u.mu.sends {
		if s.ended.After(began) {
			slowest = max(slowest, s.took)
		}
	}
	return slowest
}

// settle demands that every acknowledged order has been consumed.
func (u *users) settle(ctx context.Context) error {
	u.stop()
	u.sending.Wait()
	ctx, cancel := context.WithTimeout(ctx, servedWithin)
	defer cancel()
	err := u.awaitConsumed(ctx, func() bool { return len(u.mu.owed) == 0 })
	if err == nil {
		log.Printf("all %d ordinary orders were acknowledged and consumed", len(u.mu.sends))
	}
	return err
}

func (u *users) close() {
	u.stop()
	u.sending.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = u.producer.Close(ctx), u.consumer.Close(ctx) // The run has been judged.
}
