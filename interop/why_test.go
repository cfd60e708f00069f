package interop

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
)

// contrail runs a command of ours against the scene's node, and returns all that it printed.
func (s *scene) contrail(args ...string) (output, notices string, err error) {
	s.t.Helper()
	ours, ok := run.target.(target.Contrail)
	if !ok {
		s.t.Skip("Apache does not serve Contrail's own commands")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), ours.Binary, append(args, "-n", s.node.nameServer)...)
	cmd.Stderr = &stderr
	cmd.Env = append(cmd.Environ(), "CONTRAIL_ACCESS_KEY="+s.connection.AccessKey, "CONTRAIL_SECRET_KEY="+s.connection.SecretKey)
	stdout, err := cmd.Output()
	return string(stdout), stderr.String(), err
}

func (s *scene) mustContrail(args ...string) string {
	s.t.Helper()
	output, notices, err := s.contrail(args...)
	if err != nil {
		s.t.Fatalf("contrail %q: %v\n%s%s", args, err, output, notices)
	}
	return output
}

// awaitOutcome waits until `contrail why` gives the scene's group an outcome and evidence, such
// as "consumed inferred", with a reason that has some text.
func (s *scene) awaitOutcome(key, want, reason string) {
	s.t.Helper()
	var output string
	if !becomes(func() bool {
		var story struct {
			Groups []struct{ Outcome, Evidence, Reason string }
		}
		output = s.mustContrail("why", key, "--topic", s.topic, "--group", s.group, "--json")
		check(s.t, json.Unmarshal([]byte(output), &story))
		g := story.Groups
		return len(g) == 1 && g[0].Outcome+" "+g[0].Evidence == want && strings.Contains(g[0].Reason, reason)
	}) {
		s.t.Fatalf("want %s, because of %q; got %s", want, reason, output)
	}
}

func (s *scene) order(tag, key string) client.Message {
	m := s.keyed("close "+key, key)
	m.Tag = tag
	return m
}

func TestWhyFollowsAnOrderToItsDeadLetterAndBack(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.mustContrail("send", s.topic, "warm-up", "--tag", "other")
		audit := s.withNewGroup()
		bystander := audit.pushConsumer(lib)
		m := s.consumer(lib, client.ConsumerConfig{Filter: client.Poison + " || fine", Failures: forever, MaxReconsumes: 1, RetryLevel: 1})
		s.producer(lib).send(s.order(client.Poison, "order-1"), s.order("fine", "order-2"), s.order("other", "order-3"))

		s.awaitOutcome("order-1", "dead-lettered seen", "after 2 failed attempts")
		s.awaitOutcome("order-2", "consumed inferred", "delivered to "+s.memberIDs()[0])
		s.awaitOutcome("order-3", "filtered seen", client.Poison+" || fine")
		audit.awaitOutcome("order-1", "consumed inferred", "")
		expectContains(s.t, "the dead letters", s.mustContrail("dlq", "list", "--group", s.group), "key=order-1")

		check(s.t, m.Finish())
		s.mustContrail("redeliver", "order-1", "--topic", s.topic, "--group", s.group)
		s.mustContrail("dlq", "redrive", "--group", s.group, "--outcome", "filtered", "--topic", s.topic, "--key", "order-3")
		expectContains(s.t, "a redrive afterwards", s.mustContrail("dlq", "redrive", "--group", s.group), "already-redelivered")
		s.awaitOutcome("order-1", "waiting seen", "no consumer of the group has been online since")

		for _, r := range s.consumer(lib, client.ConsumerConfig{Filter: "fine"}).awaitOnly("close order-1", "close order-3") {
			expect(s.t, "the topic of a redelivery", r.Topic, s.topic)
		}
		s.awaitOutcome("order-1", "consumed inferred", "redelivered at")
		bystander.awaitOnly("warm-up", "close order-1", "close order-2", "close order-3")
	})
}

func TestWhySaysThatALateGroupSkippedIt(t *testing.T) {
	n := ownNode(t, target.Config{Settings: []string{"strictConsumeFromLastOffset=true"}})
	each(t, libraries, func(t *testing.T, lib library) {
		s := n.newScene(t, 1)
		s.producer(lib).send(s.order("fine", "order-1"))
		m := s.consumer(lib, client.ConsumerConfig{Start: client.Last})
		s.awaitOutcome("order-1", "skipped inferred", "started later")
		s.mustContrail("dlq", "redrive", "--group", s.group, "--outcome", "skipped", "--topic", s.topic)
		m.awaitOnly("close order-1")
	})
}

func TestWhyNamesWhatBlocksAnOrderedQueue(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.producer(lib).send(s.order(client.Poison, "order-1"), s.order("fine", "order-2"))
		s.consumer(lib, client.ConsumerConfig{Style: client.Orderly, Failures: forever}).awaitCopies("close order-1", 2)
		s.awaitOutcome("order-1", "delivered seen", "blocked on it")
		s.awaitOutcome("order-2", "waiting inferred", "(key order-1), which "+s.memberIDs()[0])
		_, notices, err := s.contrail("redeliver", "order-2", "--topic", s.topic, "--group", s.group)
		check(s.t, err)
		expectContains(s.t, "the warning", notices, "out of order")
	})
}

func TestGroupsWithoutARetryTopicNeedRepublishing(t *testing.T) {
	for want, config := range map[string]client.ConsumerConfig{"unknown inferred": {Broadcast: true}, "consumed inferred": {Style: client.Poll}} {
		t.Run(want, func(t *testing.T) {
			eachShared(t, libraries, 1, func(s *scene, lib library) {
				m := s.consumer(lib, config)
				s.producer(lib).send(s.order("fine", "order-1"))
				s.awaitOutcome("order-1", want, "delivered to")
				output, _, err := s.contrail("redeliver", "order-1", "--topic", s.topic, "--group", s.group)
				if err == nil || !strings.Contains(output, "--republish") {
					s.t.Errorf("a redelivery gave %v: %s", err, output)
				}
				s.mustContrail("redeliver", "order-1", "--topic", s.topic, "--group", s.group, "--republish")
				m.awaitCopies("close order-1", 2)
			})
		})
	}
}
