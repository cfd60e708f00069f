//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	queueCount  = 2
	fillerTopic = "filler"
	// farDelay is longer than the log lasts.
	farDelay = 3 * time.Minute
)

// load is the clients: a few senders for each kind of message, which has a topic and a group of its own.
type load struct {
	*trial
	// end, unless zero, is when the run ends. Until then, some timers are set to outlive the log.
	end      time.Time
	log      *os.File
	options  []client.Option
	producer *client.Producer
	closers  []func(context.Context) error
	// storedMillis is the store time of the last plain message that was delivered.
	storedMillis atomic.Int64

	sending sync.RWMutex // held shared by each send
	held    bool
	stop    context.CancelFunc
	running sync.WaitGroup
}

func startLoad(t *trial, end time.Time) (_ *load, err error) {
	ctx, stop := context.WithCancel(t.ctx)
	l := &load{trial: t, end: end, stop: stop}
	if l.log, err = os.Create(filepath.Join(t.dir, "clients.log")); err != nil {
		stop()
		return nil, err
	}
	var nameServers []string
	for _, n := range t.nodes {
		nameServers = append(nameServers, n.addr(nameServerPort))
	}
	l.options = []client.Option{client.NameServers(nameServers...), client.Logger(slog.New(slog.NewTextHandler(l.log, nil)))}
	if err = l.createTopics(); err == nil {
		err = l.connect(ctx)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	for _, k := range kinds {
		for sender := range 2 {
			l.running.Go(func() { l.sendAll(ctx, k, sender) })
		}
	}
	l.running.Go(func() { l.lease(ctx) })
	return l, nil
}

func (l *load) createTopics() error {
	for _, topic := range append(kinds[:len(kinds):len(kinds)], fillerTopic) {
		fields := remoting.Fields{}.With("topic", string(topic)).WithInt("readQueueNums", queueCount).WithInt("writeQueueNums", queueCount).WithInt("perm", 6)
		if err := l.callLeader(remoting.NewRequest(protocol.UpdateTopic, fields, nil)); err != nil {
			return err
		}
	}
	// A lease that a failover cuts short counts as an attempt, and must not end as a dead letter.
	body, err := json.Marshal(map[string]any{"groupName": leased, "retryMaxTimes": 1000})
	if err != nil {
		return err
	}
	return l.callLeader(remoting.NewRequest(protocol.UpdateGroup, nil, body))
}

func (l *load) callLeader(req *remoting.Command) error {
	return l.await(recoveryLimit, func() (err error) {
		if _, err = l.findLeader(l.ctx, l.members()); err == nil {
			_, err = l.leader.Load().call(l.ctx, req)
		}
		return err
	})
}

func (l *load) with(options ...client.Option) []client.Option { return append(options, l.options...) }

func (l *load) connect(ctx context.Context) (err error) {
	// With no resends, a second copy of a message can only be the brokers' doing.
	l.producer, err = client.NewProducer(l.with(client.NoDuplicates(), client.ProducerGroup("chaos"),
		client.Transactions(func(_ context.Context, d *client.Delivery) client.Verdict {
			if rollsBack(idOf(d.Body)) {
				return client.Rollback
			}
			return client.Commit
		}))...)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, l.producer.Close)
	for i, k := range []kind{plain, ordered, ordered, scheduled, transactional, retried} {
		options := l.with(client.Subscribe(string(k)), client.StartFromFirst(), client.Instance(fmt.Sprint(i)))
		if k == ordered {
			options = append(options, client.Ordered())
		}
		consumer, err := client.NewPushConsumer(ctx, string(k), client.Each(l.consume), options...)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, consumer.Close)
	}
	return nil
}

// close may be called again.
func (l *load) close() {
	l.stop()
	l.resume()
	l.running.Wait()
	ctx, cancel := context.WithTimeout(l.ctx, 5*time.Second)
	defer cancel()
	for _, closer := range l.closers {
		_ = closer(ctx) // The ledger is complete.
	}
	_ = l.log.Close()
}

// hold returns once no send is under way.
func (l *load) hold() {
	if !l.held {
		l.held = true
		l.sending.Lock()
	}
}

func (l *load) resume() {
	if l.held {
		l.held = false
		l.sending.Unlock()
	}
}

// fill sends a megabyte that nobody reads.
func (l *load) fill() error {
	body := make([]byte, 1<<20)
	_, _ = rand.Read(body) // It never fails.
	_, err := l.producer.Send(l.ctx, client.Message{Topic: fillerTopic, Body: body})
	return err
}

func bodyOf(id int) []byte { return fmt.Appendf(nil, "%d %s", id, strings.Repeat("x", id%300)) }

func keyOf(id int) string { return fmt.Sprint("m", id) }

// idOf returns -1 for a body that no message has.
func idOf(body []byte) (id int) {
	if _, err := fmt.Sscan(string(body), &id); err != nil || id < 0 || string(bodyOf(id)) != string(body) {
		return -1
	}
	return id
}

func (l *load) sendAll(ctx context.Context, k kind, sender int) {
	pace := 50 * time.Millisecond
	if k == plain {
		pace = 10 * time.Millisecond
	}
	for ctx.Err() == nil {
		l.sending.RLock()
		l.send(ctx, k, sender)
		l.sending.RUnlock()
		time.Sleep(pace)
	}
}

func (l *load) send(ctx context.Context, k kind, sender int) {
	m := client.Message{Topic: string(k)}
	if k == scheduled {
		m.DeliverAt = l.dueTime()
	}
	if k == ordered {
		m.ShardingKey = fmt.Sprint(sender)
	}
	id := l.ledger.begin(k, sender, m.DeliverAt)
	m.Body, m.Keys = bodyOf(id), []string{keyOf(id)}
	var receipt client.Receipt
	var err error
	if k == transactional {
		receipt, err = l.transact(ctx, id, m)
	} else {
		receipt, err = l.producer.Send(ctx, m)
	}
	switch {
	case err == nil:
		l.ledger.acknowledge(id, place{k, receipt.Queue.ID, receipt.Offset})
	case !errors.Is(err, client.ErrUncertain) && ctx.Err() == nil:
		l.ledger.refuse(id)
	}
}

func (l *load) dueTime() time.Time {
	now := time.Now()
	delay := time.Duration(100+now.UnixMicro()%3000) * time.Millisecond
	if now.UnixMicro()%10 == 0 && now.Add(farDelay).Before(l.end) {
		delay += farDelay
	}
	return now.Add(l.skew() + delay).Truncate(time.Millisecond)
}

// transact leaves every third verdict to the broker's check, as it does any that fails.
func (l *load) transact(ctx context.Context, id int, m client.Message) (client.Receipt, error) {
	tx, err := l.producer.Begin(ctx, m)
	switch {
	case err != nil:
		return client.Receipt{}, err
	case awaitsCheck(id):
	case rollsBack(id):
		_ = tx.Rollback(ctx)
	default:
		_ = tx.Commit(ctx)
	}
	return tx.Receipt, nil
}

var errFirstTry = errors.New("every first try fails")

func (l *load) consume(_ context.Context, d *client.Delivery) error {
	id, at := idOf(d.Body), place{kind(d.Queue.Topic), d.Queue.ID, d.Offset}
	if at.topic == plain {
		l.storedMillis.Store(d.StoredAt.UnixMilli())
	}
	if at.topic == ordered {
		defer l.ledger.enter(at)()
		time.Sleep(time.Millisecond)
	}
	if first := l.ledger.deliver(id, at, time.Now()); first && kind(d.Topic) == retried {
		return client.RetryAtLevel(1, errFirstTry)
	}
	l.ledger.finish(id)
	return nil
}
