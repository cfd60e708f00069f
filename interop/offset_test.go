package interop

import (
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
)

func TestOffsetsSurviveAConsumerRestart(t *testing.T) {
	eachStyle(t, 4, func(s *scene, lib library, style client.Style) {
		p := s.producer(golang)
		before, after := numbered("before", 12), numbered("after", 8)
		p.sendBodies(before...)
		m := s.consumer(lib, client.ConsumerConfig{Style: style})
		m.awaitOnly(before...)
		check(s.t, m.Finish())
		s.awaitCommitted(4, 12)

		p.sendBodies(after...)
		s.consumer(lib, client.ConsumerConfig{Style: style}).awaitOnly(after...)
	})
}

func TestEachGroupStartsFromTheFirstOffset(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		want := numbered("backlog", 6)
		s.producer(lib).sendBodies(want...)
		m := s.pushConsumer(lib)
		m.awaitOnly(want...)
		check(s.t, m.Finish())
		s.awaitCommitted(2, 6)
		s.withNewGroup().pushConsumer(lib).awaitOnly(want...)
	})
}

// For the default, see TestTrapLastOffsetGetsAYoungTopicsBacklog.
func TestStrictLastOffsetSkipsTheBacklog(t *testing.T) {
	n := ownNode(t, target.Config{Settings: []string{"strictConsumeFromLastOffset=true"}})
	each(t, libraries, func(t *testing.T, lib library) {
		s := n.newScene(t, 1)
		p := s.producer(lib)
		p.sendBodies("old")
		s.awaitReadable(0)
		last := s.tapped().consumer(lib, client.ConsumerConfig{Start: client.Last})
		last.scene.awaitPull(queue(0), 1)
		p.sendBodies("new")

		if apacheDiffers(t, "it has no such setting") {
			last.awaitOnly("old", "new")
		} else {
			last.awaitOnly("new")
		}
		s.withNewGroup().pushConsumer(lib).awaitOnly("old", "new")
	})
}

func TestNewGroupStartsFromItsTimestamp(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		p := s.producer(lib)
		p.sendBodies("old-0", "old-1")
		// Clients give the time in whole seconds.
		start := time.Now().Truncate(time.Second).Add(time.Second)
		await(s.t, "the next second", func() bool { return time.Now().After(start) })
		p.sendBodies("new-0", "new-1")
		s.awaitReadable(3)

		m := s.consumer(lib, client.ConsumerConfig{Start: client.Timestamp, Timestamp: start.UTC().Format(client.TimestampLayout)})
		if apacheDiffers(s.t, "a young topic is read from its start, whatever the timestamp") {
			m.awaitOnly("old-0", "old-1", "new-0", "new-1")
			return
		}
		m.awaitOnly("new-0", "new-1")
	})
}
