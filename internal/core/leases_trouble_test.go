package core

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
)

// flip damages a delivered message in the log, or mends it again.
func (b *testBroker) flip(d lease.Delivery) {
	b.disk.FlipBit(b.t, "/data/commitlog/00000000000000000000", int64(d.Record.End()-2))
}

func (c *borrower) meetsDamage() {
	c.t.Helper()
	if got, err := c.receive(32, 0); len(got) > 0 || !errors.Is(err, disk.ErrDamaged) {
		c.t.Fatalf("a receive got %d messages, and the error %v", len(got), err)
	}
}

func TestAnUnreadableLeaseHoldsUpNoOtherMessage(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a b c")
		c := b.borrower("one")
		damaged := c.takes(2, "a b")[0]
		b.flip(damaged)
		pass(invisible)
		c.ack(c.takes(1, "b#2")...)
		c.ack(c.takes(1, "c")...)
		c.meetsDamage()
		b.flip(damaged)
		pass(5 * time.Second)
		c.takes(32, "a#2")
	})
}

func TestAnUnreadableLeaseHoldsUpItsOwnMessageGroup(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.configureGroup(func(g *control.GroupConfig) { g.Ordered = true })
		b.sendKeyed("a1 a2")
		c := b.borrower("one")
		damaged := c.takes(32, "a1 a2")[0]
		b.flip(damaged)
		pass(invisible)
		b.sendKeyed("a3 b1")
		c.takes(32, "b1")
		c.meetsDamage()
		b.flip(damaged)
		pass(5 * time.Second)
		c.takes(32, "a1#2 a2#2 a3")
	})
}

func TestAnUnreadableLeaseKeepsNoOtherFromBeingBuried(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.configureGroup(func(g *control.GroupConfig) { g.MaxRetries = 0 })
		b.sendKeyed("a b c")
		c := b.borrower("one")
		damaged := c.takes(2, "a b")[0]
		b.flip(damaged)
		pass(invisible)
		c.takes(32, "c")
		expect(t, "the dead letters", b.bodies(message.DeadLetterPrefix+"G"), "b")
		expect(t, "a burial fails", errors.Is(b.Leases.Bury("G", damaged.Handle, 0), disk.ErrDamaged), true)
	})
}

func TestARepeatGivesBackWhatItCannotRead(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a b")
		c := b.pusher("one")
		c.Attempt = "first"
		b.flip(c.takes(32, "a b")[0])
		c.takes(32, "b#2")
	})
}

func TestAReaderOfDeadLettersGetsItsOwnRedrives(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		join := func(topic string) *borrower {
			c := b.borrower(topic)
			m := member(topic)
			m.Leases, m.Subscriptions = true, []control.Subscription{{Topic: topic, Filter: control.Filter{Language: filter.Tags}}}
			check(t, c.presence.Join(m, time.Now()))
			c.Topic = topic
			return c
		}
		b.send("creates the topic")
		mourner, other := join(message.DeadLetterPrefix+"A"), join("U")
		check(t, b.Admin.Unsubscribe("G", "T"))
		check(t, b.Retries.SendBack(retry.Failure{Group: "A", Position: b.send("a").At.Position, Level: -1}))
		_, done := b.submit("U", "u")
		check(t, <-done)
		check(t, b.Leases.Bury("G", other.takes(1, "u")[0].Handle, 0))
		check(t, b.Leases.Bury("G", mourner.takes(1, "a")[0].Handle, 0))

		req := protocol.RedeliverRequest{Group: "G"}
		for _, r := range b.records(message.DeadLetterPrefix + "G") {
			req.Positions = append(req.Positions, r.Position())
		}
		_, err := b.Redeliveries.Redeliver(b.Guard.Anonymous(b.cfg.Addr.Addr()), &req)
		check(t, err)
		mourner.takes(32, "a")
		other.takes(32, "u")
	})
}

// slowUndertaker lets a test act while a dead letter is being made.
type slowUndertaker struct {
	retry.Groups
	meanwhile func()
}

func (s slowUndertaker) DeadLetterTopic(g *control.GroupConfig) (*state.Topic, error) {
	s.meanwhile()
	return s.Groups.DeadLetterTopic(g)
}

func TestAMessageIsNotDeliveredAgainWhileItIsBuried(t *testing.T) {
	b := lone(t)
	b.sendKeyed("a")
	c := b.borrower("one")
	first := c.takes(1, "a")[0]
	c.postpone(first, 0)
	var running sync.WaitGroup
	b.Retries.Groups = slowUndertaker{b.Groups, rival(&running, func() {
		if got, err := c.receive(1, 0); len(got) > 0 || err != nil {
			t.Errorf("a receive got %d messages, and the error %v", len(got), err)
		}
	})}
	check(t, b.Leases.Bury("G", first.Handle, 0))
	running.Wait()
	expect(t, "the dead letters", b.bodies(message.DeadLetterPrefix+"G"), "a")
}
