package core

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// A lease whose reply was lost is renewed for three hours, unless the repeat of its receive finds it.

func TestARepeatAfterALongOutageGetsTheNextAttempt(t *testing.T) {
	leaseTest(t, func(_ *testing.T, b *testBroker) {
		b.sendKeyed("a b")
		c := b.pusher("one")
		c.Attempt = "x"
		c.takes(1, "a")
		c.live(90 * time.Second)
		c.takes(1, "a#2")
		c.takes(1, "a#2")
	})
}

func TestARepeatIsKnownHoweverBusyItsGroup(t *testing.T) {
	leaseTest(t, func(_ *testing.T, b *testBroker) {
		const others = 8200
		b.sendKeyed("a")
		b.sendMany(others, "b")
		c, busy := b.pusher("one"), b.pusher("two")
		c.Attempt = "x"
		c.takes(1, "a")
		for i := range others {
			busy.Attempt = fmt.Sprint(i)
			busy.ack(busy.takes(1, "b")...)
		}
		c.takes(1, "a")
	})
}

func TestARepeatFindsARedeliveryAfterACrash(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		sent, c := b.send("a"), b.pusher("one")
		c.ack(c.takes(1, "a")...)
		_, err := b.Redeliveries.Redeliver(b.Guard.Anonymous(b.cfg.Addr.Addr()), &protocol.RedeliverRequest{Group: "G", Positions: []message.Position{sent.At.Position}})
		check(t, err)
		c.Attempt = "x"
		c.takes(1, "a")
		c = b.killed().pusher("one")
		c.Attempt = "x"
		c.takes(1, "a")
	})
}

// The broker may not have noticed that the first one's connection is gone.
func TestARepeatEndsTheWaitOfTheReceiveThatItRepeats(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a")
		c, unheard := b.pusher("one"), make(chan int)
		c.ack(c.takes(1, "a")...)
		c.Attempt = "x"
		go func() {
			got, _ := c.receive(1, 10*time.Second)
			unheard <- len(got)
		}()
		synctest.Wait()
		time.AfterFunc(time.Second, func() { b.sendKeyed("b") })
		got, err := c.receive(1, 10*time.Second)
		check(t, err)
		expect(t, "messages for the first, and for its repeat", fmt.Sprint(<-unheard, len(got)), "0 1")
	})
}
