package interop

import (
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

func TestSQL92Filter(t *testing.T) {
	eachStyle(t, 1, func(s *scene, lib library, style client.Style) {
		m := s.consumer(lib, client.ConsumerConfig{
			Style: style, SQL92: true, Filter: "TAGS = 'urgent' OR (amount BETWEEN 10 AND 20 AND NOT (region IN ('north', 'west')))",
		})
		s.producer(lib).send(
			s.with("too small", "amount", "9", "region", "east"),
			s.with("in range", "amount", "10", "region", "east"),
			s.with("wrong region", "amount", "15", "region", "west"),
			s.with("unknown without a region", "amount", "15"),
			s.with("not a number", "amount", "many", "region", "east"),
			s.tagged("other", "wrong tag"),
			s.tagged("urgent", "right tag"),
		)
		m.awaitOnly("in range", "right tag")
	})
}

func TestSQL92FilterSeesDelayedCommittedAndRetriedMessages(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{SQL92: true, Filter: "wanted = TRUE", Failures: 1, RetryLevel: 1})
		p, x := s.producer(lib), s.transactor(lib, client.Undecided)
		x.send(s.with("committed, unwanted", "wanted", "false"), client.Commit)
		x.send(s.with("committed", "wanted", "true"), client.Commit)
		retried := s.with("retried", "wanted", "true")
		retried.Tag = client.Poison
		p.send(retried, s.with("delayed, unwanted", "wanted", "false", "DELAY", "1"), s.with("delayed", "wanted", "true", "DELAY", "1"))
		m.awaitCopies("retried", 2)
		m.awaitOnly("committed", "retried", "retried", "delayed")
	})
}

// badSQL92 goes wrong at its 10th character.
const badSQL92 = "amount > > 1"

// Go does not ask the broker to check its filter.
func TestJavaDoesNotStartWithBadSQL92(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		consumer, err := lib.client(s.t).NewConsumer(client.ConsumerConfig{
			Connection: s.connection, Group: s.group, Topic: s.topic,
			Style: client.Push, Start: client.First, SQL92: true, Filter: badSQL92,
		}, &inbox{scene: s})
		if err == nil {
			s.closeAtEnd(consumer)
			s.t.Fatal("the consumer started")
		}
		position := "position 10"
		if apacheDiffers(s.t, "it words the position otherwise") {
			position = "column 10"
		}
		expectContains(s.t, "the error", err.Error(), "CODE: 23", position)
	})
}

func TestGoGetsNothingWithBadSQL92(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s.producer(lib).send(s.with("unfiltered", "amount", "2"))
		s = s.tapped()
		s.consumer(lib, client.ConsumerConfig{SQL92: true, Filter: badSQL92})
		await(s.t, "an answer to a pull", func() bool { return len(s.pulls()) > 0 && s.pulls()[0].Response != nil })
		answer := s.pulls()[0].Response
		if apacheDiffers(s.t, "it says only that it has no filter") {
			expect(s.t, "the code", answer.Code, wire.NoFilter)
			return
		}
		expect(s.t, "the code", answer.Code, wire.BadSubscription)
		expectContains(s.t, "the remark", answer.Remark, "position 10")
	})
}

// Java pulls for a class filter only from a filter server, and no route names
// one, so no client reaches the broker with this.
func TestClassFilterIsRefused(t *testing.T) {
	t.Parallel()
	s := sharedNode(t).newScene(t, 1)
	s.producer(golang).sendBodies("unfiltered")
	s.awaitReadable(0)
	fields := s.pullFields(0, 0)
	fields["sysFlag"] = "12" // its own subscription, and a class filter
	answer := call(t, s.node.broker, wire.Pull, fields, "")
	if apacheDiffers(t, "it ignores the request for a class filter") {
		expect(t, "the code", answer.Code, wire.Success)
		return
	}
	expect(t, "the pull was served", answer.Code == wire.Success, false)
	expectContains(t, "the remark", answer.Remark, "SQL92")
}
