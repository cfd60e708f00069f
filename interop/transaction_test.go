package interop

import (
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

func TestOnlyCommittedMessagesAreDelivered(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m, x := s.pushConsumer(lib), s.transactor(lib, client.Undecided)
		half := x.sendBody("undecided", client.Undecided)
		x.sendBody("rolled back", client.Rollback)
		message := s.with("committed", "colour", "red")
		message.Tag, message.Keys = "paid", []string{"order-1"}
		sent := x.send(message, client.Commit)

		r := m.awaitOnly("committed")[0]
		expect(s.t, "the message", []any{r.Topic, r.Tag, r.Keys, r.Properties["colour"], r.UniqueKey},
			[]any{s.topic, "paid", message.Keys, "red", sent.UniqueKey})
		expect(s.t, "TRAN_MSG, from which Java takes a transaction id", r.Properties["TRAN_MSG"], "true")
		expect(s.t, "the queue offset", r.QueueOffset, 0)

		s.commit(half.end)
		m.awaitOnly("committed", "undecided")
	})
}

func TestCommittedMessageGoesToTheQueueInItsReceipt(t *testing.T) {
	eachShared(t, libraries, 4, func(s *scene, lib library) {
		m, x := s.pushConsumer(lib), s.transactor(lib, client.Undecided)
		for _, body := range numbered("m", 4) {
			sent := x.sendBody(body, client.Commit)
			expect(s.t, "the queue", m.awaitCopies(body, 1)[0].Queue, sent.Queue)
			expect(s.t, "the receipt's offset is negative", sent.QueueOffset < 0, false)
		}
	})
}

func TestCheckSettlesAnUndecidedMessage(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		m, x := s.pushConsumer(lib), s.transactor(lib, client.Commit)
		x.sendBody("committed", client.Commit)
		x.sendBody("rolled back", client.Rollback)
		start := time.Now()
		sent := x.send(s.tagged("paid", "undecided"), client.Undecided)

		asked := x.checks.awaitCopies("undecided", 1)[0]
		expect(s.t, "the message checked", []string{asked.Topic, asked.Tag, asked.UniqueKey}, []string{s.topic, "paid", sent.UniqueKey})
		expectNotBefore(s.t, asked, start.Add(checkTimeout))
		x.sendBody("behind", client.Undecided)
		m.awaitOnly("committed", "undecided", "behind")
		expect(s.t, "the messages checked", x.checked(), []string{"behind", "undecided"})
	})
}

func TestCheckRollsBack(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		x := s.transactor(lib, client.Rollback)
		first := x.sendBody("first", client.Undecided)
		await(s.t, "the answer to a check", func() bool { return len(x.requestsAbout(wire.EndTransaction, first.Receipt)) > 1 })
		// A slow client may have been asked twice. This round trip follows its answer.
		x.sendBody("second", client.Undecided)
		checks := len(x.requestsAbout(wire.CheckTransaction, first.Receipt))
		x.checks.await("second")
		x.sendBody("behind", client.Commit)
		s.pushConsumer(lib).awaitOnly("behind")
		expect(s.t, "checks of the first message", len(x.requestsAbout(wire.CheckTransaction, first.Receipt)), max(checks, 1))
	})
}

func TestFirstCheckComesAtTheDefaultTimeout(t *testing.T) {
	const timeout, interval = 6 * time.Second, 30 * time.Second
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		x := s.transactor(lib, client.Commit)
		start := time.Now()
		x.sendBody("undecided", client.Undecided)
		asked := x.checks.await("undecided")[0]
		expectNotBefore(s.t, asked, start.Add(timeout))
		if wait := asked.Arrived.Sub(start); !apacheDiffers(s.t, "a check waits for the next scan") && wait > interval/2 {
			s.t.Errorf("the first check came after %v", wait)
		}
	})
}

func TestChecksRunOut(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		x := s.transactor(lib, client.Undecided)
		start := time.Now()
		x.sendBody("undecided", client.Undecided)
		for i, asked := range x.checks.awaitCopies("undecided", checkMax) {
			// Apache's scans keep their own time, but are no closer together.
			expectNotBefore(s.t, asked, start.Add(checkTimeout+time.Duration(i)*checkInterval))
		}
		x.sendBody("clock", client.Undecided)
		x.checks.awaitCopies("clock", 2)
		expect(s.t, "checks", len(x.checks.copies("undecided")), checkMax)
		x.sendBody("behind", client.Commit)
		s.pushConsumer(lib).awaitOnly("behind")
	})
}

func TestImmunityTimePutsOffTheFirstCheck(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		x := s.transactor(lib, client.Commit)
		start := time.Now()
		x.send(s.with("immune", "CHECK_IMMUNITY_TIME_IN_SECONDS", "4"), client.Undecided)
		expectNotBefore(s.t, x.checks.await("immune")[0], start.Add(4*time.Second))
		s.pushConsumer(lib).awaitOnly("immune")
	})
}

func TestFirstVerdictIsFinal(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m, x := s.pushConsumer(lib), s.transactor(lib, client.Undecided)
		rolledBack := x.sendBody("rolled back", client.Rollback)
		committed := x.sendBody("committed", client.Commit)
		m.awaitOnly("committed")
		s.commit(committed.end)
		s.commit(rolledBack.end)
		s.producer(lib).sendBodies("behind")
		if apacheDiffers(s.t, "every commit delivers the message") {
			m.awaitOnly("committed", "committed", "rolled back", "behind")
		} else {
			m.awaitOnly("committed", "behind")
		}
	})
}

func TestChecksAreNotCountedWithoutAProducer(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		gone := s.transactor(lib, client.Undecided)
		gone.sendBody("orphan", client.Undecided)
		check(s.t, gone.Close())
		s.outlastChecks()

		s.transactor(lib, client.Commit).sendBody("behind", client.Undecided)
		if m := s.pushConsumer(lib); apacheDiffers(s.t, "it has used up its checks on nobody, and the message is lost") {
			m.awaitOnly("behind")
		} else {
			m.awaitOnly("orphan", "behind")
		}
	})
}

// Java does not send a delay in a transaction.
func TestCommittedMessageKeepsItsDelay(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		m, x := s.listening(lib, 1), s.transactor(lib, client.Undecided)
		start := time.Now()
		x.send(s.delayed("rolled back", 1), client.Rollback)
		x.send(s.delayed("undecided", 1), client.Undecided)
		x.send(s.delayed("level", 1), client.Commit)
		x.send(s.timed("timer", start.Add(2*time.Second)), client.Commit)
		s.producer(lib).send(s.with("behind", "TIMER_DELAY_SEC", "4"))
		if apacheDiffers(s.t, "it accepts such a message and never delivers it") {
			m.awaitOnly("behind")
			return
		}
		m.awaitOnly("level", "timer", "behind")
		expectNotBefore(s.t, m.copies("level")[0], start.Add(time.Second))
		expectNotBefore(s.t, m.copies("timer")[0], start.Add(2*time.Second))
	})
}

func TestVerdictsSurviveKill9(t *testing.T) {
	// No message may run out of checks on a slow machine.
	n := ownNode(t, target.Config{Settings: checkSettings(1000)})
	var scenes []*scene
	var settled [][]*wire.Frame
	for _, lib := range libraries {
		s := n.newScene(t, 1)
		x := s.transactor(lib, client.Undecided)
		x.sendBody("undecided", client.Undecided)
		ends := []*wire.Frame{x.sendBody("rolled back", client.Rollback).end, x.sendBody("committed", client.Commit).end}
		await(t, "the commit", func() bool { return call(t, n.broker, wire.Pull, s.pullFields(0, 0), "").Code == wire.Success })
		check(t, x.Close())
		scenes, settled = append(scenes, s), append(settled, ends)
	}
	check(t, n.Kill())
	n.restart(t)

	for i, lib := range libraries {
		s := scenes[i]
		n.awaitRoute(t, s.topic, brokerA)
		x, m := s.transactor(lib, client.Commit), s.pushConsumer(lib)
		x.sendBody("behind", client.Undecided)
		want := []string{"committed", "undecided", "behind"}
		m.await(want...)
		if apacheDiffers(t, "it may forget the verdicts of its last moments, and ask again") {
			continue
		}
		for _, end := range settled[i] {
			s.commit(end)
		}
		s.producer(lib).sendBodies("last")
		m.awaitOnly(append(want, "last")...)
		expect(t, "the messages checked", x.checked(), []string{"behind", "undecided"})
	}
}
