package interop

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// A scene is one scenario's part of a node: a topic and a group that nobody
// else uses. Clients made from it end with the test. It is a value to copy and
// change, for clients that need another topic, group or connection.
type scene struct {
	t            *testing.T
	node         *node
	topic, group string
	connection   client.Connection
	tap          *wire.Tap // set by tapped
}

var lastName atomic.Int64

func uniqueName(prefix string) string { return fmt.Sprintf("%s-%04d", prefix, lastName.Add(1)) }

// newScene creates the scene's topic too, unless queues is 0.
func (n *node) newScene(t *testing.T, queues int) *scene {
	t.Helper()
	s := &scene{t: t, node: n, topic: uniqueName("topic"), group: uniqueName("group")}
	s.connection.NameServer = n.nameServer
	if queues > 0 {
		s.createTopic(queues)
	}
	return s
}

func (s *scene) createTopic(queues int) {
	s.t.Helper()
	s.node.createTopic(s.t, s.topic, queues)
	s.node.awaitRoute(s.t, s.topic, brokerA)
}

// in returns the scene for a subtest.
func (s scene) in(t *testing.T) *scene {
	s.t = t
	return &s
}

// withNewGroup returns the scene with a group that has never been used.
func (s scene) withNewGroup() *scene {
	s.group = uniqueName("group")
	return &s
}

// withTopic creates a topic, and returns the scene with it.
func (s scene) withTopic(topic string, queues int) *scene {
	s.t.Helper()
	s.topic = topic
	s.createTopic(queues)
	return &s
}

func (s *scene) closeAtEnd(c io.Closer) {
	s.t.Cleanup(func() {
		if err := c.Close(); err != nil {
			s.t.Error(err)
		}
	})
}

func (s *scene) message(body string) client.Message {
	return client.Message{Topic: s.topic, Body: []byte(body)}
}

func (s *scene) messages(bodies ...string) []client.Message {
	var all []client.Message
	for _, body := range bodies {
		all = append(all, s.message(body))
	}
	return all
}

func (s *scene) tagged(tag, body string) client.Message {
	m := s.message(body)
	m.Tag = tag
	return m
}

func (s *scene) keyed(body string, keys ...string) client.Message {
	m := s.message(body)
	m.Keys = keys
	return m
}

// with returns a message that has properties, given as names and values in turn.
func (s *scene) with(body string, properties ...string) client.Message {
	m := s.message(body)
	m.Properties = map[string]string{}
	for pair := range slices.Chunk(properties, 2) {
		m.Properties[pair[0]] = pair[1]
	}
	return m
}

func queue(id int) *client.Queue { return &client.Queue{Broker: brokerA, ID: id} }

// A producer sends in a scene, and ends the test if it cannot.
type producer struct {
	client.Producer
	scene *scene
}

func (s *scene) producer(lib library) producer {
	s.t.Helper()
	return s.compressingProducer(lib, "")
}

func (s *scene) compressingProducer(lib library, codec string) producer {
	s.t.Helper()
	return s.producerWith(lib, client.ProducerConfig{Codec: codec})
}

func (s *scene) producerWith(lib library, c client.ProducerConfig) producer {
	s.t.Helper()
	c.Connection = s.connection
	p, err := lib.client(s.t).NewProducer(c)
	check(s.t, err)
	s.closeAtEnd(p)
	return producer{p, s}
}

// sendTo sends one message or one batch; nil leaves the queue to the client.
func (p producer) sendTo(to *client.Queue, messages ...client.Message) client.Receipt {
	p.scene.t.Helper()
	receipt, err := p.Send(client.Sync, to, messages...)
	check(p.scene.t, err)
	return receipt
}

// send sends the messages one by one.
func (p producer) send(messages ...client.Message) []client.Receipt {
	p.scene.t.Helper()
	var receipts []client.Receipt
	for _, m := range messages {
		receipts = append(receipts, p.sendTo(nil, m))
	}
	return receipts
}

// sendBodies sends a message for each body. Only Go takes the queues strictly in
// turn: Java keeps a turn for each thread.
func (p producer) sendBodies(bodies ...string) []client.Receipt {
	p.scene.t.Helper()
	return p.send(p.scene.messages(bodies...)...)
}

func (s *scene) pull(lib library, filter string, offset int64, limit int) client.PullResult {
	s.t.Helper()
	result, err := lib.client(s.t).Pull(client.PullRequest{
		Connection: s.connection, Group: s.group, Topic: s.topic,
		Filter: filter, Queue: *queue(0), Offset: offset, Max: limit,
	})
	check(s.t, err)
	return result
}

// pullFields make a pull from queue 0 that carries its own subscription, and
// may be held for a time.
func (s *scene) pullFields(offset int64, holdMillis int) wire.Fields {
	return wire.Fields{
		"consumerGroup": s.group, "topic": s.topic, "queueId": "0", "queueOffset": strconv.FormatInt(offset, 10),
		"maxMsgNums": "32", "sysFlag": "6", "commitOffset": "0", "suspendTimeoutMillis": strconv.Itoa(holdMillis),
		"subscription": "*", "subVersion": "0", "expressionType": "TAG",
	}
}

// awaitReadable waits for a pull to find the message at an offset of queue 0.
// Contrail needs no wait, and gets none.
func (s *scene) awaitReadable(offset int64) {
	s.t.Helper()
	if apacheDiffers(s.t, "queues lag behind acknowledgements") {
		await(s.t, "the queue to catch up", func() bool {
			return call(s.t, s.node.broker, wire.Pull, s.pullFields(offset, 0), "").Code == wire.Success
		})
	}
}

// awaitCommitted waits until the group's offsets on the broker add up to total.
func (s *scene) awaitCommitted(queues int, total int64) {
	s.t.Helper()
	var sum int64
	if !becomes(func() bool {
		sum = 0
		for id := range queues {
			sum += max(0, call(s.t, s.node.broker, wire.QueryOffset, wire.Fields{
				"consumerGroup": s.group, "topic": s.topic, "queueId": strconv.Itoa(id),
			}, "").Fields.Int("offset"))
		}
		return sum == total
	}) {
		s.t.Fatalf("the committed offsets add up to %d, want %d", sum, total)
	}
}

// memberIDs returns the group's member list, which is empty on an error code.
func (s *scene) memberIDs() []string {
	s.t.Helper()
	response := call(s.t, s.node.broker, wire.ConsumerList, wire.Fields{"consumerGroup": s.group}, "")
	if response.Code != wire.Success {
		return nil
	}
	return memberList(s.t, response)
}

func memberList(t *testing.T, response *wire.Frame) []string {
	t.Helper()
	var body struct {
		IDs []string `json:"consumerIdList"`
	}
	check(t, json.Unmarshal(response.Body, &body))
	return body.IDs
}

// An admin finds messages in a scene, and ends the test at an error.
type admin struct {
	client.Admin
	scene *scene
}

func (s *scene) admin(lib library) admin {
	s.t.Helper()
	a, err := lib.java(s.t).NewAdmin(s.connection)
	check(s.t, err)
	s.closeAtEnd(a)
	return admin{a, s}
}

func (a admin) view(offsetID string) client.Record {
	a.scene.t.Helper()
	record, err := a.View(a.scene.topic, offsetID)
	check(a.scene.t, err)
	return record
}

// query asks for up to 1,000 messages of the scene's topic from any time,
// unless q says otherwise.
func (a admin) query(q client.Query) []client.Record {
	a.scene.t.Helper()
	q.Topic, q.Max, q.EndMillis = cmp.Or(q.Topic, a.scene.topic), cmp.Or(q.Max, 1000), cmp.Or(q.EndMillis, math.MaxInt64)
	records, err := a.Query(q)
	check(a.scene.t, err)
	return records
}

func (a admin) find(index client.Index, key string) []client.Record {
	a.scene.t.Helper()
	return a.query(client.Query{Index: index, Key: key})
}

// awaitIndexed waits for the index to cover all that the scene's broker has
// acknowledged. Contrail needs no wait, and gets none.
func (s *scene) awaitIndexed() {
	s.t.Helper()
	if apacheDiffers(s.t, "the index lags behind acknowledgements") {
		marker := s.node.newScene(s.t, 1)
		marker.producer(golang).send(marker.keyed("marker", "marker"))
		fields := wire.Fields{
			"topic": marker.topic, "key": "marker", "maxNum": "1",
			"beginTimestamp": "0", "endTimestamp": strconv.Itoa(math.MaxInt64),
		}
		await(s.t, "the index to catch up", func() bool {
			return call(s.t, s.node.broker, wire.QueryMessage, fields, "").Code == wire.Success
		})
	}
}

func (a admin) brokers(topic string) map[string]client.BrokerInfo {
	a.scene.t.Helper()
	brokers, err := a.Brokers(topic)
	check(a.scene.t, err)
	return brokers
}

// lock locks or unlocks a queue for a made-up member, and returns the number
// of locks granted.
func (s *scene) lock(code int16, clientID string, queueID int) int {
	s.t.Helper()
	response := mustCall(s.t, s.node.broker, code, nil, fmt.Sprintf(
		`{"consumerGroup":%q,"clientId":%q,"mqSet":[{"topic":%q,"brokerName":%q,"queueId":%d}]}`,
		s.group, clientID, s.topic, brokerA, queueID))
	return bytes.Count(response.Body, []byte(`"queueId"`))
}

// heartbeat returns the body with which a made-up member joins the group.
func (s *scene) heartbeat(clientID string) string {
	return fmt.Sprintf(`{"clientID":%q,"producerDataSet":[],"consumerDataSet":[{"groupName":%q,`+
		`"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING","consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",`+
		`"subscriptionDataSet":[{"topic":%q,"subString":"*","expressionType":"TAG","subVersion":1}]}]}`,
		clientID, s.group, s.topic)
}

// visitGroup has a made-up member join the group and leave at once.
func (s *scene) visitGroup() {
	s.t.Helper()
	mustCall(s.t, s.node.broker, wire.Heartbeat, nil, s.heartbeat("visitor"))
}
