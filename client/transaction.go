package client

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/contrailmq/contrail/internal/link/trace"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// checkLanes is how many calls of a checker run at once.
const checkLanes = 16

// A Verdict says what is to become of a transaction's message.
type Verdict uint8

// The verdicts. After Undecided the broker asks again, 15 times by default.
const (
	Undecided Verdict = iota
	Commit
	Rollback
)

// A Checker tells a broker what became of the local transaction behind a message whose verdict has
// not arrived. The message may be from any producer of the group, also one that has died, so the
// answer has to come from durable state. Up to 16 calls run at once. A panic counts as [Undecided].
type Checker func(ctx context.Context, d *Delivery) Verdict

// Transaction is a message that is stored, and that no consumer sees until it is committed. Its
// first verdict stands, so a deferred Rollback does no harm after a Commit, even one that failed.
type Transaction struct {
	// Receipt is that of the held message.
	Receipt Receipt

	p        *Producer
	subject  trace.Subject
	addr     string
	position message.Position
	offset   message.QueueOffset

	mu struct {
		sync.Mutex
		verdict   Verdict
		confirmed bool
	}
}

// Begin stores m without delivering it; the producer needs the option [Transactions]. Run the local
// transaction next, and then call Commit or Rollback. If neither reaches the broker, it asks the
// group's [Checker], as it also may after [ErrUncertain] here.
func (p *Producer) Begin(ctx context.Context, m Message) (*Transaction, error) {
	if p.conn.producer.checker == nil {
		return nil, invalidf("Begin needs a producer with the option Transactions")
	}
	s := sending{p: p, half: true}
	if err := s.prepare(ctx, m); err != nil {
		return nil, err
	}
	s.addProperty(message.PropertyHalf, "true")
	s.addProperty(message.PropertyProducerGroup, p.group)
	s.request.SysFlag, s.request.Greet = message.FlagPrepared, p.presence
	receipt, err := s.send(ctx)
	if err != nil {
		return nil, err
	}
	id, ok := message.ParseOffsetID(receipt.OffsetID)
	if !ok {
		return nil, marked{fmt.Errorf("broker %v answered with %.60q, which is not an offset id", s.result.Queue.Broker, receipt.OffsetID), ErrUncertain}
	}
	return &Transaction{
		Receipt: receipt, p: p, subject: p.subject(s.request.Topic, s.uniqueKey, &s.message),
		addr: s.result.Queue.Broker.Addr, position: id.Position, offset: s.result.Offset,
	}, nil
}

// Commit has the message delivered, and waits for the broker to confirm that. An error needs no
// action, since the broker will ask the [Checker].
func (t *Transaction) Commit(ctx context.Context) error { return t.end(ctx, Commit) }

// Rollback discards the message, as Commit delivers it.
func (t *Transaction) Rollback(ctx context.Context) error { return t.end(ctx, Rollback) }

func (t *Transaction) end(ctx context.Context, v Verdict) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.mu.verdict != Undecided && t.mu.verdict != v:
		return invalidf("the transaction of %s has been given the other verdict", t.subject.UniqueKey)
	case t.mu.confirmed:
		return nil // Apache's broker would deliver a second commit too.
	}
	fields := verdictFields(v, t.subject.UniqueKey, false).WithInt("commitLogOffset", int64(t.position)).WithInt("tranStateTableOffset", int64(t.offset))
	err := t.p.call(ctx, t.subject.Topic, t.Receipt.Queue.Broker, protocol.EndTransaction, fields)
	if t.mu.verdict, t.mu.confirmed = v, err == nil; err == nil && t.p.conn.tracer != nil {
		t.p.conn.tracer.Decided(t.subject, t.addr, v == Commit, false)
	}
	return err
}

func verdictFields(v Verdict, uniqueKey string, checked bool) remoting.Fields {
	decision := message.FlagRolledBack
	if v == Commit {
		decision = message.FlagCommitted
	}
	return remoting.Fields{}.WithInt("commitOrRollback", int64(decision)).With("msgId", uniqueKey).With("transactionId", uniqueKey).
		With("fromTransactionCheck", strconv.FormatBool(checked))
}

// stayReachable lets brokers ask a producer that has sent nothing since it was restarted.
func (p *Producer) stayReachable() {
	failing := false
	p.presence.Everywhere(p.sending, p.conn.routeRefresh, func(err error) {
		if err != nil && !failing {
			p.conn.log.Warn("not every broker can ask about transactions; trying again", "group", p.group, "error", err)
		}
		failing = err != nil
	})
}

// serveCheck answers on the connection that asked.
func (p *Producer) serveCheck(conn *remoting.Client, req *remoting.Command) {
	half, err := message.ParseRecord(req.Body)
	if err != nil || p.conn.producer.checker == nil || string(half.Properties().Get(message.PropertyProducerGroup)) != p.group {
		return
	}
	p.conn.later(req, strconv.Itoa(int(p.checks.Add(1)%checkLanes)), func() {
		broker := string(req.Fields.Get("bname"))
		d := p.conn.namespace.delivery(broker, half)
		d.Offset = int64(message.NotQueued)
		subject := p.conn.namespace.subject(p.group, d)
		v := p.check(d)
		if v != Commit && v != Rollback {
			return
		}
		fields := verdictFields(v, subject.UniqueKey, true).With("producerGroup", p.group).With("topic", subject.Topic).With("bname", broker)
		for _, name := range [...]string{"commitLogOffset", "tranStateTableOffset"} {
			fields = fields.With(name, string(req.Fields.Get(name)))
		}
		// If this is lost, the broker asks again.
		if conn.OneWay(p.conn.life, remoting.NewRequest(protocol.EndTransaction, fields, nil)) == nil && p.conn.tracer != nil {
			p.conn.tracer.Decided(subject, half.StoreHost().String(), v == Commit, true)
		}
	})
}

func (p *Producer) check(d *Delivery) Verdict {
	defer p.conn.contain("the checker", new(error))
	return p.conn.producer.checker(p.conn.life, d)
}
