package interop

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

const day = 24 * time.Hour

func (s *scene) delayed(body string, level int) client.Message {
	return s.with(body, "DELAY", strconv.Itoa(level))
}

func (s *scene) timed(body string, due time.Time) client.Message {
	return s.with(body, "TIMER_DELIVER_MS", strconv.FormatInt(due.UnixMilli(), 10))
}

// listening returns a consumer that holds a pull on each queue, so that an
// early message would be seen to be early.
func (s *scene) listening(lib library, queues int) *member {
	s.t.Helper()
	s = s.tapped()
	m := s.pushConsumer(lib)
	for id := range queues {
		s.awaitPull(queue(id), 0)
	}
	return m
}

// A schedule is messages, each with its delay.
type schedule []struct {
	message client.Message
	delay   time.Duration
}

// expectKept sends a schedule to the second queue of two, and checks that each
// message comes there once, intact, and not before its time.
func (s *scene) expectKept(lib library, all schedule) {
	s.t.Helper()
	p, m := s.producer(lib), s.listening(lib, 2)
	var want []string
	due, receipts := map[string]time.Time{}, map[string]client.Receipt{}
	for _, entry := range all {
		body := string(entry.message.Body)
		entry.message.Tag = "later"
		want, due[body] = append(want, body), time.Now().Add(entry.delay)
		receipt := p.sendTo(queue(1), entry.message)
		if receipts[body] = receipt; receipt.Queue != *queue(1) || receipt.QueueOffset < 0 {
			s.t.Errorf("the receipt of %q: %+v", body, receipt)
		}
	}
	for i, r := range m.awaitOnly(want...) {
		expectNotBefore(s.t, r, due[string(r.Body)])
		expect(s.t, "the topic, tag and unique key", []string{r.Topic, r.Tag, r.UniqueKey}, []string{s.topic, "later", receipts[string(r.Body)].UniqueKey})
		expect(s.t, "the queue", r.Queue, *queue(1))
		expect(s.t, "the queue offset", r.QueueOffset, int64(i))
	}
}

func TestDelayLevels(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		s.expectKept(lib, schedule{
			{s.delayed("level 2", 2), 5 * time.Second},
			{s.delayed("level 1", 1), time.Second},
			{s.delayed("level 0", 0), 0},
			{s.with("a level overrules a timer", "DELAY", "1", "TIMER_DELAY_SEC", "3600"), time.Second},
		})
	})
}

func TestMessageDelayLevelSetsTheLadder(t *testing.T) {
	eachQuick(t, libraries, 2, func(s *scene, lib library) {
		s.producer(lib).sendTo(queue(1), s.delayed("an hour", 2))
		s.expectKept(lib, schedule{
			{s.delayed("level 4", 4), secondRetryDelay},
			{s.delayed("level 18", 18), 100 * time.Millisecond},
			{s.delayed("beyond the ladder", 99), 100 * time.Millisecond},
		})
	})
}

func TestTimers(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		s.expectKept(lib, schedule{
			{s.with("seconds", "TIMER_DELAY_SEC", "2"), 2 * time.Second},
			{s.with("milliseconds", "TIMER_DELAY_MS", "1500"), 1500 * time.Millisecond},
			{s.with("seconds come first", "TIMER_DELAY_SEC", "1", "TIMER_DELAY_MS", "3600000"), time.Second},
			{s.timed("in the past", time.Now().Add(-time.Hour)), 0},
		})
	})
}

func TestTimersComeAtTheirMillisecond(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		p, m := s.producer(lib), s.listening(golang, 1)
		// Each falls just after a whole second, where rounding either way shows.
		first := time.Now().Truncate(time.Second).Add(2*time.Second + 150*time.Millisecond)
		want := numbered("tick", 5)
		due := func(i int) time.Time { return first.Add(time.Duration(i) * time.Second) }
		sent := map[string]time.Time{}
		for i, body := range slices.Backward(want) {
			p.send(s.timed(body, due(i)))
			sent[body] = time.Now()
		}
		m.awaitOnly(want...)
		var lateness []time.Duration
		for i, body := range want {
			r := m.copies(body)[0]
			expectNotBefore(s.t, r, due(i))
			// Neither a slow producer nor a slow consumer is the broker's lateness.
			lateness = append(lateness, min(r.Stored().Sub(due(i)), r.Stored().Sub(sent[body])))
		}
		// The median forgives a busy machine its stalls.
		slices.Sort(lateness)
		expect(s.t, fmt.Sprintf("the median of %v is late", lateness), lateness[len(lateness)/2] > 400*time.Millisecond,
			apacheDiffers(s.t, "timers wait for the next whole second"))
	})
}

func TestTimersReachAYearAhead(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		horizon := 365 * day
		if apacheDiffers(s.t, "timers reach three days ahead") {
			horizon = 3 * day
		}
		s = s.tapped()
		p := s.producer(lib)
		p.send(s.timed("within reach", time.Now().Add(horizon-time.Minute)))
		for _, m := range []client.Message{
			s.timed("too far", time.Now().Add(horizon+2*day)),
			s.with("no number", "TIMER_DELAY_MS", "soon"),
		} {
			if _, err := p.Send(client.Sync, nil, m); err == nil {
				s.t.Fatalf("%q was accepted", m.Body)
			}
			sends := s.answered(wire.Send, wire.SendShort)
			expect(s.t, "the code for "+string(m.Body), sends[len(sends)-1].Response.Code, wire.MessageIllegal)
		}
		p.send(s.with("behind", "TIMER_DELAY_SEC", "1"))
		s.pushConsumer(lib).awaitOnly("behind")
	})
}

func TestScheduledMessagesComeOnceThroughKill9(t *testing.T) {
	const level2 = 5 * time.Second
	n := ownNode(t, target.Config{})
	s := n.newScene(t, 1)
	// Returns the bodies of a message at a level and of a timer.
	sendPair := func(p producer, name string, level int, delay time.Duration) []string {
		pair := []string{name + " level", name + " timer"}
		p.send(s.delayed(pair[0], level), s.timed(pair[1], time.Now().Add(delay)))
		return pair
	}
	p, watcher := s.producer(golang), s.withNewGroup().pushConsumer(golang)
	released := sendPair(p, "released", 1, time.Second)
	watcher.await(released...)
	check(t, watcher.Close())
	due := time.Now().Add(level2)
	pending := sendPair(p, "pending", 2, level2)

	check(t, n.Kill())
	n.restart(t)
	n.awaitRoute(t, s.topic, brokerA)
	want := slices.Concat(released, pending, sendPair(s.producer(golang), "behind", 2, level2))
	m := s.pushConsumer(golang)
	m.await(want...)
	for _, body := range pending {
		expectNotBefore(t, m.copies(body)[0], due)
	}
	if !apacheDiffers(t, "it may release again what it released in its last seconds") {
		m.awaitOnly(want...)
	}
}

func expectRecallRefused(p producer, what, handle string) {
	t := p.scene.t
	t.Helper()
	_, err := p.Recall(p.scene.topic, handle)
	if err == nil {
		t.Fatalf("the recall of %s succeeded", what)
	}
	expectContains(t, "the error for "+what, err.Error(), "CODE: 604")
}

func TestRecall(t *testing.T) {
	eachShared(t, []library{java5}, 1, func(s *scene, lib library) {
		p, m := s.producer(lib), s.pushConsumer(lib)
		expect(s.t, "an ordinary message's handle", p.sendBodies("ordinary")[0].RecallHandle, "")
		due := time.Now().Add(6 * time.Second)
		receipts := p.send(s.timed("recalled", due), s.timed("kept", due), s.timed("behind", due.Add(time.Second)))
		uniqueKey, err := p.Recall(s.topic, receipts[0].RecallHandle)
		check(s.t, err)
		expect(s.t, "the key recalled", uniqueKey, receipts[0].UniqueKey)
		_, err = p.Recall(s.topic, receipts[0].RecallHandle) // As a client does after a timeout.
		check(s.t, err)
		m.awaitOnly("ordinary", "kept", "behind")
		expectRecallRefused(p, "a delivered message", receipts[1].RecallHandle)
	})
}

func TestRecallsAndHandlesSurviveKill9(t *testing.T) {
	// The timers must outlast a restart on a busy machine.
	delay := 20 * time.Second
	if onApache() {
		delay = 40 * time.Second
	}
	n := ownNode(t, target.Config{Settings: []string{"recallMessageEnable=true"}})
	s := n.newScene(t, 1)
	p := s.producer(java5)
	p.sendBodies("ordinary") // a cold client would use up the delay
	due := time.Now().Add(delay)
	receipts := p.send(s.timed("recalled before", due), s.timed("recalled after", due), s.timed("behind", due.Add(time.Second)))
	_, err := p.Recall(s.topic, receipts[0].RecallHandle)
	check(t, err)
	check(t, n.Kill())
	n.restart(t)
	n.awaitRoute(t, s.topic, brokerA)
	_, err = s.producer(java5).Recall(s.topic, receipts[1].RecallHandle)
	check(t, err)
	s.pushConsumer(golang).awaitOnly("ordinary", "behind")
}
