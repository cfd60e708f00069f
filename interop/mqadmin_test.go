package interop

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// mqadmin runs a command, and returns its output with single spaces for white
// space, since releases lay it out differently.
func (s *scene) mqadmin(lib library, args ...string) string {
	s.t.Helper()
	output, err := lib.java(s.t).MQAdmin(s.t.Context(), s.node.nameServer, args...)
	check(s.t, err)
	return strings.Join(strings.Fields(output), " ")
}

// TestMQAdmin is not parallel: each command is a cold JVM that allows its first
// request 3 s, class loading included, and a busy machine takes longer.
func TestMQAdmin(t *testing.T) {
	n := startNode(t, target.Config{})
	for _, lib := range javaLibraries {
		t.Run(lib.name+"/topic", func(t *testing.T) { mqadminCreatesAndShowsATopic(n.newScene(t, 0), lib) })
		t.Run(lib.name+"/group", func(t *testing.T) { mqadminCreatesAGroup(n.newScene(t, 0), lib) })
		t.Run(lib.name+"/query", func(t *testing.T) { mqadminFindsAMessage(n.newScene(t, 0), lib) })
	}
}

func mqadminCreatesAndShowsATopic(s *scene, lib library) {
	expectContains(s.t, "updateTopic", s.mqadmin(lib, "updateTopic", "-c", cluster, "-t", s.topic, "-r", "5", "-w", "3"),
		"create topic to "+s.node.broker+" success")
	expect(s.t, "the route", s.awaitQueueData(), []queueData{{Read: 5, Write: 3, Perm: 6}})
	expectContains(s.t, "topicRoute", s.mqadmin(lib, "topicRoute", "-t", s.topic),
		s.node.broker, `"readQueueNums":5`, `"writeQueueNums":3`)
	expectContains(s.t, "topicList", s.mqadmin(lib, "topicList"), s.topic, "TBW102", cluster)
}

func mqadminCreatesAGroup(s *scene, lib library) {
	s.createTopic(1)
	// A group that creates itself may consume, so one that may not is mqadmin's.
	expectContains(s.t, "updateSubGroup", s.mqadmin(lib, "updateSubGroup", "-b", s.node.broker, "-g", s.group, "-s", "false"),
		"create subscription group to "+s.node.broker+" success")
	expect(s.t, "a pull", call(s.t, s.node.broker, wire.Pull, s.pullFields(0, 0), "").Code, wire.NoPermission)
}

var bodyPath = regexp.MustCompile(`Message Body Path: (\S+)`)

func mqadminFindsAMessage(s *scene, lib library) {
	s.createTopic(4)
	receipt := s.producer(golang).sendTo(queue(3), client.Message{Topic: s.topic, Tag: "paid", Keys: []string{"order-7"}, Body: []byte("sought")})
	s.awaitIndexed()
	expectContains(s.t, "queryMsgByKey", s.mqadmin(lib, "queryMsgByKey", "-t", s.topic, "-k", "order-7"), receipt.UniqueKey+" 3 0")

	output := s.mqadmin(lib, "queryMsgByUniqueKey", "-t", s.topic, "-i", receipt.UniqueKey)
	expectContains(s.t, "queryMsgByUniqueKey", output, "Topic: "+s.topic, "Tags: [paid]", "Keys: [order-7]", "Queue ID: 3")
	path := bodyPath.FindStringSubmatch(output)
	if path == nil {
		s.t.Fatalf("queryMsgByUniqueKey saved no body:\n%s", output)
	}
	body, err := os.ReadFile(path[1])
	check(s.t, err)
	check(s.t, os.Remove(path[1]))
	expect(s.t, "the saved body", string(body), "sought")
}
