package interop

import (
	"math"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// forever is more failures than any limit allows.
const forever = math.MaxInt32

func (s *scene) retryTopic() string      { return "%RETRY%" + s.group }
func (s *scene) deadLetterTopic() string { return "%DLQ%" + s.group }

func (s *scene) poison(body string) client.Message { return s.tagged(client.Poison, body) }

// failingConsumer is consumer, for one that needs its retry topic at once.
func (s *scene) failingConsumer(lib library, c client.ConsumerConfig) *member {
	s.t.Helper()
	if apacheDiffers(s.t, "a client finds a new retry topic only after 30 s") {
		s.withTopic(s.retryTopic(), 1)
	}
	return s.consumer(lib, c)
}

// awaitDeadLetter reads the group's dead letters as another group, and returns
// the one that it must have.
func (s *scene) awaitDeadLetter(lib library, body string) client.Record {
	s.t.Helper()
	reader := s.withNewGroup()
	reader.topic = s.deadLetterTopic()
	s.node.awaitRoute(s.t, reader.topic, brokerA)
	dead := reader.pushConsumer(lib).awaitOnly(body)[0]
	expect(s.t, "the dead letter's RETRY_TOPIC", dead.Properties["RETRY_TOPIC"], s.topic)
	return dead
}

// expectAttempts checks that the deliveries are the first n of one message.
func (s *scene) expectAttempts(deliveries []client.Record, n int, sent client.Receipt) {
	s.t.Helper()
	expect(s.t, "attempts", len(deliveries), n)
	for i, r := range deliveries {
		expect(s.t, "the reconsume count", r.Reconsumes, i)
		expect(s.t, "the topic", r.Topic, s.topic)
		expect(s.t, "the unique key", r.UniqueKey, sent.UniqueKey)
	}
}

func TestFailedMessageComesBackOnTheLadder(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{Filter: client.Poison + " || fine", Failures: 2})
		bystander := s.withNewGroup().pushConsumer(lib)
		message := s.with("third time lucky", "colour", "red")
		message.Tag, message.Keys = client.Poison, []string{"order-1"}
		p := s.producer(lib)
		sent := p.send(message, s.tagged("fine", "behind"))[0]

		got := m.awaitCopies("third time lucky", 3)
		s.expectAttempts(got, 3, sent)
		for _, r := range got[1:] {
			expect(s.t, "the tag, keys and property", []any{r.Tag, r.Keys, r.Properties["colour"]}, []any{message.Tag, message.Keys, "red"})
			expect(s.t, "ORIGIN_MESSAGE_ID", r.Properties["ORIGIN_MESSAGE_ID"], sent.OffsetID)
		}
		// Java's reports take a moment to arrive, so the store time is the safe start.
		expectNotBefore(s.t, got[1], got[0].Stored().Add(firstRetryDelay))
		expectNotBefore(s.t, got[2], got[0].Stored().Add(firstRetryDelay+secondRetryDelay))
		expect(s.t, "deliveries of the message behind", len(m.copies("behind")), 1)
		s.awaitCommitted(1, 2)
		bystander.awaitOnly("third time lucky", "behind")
	})
}

func TestClientsOwnLimitLeadsToADeadLetter(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: forever, MaxReconsumes: 2, RetryLevel: 1})
		sent := s.producer(lib).send(s.poison("hopeless"))[0]
		dead := s.awaitDeadLetter(lib, "hopeless")
		s.expectAttempts(m.awaitCopies("hopeless", 3), 3, sent)
		expect(s.t, "the dead letter's unique key", dead.UniqueKey, sent.UniqueKey)
		expect(s.t, "the dead letter's reconsume count", dead.Reconsumes, 3)
	})
}

func TestSixteenRetriesByDefault(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: forever})
		sent := s.producer(lib).send(s.poison("hopeless"))[0]
		s.awaitDeadLetter(lib, "hopeless")
		s.expectAttempts(m.awaitCopies("hopeless", 17), 17, sent)
	})
}

func TestNegativeRetryLevelGivesUpAtOnce(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: forever, RetryLevel: -1})
		s.producer(lib).send(s.poison("hopeless"))
		s.awaitDeadLetter(lib, "hopeless")
		m.awaitOnly("hopeless")
	})
}

func TestPlainSendToTheRetryTopicStandsInForASendBack(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		p := s.producer(lib)
		s = s.tapped()
		s.tap.SetHooks(wire.Hooks{Answer: func(request *wire.Frame) *wire.Frame {
			if request.Code == wire.SendBack {
				return wire.ReplyTo(request, wire.SystemError)
			}
			return nil
		}})
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: forever, MaxReconsumes: 2})
		sent := p.send(s.poison("hopeless"))[0]
		s.awaitDeadLetter(lib, "hopeless")
		got := m.awaitCopies("hopeless", 3)
		s.expectAttempts(got, 3, sent)
		expectNotBefore(s.t, got[2], got[0].Stored().Add(firstRetryDelay+secondRetryDelay))
	})
}

func TestBodyAtTheSizeLimitIsRetried(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		body := incompressible(4 << 20)
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: 1, RetryLevel: 1})
		sent := s.producerWith(lib, client.ProducerConfig{Uncompressed: true}).send(s.poison(body))[0]
		s.expectAttempts(m.awaitCopies(body, 2), 2, sent)
		expect(s.t, "retried by a send-back", m.records()[1].Properties["ORIGIN_MESSAGE_ID"], sent.OffsetID)
	})
}
