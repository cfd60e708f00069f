package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// mqadmin runs a command, and returns its output with single spaces for white
// space, since releases lay it out differently.
func (s *scene) mqadmin(lib library, args ...string) string {
	s.t.Helper()
	output, err := lib.java(s.t).MQAdmin(s.connection.Credentials, s.node.nameServer, args...)
	check(s.t, err)
	return strings.Join(strings.Fields(output), " ")
}

// A tool is one release's mqadmin in a scene.
type tool struct {
	*scene
	lib library
}

// fill puts the scene's names in the place of $TOPIC, $GROUP, $BROKER, $ADDR and $CLUSTER.
func (m tool) fill(text string) string {
	return strings.NewReplacer("$TOPIC", m.topic, "$GROUP", m.group, "$BROKER", brokerA, "$ADDR", m.node.broker, "$CLUSTER", cluster).Replace(text)
}

func (m tool) output(command string) string {
	m.t.Helper()
	return m.mqadmin(m.lib, strings.Fields(m.fill(command))...)
}

var exception = regexp.MustCompile(`\.\w*Exception`)

// prints runs a command whose output must match every pattern, and show no exception.
func (m tool) prints(command string, patterns ...string) string {
	m.t.Helper()
	output := m.output(command)
	for _, pattern := range patterns {
		if !regexp.MustCompile(m.fill(pattern)).MatchString(output) {
			m.t.Errorf("%s lacks %q:\n%.3000s", command, m.fill(pattern), output)
		}
	}
	if exception.MatchString(output) && !strings.Contains(strings.Join(patterns, ""), "Exception") {
		m.t.Errorf("%s failed:\n%.3000s", command, output)
	}
	return output
}

func (m tool) omits(command, text string) {
	m.t.Helper()
	if output := m.prints(command); strings.Contains(output, m.fill(text)) {
		m.t.Errorf("%s has %q:\n%.3000s", command, m.fill(text), output)
	}
}

func onlyOnContrail(t *testing.T) {
	if onApache() {
		t.Skip("this checks figures and promises that are Contrail's own")
	}
}

// fillQueue sends to queue 0.
func (s *scene) fillQueue(bodies ...string) {
	s.t.Helper()
	p := s.producer(golang)
	for _, body := range bodies {
		p.sendTo(queue(0), s.message(body))
	}
}

// TestMQAdmin gives each release a node of its own, since some commands count or
// change all that a broker has.
func TestMQAdmin(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	each(t, javaLibraries, func(t *testing.T, lib library) {
		n := startNode(t, target.Config{})
		for _, part := range []struct {
			name string
			run  func(tool)
		}{
			{"broker", mqadminShowsABroker}, {"settings", mqadminChangesABroker}, {"topic", mqadminManagesATopic},
			{"group", mqadminManagesAGroup}, {"progress", mqadminShowsAndMovesOffsets}, {"clients", mqadminShowsClients},
			{"query", mqadminFindsAMessage}, {"trace", mqadminShowsATrace}, {"delayed", mqadminShowsDelayedMessages},
		} {
			t.Run(part.name, func(t *testing.T) { part.run(tool{n.newScene(t, 0), lib}) })
		}
	})
}

func mqadminShowsABroker(m tool) {
	m.createTopic(1)
	m.fillQueue("a", "bc", "def")
	m.pull(golang, "*", 1, 32)
	m.prints("clusterList", `$CLUSTER $BROKER 0 $ADDR V5_5_0 \d+\.\d+\(0,0ms`)
	m.prints("clusterList -m", `$CLUSTER $BROKER 0 0 3 2`)
	m.prints("brokerStatus -b $ADDR", `msgPutTotalTodayNow ?: 3 `, `msgGetTotalTodayNow ?: 2 `, `putMessageSizeTotal ?: 6 `)
	m.prints("statsAll -t $TOPIC", `$TOPIC (NO_CONSUMER|$GROUP) .*\d\.\d\d 3 `)
	m.prints("getBrokerConfig -b $ADDR", `brokerName = $BROKER`, `flushDiskType = ASYNC_FLUSH`, `fileReservedTime = 72`)
	m.omits("getBrokerConfig -c $CLUSTER", "storePath")
	_, port, _ := strings.Cut(m.node.nameServer, ":")
	m.prints("getNamesrvConfig -n "+m.node.nameServer, `listenPort = `+port)
}

func mqadminChangesABroker(m tool) {
	m.prints("updateBrokerConfig -b $ADDR -k fileReservedTime -v 168", `update broker config success`)
	m.prints("updateBrokerConfig -b $ADDR -k storePathRootDir -v elsewhere", `Exception`, `CODE: 16 .*cannot be set on a running broker`)
	check(m.t, m.node.Kill())
	m.node.restart(m.t)
	m.prints("getBrokerConfig -b $ADDR", `fileReservedTime = 168`)

	m.createTopic(1)
	m.prints("wipeWritePerm -b $BROKER", `wipe write perm of broker\[$BROKER] in name server\[\S+] OK, [1-9]`)
	expect(m.t, "the route", m.awaitQueueData(), []queueData{{Read: 1, Write: 1, Perm: 4}})
	m.prints("addWritePerm -b $BROKER", `add write perm of broker\[$BROKER] in name server\[\S+] OK, [1-9]`)
	expect(m.t, "the route", m.awaitQueueData(), []queueData{{Read: 1, Write: 1, Perm: 6}})
}

func mqadminManagesATopic(m tool) {
	m.prints("updateTopic -c $CLUSTER -t $TOPIC -r 5 -w 3 -o true", `create topic to $ADDR success`, `set cluster orderConf. isOrder=true, orderConf=\[$BROKER:3]`)
	expect(m.t, "the route", m.awaitQueueData(), []queueData{{Read: 5, Write: 3, Perm: 6}})
	m.prints("topicRoute -t $TOPIC", `$ADDR`, `"readQueueNums":5`, `"writeQueueNums":3`)
	m.prints("topicList", `$TOPIC`, `TBW102`, `$CLUSTER`)
	m.prints("topicClusterList -t $TOPIC", `$CLUSTER`)
	m.prints("sendMessage -t $TOPIC -p hello -k order-1 -c paid -b $BROKER -i 2", `$BROKER 2 SEND_OK`)
	m.prints("topicStatus -t $TOPIC", `$BROKER 1 0 0 $BROKER 2 0 1 20\d\d-`)
	m.visitGroup()
	m.prints("topicList -c", `$CLUSTER $TOPIC $GROUP`)

	dir := m.t.TempDir()
	m.prints("exportMetadata -c $CLUSTER -f "+dir, `export \S+ success`)
	exported, err := os.ReadFile(filepath.Join(dir, "metadata.json"))
	check(m.t, err)
	expectContains(m.t, "the export", strings.Join(strings.Fields(string(exported)), ""),
		`"topicName":"`+m.topic, `"groupName":"`+m.group, `"readQueueNums":5`, `"retryMaxTimes":16`)
	expect(m.t, "the export has a system topic", strings.Contains(string(exported), "TBW102"), false)

	m.prints("updateTopicPerm -c $CLUSTER -t $TOPIC -p 4", `update topic perm from 6 to 4 in $ADDR success`)
	expect(m.t, "the route", m.awaitQueueData(), []queueData{{Read: 5, Write: 3, Perm: 4}})
	m.prints("deleteTopic -c $CLUSTER -t $TOPIC", `delete topic \[$TOPIC] from cluster \[$CLUSTER] success`, `from NameServer success`)
	m.omits("topicList", "$TOPIC")
	m.createTopic(4)
	m.prints("topicStatus -t $TOPIC", `$BROKER 2 1 1 $BROKER 3`)
	m.prints("queryMsgByKey -t $TOPIC -k order-1", `Exception`, `no message`)
	story, notices, _ := m.contrail("why", "order-1") // It fails, since it finds nothing.
	expectContains(m.t, "why", story, "was stored in "+m.topic+", but the topic was deleted at 20")
	expect(m.t, "why calls it never stored", strings.Contains(notices, "never stored"), false)
}

func mqadminManagesAGroup(m tool) {
	m.createTopic(1)
	// A group that creates itself may consume, so one that may not is mqadmin's.
	m.prints("updateSubGroup -b $ADDR -g $GROUP -s false -r 5", `create subscription group to $ADDR success`)
	expect(m.t, "a pull", call(m.t, m.node.broker, wire.Pull, m.pullFields(0, 0), "").Code, wire.NoPermission)
	m.prints("getConsumerConfig -g $GROUP", `groupName = $GROUP`, `consumeEnable = false`, `retryMaxTimes = 5`)
	m.prints("topicList", `%RETRY%$GROUP`)
	m.prints("deleteSubGroup -c $CLUSTER -g $GROUP -r true", `delete subscription group \[$GROUP] from broker \[$ADDR] in cluster \[$CLUSTER] success`)
	m.omits("topicList", "$GROUP")
	m.omits("getConsumerConfig -g $GROUP", "$GROUP")
}

func mqadminShowsAndMovesOffsets(m tool) {
	m.createTopic(1)
	m.fillQueue("a", "b")
	between := time.Now().UnixMilli() + 1
	await(m.t, "a later millisecond", func() bool { return time.Now().UnixMilli() > between })
	m.fillQueue("c", "d", "e")
	m.visitGroup()
	m.prints("skipAccumulatedMessage -g $GROUP -t $TOPIC", `$BROKER 0 5`)
	m.awaitCommitted(1, 5)
	m.prints(fmt.Sprint("resetOffsetByTime -g $GROUP -t $TOPIC -s ", between), `$BROKER 0 2`)
	m.awaitCommitted(1, 2)
	m.prints("consumerProgress -g $GROUP", `$TOPIC $BROKER 0 5 2 3 (0 )?20\d\d-`, `Diff Total: 3`)
	m.prints("consumerProgress", `$GROUP 0 OFFLINE \S+ 3`)
	m.prints("brokerConsumeStats -b $ADDR", `$TOPIC $GROUP $BROKER 0 5 2 3 20\d\d-`)
	m.prints("statsAll -t $TOPIC", `$TOPIC $GROUP 3 \d+\.\d\d 0\.00 5 0`)

	clone := m.withNewGroup()
	m.prints("cloneGroupOffset -s $GROUP -t $TOPIC -d "+clone.group, `clone group offset success`)
	clone.pushConsumer(golang).awaitOnly("c", "d", "e")
}

func mqadminShowsClients(m tool) {
	m.createTopic(1)
	sent := m.producer(golang).send(m.tagged("paid", "a"))[0]
	m.connection.Instance = uniqueName("instance")
	consumer := m.consumer(m.lib, client.ConsumerConfig{Filter: "paid || shipped"})
	consumer.awaitOnly("a")
	m.awaitCommitted(1, 1)
	id := m.memberIDs()[0]
	quoted := regexp.QuoteMeta(id)
	m.prints("consumerConnection -g $GROUP", quoted+` 127\.0\.0\.1:\d+ JAVA V[45]_`, `$TOPIC paid \|\| shipped`,
		`ConsumeType: CONSUME_PASSIVELY MessageModel: CLUSTERING ConsumeFromWhere: CONSUME_FROM_FIRST_OFFSET`)
	m.prints("consumerStatus -g $GROUP -i "+id, `consumerGroup ?: $GROUP`, `#Consumer Offset#.* $TOPIC $BROKER 0 1`)
	m.prints("consumerProgress -g $GROUP -s true", `$TOPIC $BROKER 0 1 1 `+regexp.QuoteMeta(strings.Split(id, "@")[0])+` 0`)
	m.prints(m.queryByID(sent), `consumerGroup=$GROUP, trackType=CONSUMED,`)
	m.prints(m.queryByID(sent)+" -g $GROUP -d "+id, `consumeResult=CR_SUCCESS`)
	consumer.awaitCopies("a", 2)

	m.connection.Instance = uniqueName("instance")
	x := m.transactor(m.lib, client.Undecided)
	x.sendBody("half", client.Commit)
	m.prints("producerConnection -t $TOPIC -g producers-of-$TOPIC", `0001 \S+ 127\.0\.0\.1:\d+ JAVA V[45]_`)
	m.prints("producer -b $ADDR", `producer group \(producers-of-$TOPIC\) instance : clientId=\S+,remoteIP=127\.0\.0\.1:\d+, language=JAVA`)
	check(m.t, consumer.Finish())
	m.prints("consumerConnection -g $GROUP", `Exception`, `CODE: 206`)
}

// queryByID must get an offset id: mqadmin dials the address inside whatever it is given.
func (m tool) queryByID(sent client.Receipt) string {
	if m.lib.name == java4.name {
		return "queryMsgById -i " + sent.OffsetID
	}
	return "queryMsgById -t $TOPIC -i " + sent.OffsetID
}

var bodyPath = regexp.MustCompile(`Message Body Path: (\S+)`)

func mqadminFindsAMessage(m tool) {
	m.createTopic(4)
	sent := m.producer(golang).sendTo(queue(3), client.Message{Topic: m.topic, Tag: "paid", Keys: []string{"order-7"}, Body: []byte("sought")})
	m.prints("queryMsgByKey -t $TOPIC -k order-7", sent.UniqueKey+" 3 0")
	m.prints("printMsg -t $TOPIC", `MSGID: `+sent.UniqueKey+`.* BODY: sought`)
	m.prints("consumeMessage -t $TOPIC -b $BROKER -i 3 -o 0 -c 1", `MSGID: `+sent.UniqueKey+`.* BODY: sought`)
	for _, command := range []string{"queryMsgByUniqueKey -t $TOPIC -i " + sent.UniqueKey, m.queryByID(sent), "queryMsgByOffset -t $TOPIC -b $BROKER -i 3 -o 0"} {
		output := m.prints(command, `Topic: $TOPIC`, `Tags: \[paid]`, `Keys: \[order-7]`, `Queue ID: 3`)
		path := bodyPath.FindStringSubmatch(output)
		if path == nil {
			m.t.Fatalf("%s saved no body:\n%s", command, output)
		}
		body, err := os.ReadFile(path[1])
		check(m.t, err)
		check(m.t, os.Remove(path[1]))
		expect(m.t, "the saved body", string(body), "sought")
	}
}

func mqadminShowsATrace(m tool) {
	m.createTopic(1)
	m.connection.Trace = true
	consumer := m.pushConsumer(m.lib)
	sent := m.producer(m.lib).sendBodies("traced")[0]
	consumer.awaitOnly("traced")
	want := regexp.MustCompile(m.fill(`Pub \S+ \S+ \S+ \S+ \d+ms success.* Sub $GROUP \S+ \S+ \S+ \d+ms success`))
	var output string
	if !becomes(func() bool {
		output = m.output("queryMsgTraceById -i " + sent.UniqueKey)
		return want.MatchString(output)
	}) {
		m.t.Errorf("the trace: %s", output)
	}
}

func mqadminShowsDelayedMessages(m tool) {
	m.createTopic(1)
	m.producer(golang).send(m.with("in an hour", "DELAY", "17"), m.with("in two", "DELAY", "18"), m.with("a timer", "TIMER_DELAY_SEC", "3500"))
	m.prints("topicStatus -t SCHEDULE_TOPIC_XXXX", `$BROKER 15 0 0 $BROKER 16 0 2 20\S+ \S+ $BROKER 17 0 1 20`)
	m.prints("printMsg -t SCHEDULE_TOPIC_XXXX", `REAL_TOPIC=$TOPIC`, `BODY: in an hour`, `BODY: in two`, `BODY: a timer`)
}

// eachOperated runs a scenario for every kind of consumer that shares a topic of one queue.
func eachOperated(t *testing.T, scenario func(tool, *member)) {
	onlyOnContrail(t)
	t.Parallel()
	for _, style := range []client.Style{client.Push, client.Orderly, client.Poll} {
		t.Run(string(style), func(t *testing.T) {
			eachShared(t, libraries, 1, func(s *scene, lib library) {
				m := s.consumer(lib, client.ConsumerConfig{Style: style})
				s.fillQueue("a", "b", "c")
				m.awaitOnly("a", "b", "c")
				scenario(tool{s, java4}, m)
			})
		})
	}
}

func TestAResetReachesRunningConsumers(t *testing.T) {
	eachOperated(t, func(m tool, consumer *member) {
		m.awaitCommitted(1, 3)
		m.prints("resetOffsetByTime -g $GROUP -t $TOPIC -s 1", `$BROKER 0 0`)
		m.fillQueue("d")
		consumer.awaitOnly("a", "b", "c", "a", "b", "c", "d")
		m.awaitCommitted(1, 4)
	})
}

func TestAResetReachesBroadcastingConsumers(t *testing.T) {
	onlyOnContrail(t)
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		consumer := s.consumer(lib, client.ConsumerConfig{Broadcast: true})
		s.fillQueue("a", "b")
		consumer.awaitOnly("a", "b")
		tool{s, java5}.prints("resetOffsetByTime -g $GROUP -t $TOPIC -s 1", `$BROKER 0 0`)
		consumer.awaitCopies("a", 2)
	})
}

func TestRunningConsumersGetARecreatedTopicFromItsFirstMessage(t *testing.T) {
	eachOperated(t, func(m tool, consumer *member) {
		m.prints("deleteTopic -c $CLUSTER -t $TOPIC", `from NameServer success`)
		m.createTopic(1)
		m.fillQueue("d", "e", "f", "g")
		consumer.awaitOnly("a", "b", "c", "d", "e", "f", "g")
		m.awaitCommitted(1, 7)
		m.prints("consumerProgress -g $GROUP", `Diff Total: 0`)
	})
}

func TestRunningConsumersReadAnAddedQueueFromItsStart(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		consumer := s.consumer(lib, client.ConsumerConfig{Start: client.Last})
		consumer.awaitShare(1)
		s.createTopic(2)
		s.producer(golang).sendTo(queue(1), s.message("first in its queue"))
		consumer.awaitOnly("first in its queue")
	})
}

func TestAPausedGroupGetsNothingUntilItIsResumed(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := tool{s.tapped(), java4}
		consumer := m.pushConsumer(lib)
		m.awaitPull(queue(0), 0)
		m.prints("updateSubGroup -b $ADDR -g $GROUP -s false", `success`)
		m.fillQueue("a")
		await(s.t, "a refused pull", func() bool { return m.pullGot(wire.NoPermission) })
		expect(s.t, "messages while it is paused", len(consumer.records()), 0)
		m.prints("updateSubGroup -b $ADDR -g $GROUP -s true", `success`)
		consumer.awaitOnly("a")
	})
}
