package interop

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/grpcclient"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// soon is a delay that usually ends after the import. Whichever broker it ends on, its message comes once.
const soon = 12 * time.Second

// The delay levels are at once, soon, and never within the test.
var importSettings = []string{
	"messageDelayLevel=1s 12s 5h", "transactionTimeOut=500", "transactionCheckInterval=500", "transactionCheckMax=1000",
}

var importRead, importUnread = numbered("read", 20), numbered("unread", 100)

// A move is one broker's life on Apache, and then on Contrail at the same address.
type move struct {
	*scene
	config target.Config
	lib    library
	// first is the scene of the backlog.
	first *scene
	// afterwards has the checks that each part of the scenario makes on Contrail.
	afterwards []func()
}

func TestImport(t *testing.T) {
	onlyOurs(t)
	t.Parallel()
	for name, c := range map[string]struct {
		version string
		lib     library
		kill    bool
	}{
		"4.9/stopped": {apache.Version4, java4, false}, "4.9/killed": {apache.Version4, java4, true},
		"5.5/stopped": {apache.Version, java5, false}, "5.5/killed": {apache.Version, java5, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := startMove(t, c.version, c.lib)
			m.backlog()
			m.deadLetter()
			if c.version == apache.Version {
				m.timers()
				m.popped()
			}
			m.transactions()
			m.delays()
			m.awaitSaved()
			_, notices, _ := m.tryImport()
			expectContains(t, "an import beside the broker", notices, "a broker is running on")
			if c.kill {
				check(t, m.node.Kill())
			} else {
				check(t, m.node.Stop())
			}
			check(t, m.node.Close())

			count := m.importStore()
			expect(t, "a clean stop", count.Clean, !c.kill)
			expect(t, "the dead letters", count.DeadLetters, 1)
			m.serve(run.target, importSettings)
			for _, part := range m.afterwards {
				part()
			}
			if c.version == apache.Version4 && !c.kill {
				m.goBack(c.version)
			}
		})
	}
}

func startMove(t *testing.T, version string, lib library) *move {
	m := &move{lib: lib, config: target.Config{Role: target.All, Host: "127.0.0.1"}}
	var err error
	m.config.Dir, err = os.MkdirTemp(run.dir, "import-")
	check(t, err)
	m.config.PortOffset, err = apache.FreePortOffset()
	check(t, err)
	m.scene = (&node{nameServer: m.config.NameServerAddr(), broker: m.config.BrokerAddr()}).newScene(t, 0)
	m.serveOnApache(version)
	return m
}

func (m *move) serveOnApache(version string) {
	m.serve(target.Apache{Version: version}, append([]string{
		"mappedFileSizeCommitLog=65536", "mappedFileSizeConsumeQueue=6000", "maxHashSlotNum=1000", "maxIndexNum=10000",
		"flushConsumerOffsetInterval=200", "recallMessageEnable=true", "diskMaxUsedSpaceRatio=95",
	}, importSettings...))
}

// goBack starts Apache on its store again, where the backlog's group is as it was.
func (m *move) goBack(version string) {
	check(m.t, m.node.Stop())
	m.serveOnApache(version)
	m.first.awaitCommitted(4, int64(len(importRead)))
	m.node.awaitRoute(m.t, m.first.topic, brokerA)
	consumer := m.first.pushConsumer(m.lib)
	consumer.awaitOnly(importUnread...)
	check(m.t, consumer.Close())
}

func (m *move) serve(on target.Target, settings []string) {
	m.config.Settings = settings
	started, err := on.Start(m.t.Context(), m.config)
	check(m.t, err)
	m.node.Node = started
	m.t.Cleanup(func() { check(m.t, started.Close()) })
}

func (m *move) after(part func()) { m.afterwards = append(m.afterwards, part) }

// sendAndLeave leaves no client behind that would retry against the next broker.
func (s *scene) sendAndLeave(lib library, messages ...client.Message) []client.Receipt {
	s.t.Helper()
	p := s.producer(lib)
	defer func() { check(s.t, p.Close()) }()
	return p.send(messages...)
}

func (s *scene) noted(body string, properties ...string) client.Message {
	m := s.with(body, properties...)
	m.Keys = []string{s.topic + "-" + body}
	return m
}

// expectState asks `contrail find` about a message that was [scene.noted].
func (s *scene) expectState(body, want string) {
	s.t.Helper()
	found, err := run.target.(target.Contrail).Find(s.t.Context(), s.node.nameServer, s.topic+"-"+body)
	check(s.t, err)
	if len(found) != 1 || found[0].State != want || found[0].Topic != s.topic {
		s.t.Errorf("%s is found as %+v, want it once and %s", body, found, want)
	}
}

// backlog begins the log, and fills several of its files.
func (m *move) backlog() {
	s := m.node.newScene(m.t, 4)
	m.first = s
	read, unread := importRead, importUnread
	order := func(body string) client.Message {
		order := s.keyed(body, body)
		order.Properties = map[string]string{"padding": strings.Repeat("x", 3000)}
		return order
	}
	var receipts []client.Receipt
	for _, part := range [][]string{read, unread} {
		var orders []client.Message
		for _, body := range part {
			orders = append(orders, order(body))
		}
		if receipts = append(receipts, s.sendAndLeave(m.lib, orders...)...); len(receipts) == len(read) {
			consumer := s.pushConsumer(m.lib)
			consumer.awaitOnly(read...)
			s.awaitCommitted(4, int64(len(read)))
			check(m.t, consumer.Finish())
		}
	}
	m.after(func() {
		a := s.admin(m.lib)
		for i, body := range slices.Concat(read, unread) {
			record := a.view(receipts[i].OffsetID)
			expect(m.t, "the message with an old id", []any{string(record.Body), record.Queue.ID, record.QueueOffset}, []any{body, receipts[i].Queue.ID, receipts[i].QueueOffset})
			expectBodies(m.t, "the search by key", a.find(client.ByKey, body), body)
		}
		s.awaitOutcome(read[0], "unknown inferred", "on Apache RocketMQ")
		s.sendAndLeave(golang, s.message("new"))
		consumer := s.pushConsumer(m.lib)
		consumer.awaitOnly(slices.Concat(unread, []string{"new"})...)
		check(m.t, consumer.Finish())
		s.awaitOutcome(unread[0], "consumed inferred", "")
		s.withNewGroup().pushConsumer(golang).awaitOnly(slices.Concat(read, unread, []string{"new"})...)
	})
}

func (m *move) deadLetter() {
	s := m.node.newScene(m.t, 1)
	s.sendAndLeave(m.lib, s.order(client.Poison, s.topic+"-dead"))
	consumer := s.consumer(m.lib, client.ConsumerConfig{Failures: forever, RetryLevel: -1})
	s.awaitCommitted(1, 1)
	check(m.t, consumer.Finish())
	m.after(func() {
		s.awaitOutcome(s.topic+"-dead", "dead-lettered seen", "%DLQ%"+s.group)
		s.mustContrail("dlq", "redrive", "--group", s.group)
		s.pushConsumer(m.lib).awaitOnly("close " + s.topic + "-dead")
	})
}

func (m *move) delays() {
	s, failing := m.node.newScene(m.t, 1), m.node.newScene(m.t, 1)
	s.sendAndLeave(m.lib, s.noted("released", "DELAY", "1"), s.noted("distant", "DELAY", "3"))
	consumer := s.pushConsumer(m.lib)
	consumer.awaitOnly("released")
	s.awaitCommitted(1, 1)
	check(m.t, consumer.Finish())

	failing.sendAndLeave(m.lib, failing.order(client.Poison, failing.topic+"-retried"))
	consumer = failing.consumer(m.lib, client.ConsumerConfig{Failures: forever, RetryLevel: 2})
	consumer.await("close " + failing.topic + "-retried")
	failing.awaitCommitted(1, 1)
	check(m.t, consumer.Finish())
	sent := time.Now()
	receipt := s.sendAndLeave(m.lib, s.noted("soon", "DELAY", "2"))[0]
	m.after(func() {
		s.expectState("released", "stored")
		s.expectState("distant", "scheduled")
		expect(m.t, "the delayed message with an old id", string(s.admin(m.lib).view(receipt.OffsetID).Body), "soon")
		expectNotBefore(m.t, s.pushConsumer(m.lib).awaitOnly("soon")[0], sent.Add(soon))
		retry := failing.pushConsumer(m.lib).awaitOnly("close " + failing.topic + "-retried")[0]
		expect(m.t, "the retry", []any{retry.Topic, retry.Reconsumes > 0}, []any{failing.topic, true})
	})
}

func (m *move) timers() {
	s := m.node.newScene(m.t, 1)
	p := s.producer(m.lib)
	receipts := p.send(s.noted("recalled", "TIMER_DELAY_SEC", "3600"), s.noted("distant", "TIMER_DELAY_SEC", "3600"), s.noted("released", "TIMER_DELAY_SEC", "1"))
	_, err := p.Recall(s.topic, receipts[0].RecallHandle)
	check(m.t, err)
	s.awaitReadable(0)
	due := time.Now().Add(2 * soon).Truncate(time.Millisecond)
	p.send(s.noted("soon", "TIMER_DELIVER_MS", strconv.FormatInt(due.UnixMilli(), 10)))
	check(m.t, p.Close())
	m.after(func() {
		s.expectState("recalled", "recalled")
		s.expectState("distant", "scheduled")
		_, err := s.producer(m.lib).Recall(s.topic, receipts[1].RecallHandle)
		check(m.t, err)
		s.expectState("distant", "recalled")
		s.pushConsumer(m.lib).awaitOnly("released", "soon")
	})
}

func (m *move) transactions() {
	s := m.node.newScene(m.t, 1)
	x := s.transactor(m.lib, client.Undecided)
	x.send(s.noted("rolled-back"), client.Rollback)
	x.send(s.noted("committed"), client.Commit)
	x.send(s.noted("open"), client.Undecided)
	s.awaitReadable(0)
	x.checks.awaitCopies("open", 1)
	// Apache 5 logs verdicts in batches, and a kill may lose the last.
	await(m.t, "Apache to log the rollback", func() bool { return m.queueEnd("RMQ_SYS_TRANS_OP_HALF_TOPIC") > 0 })
	check(m.t, x.Close())
	m.after(func() {
		s.expectState("rolled-back", "rolled-back")
		s.expectState("open", "uncommitted")
		x := s.transactor(m.lib, client.Commit)
		x.sendBody("new", client.Commit)
		s.pushConsumer(m.lib).awaitOnly("committed", "open", "new")
	})
}

func (m *move) queueEnd(topic string) int64 {
	const maxOffset = 30
	return mustCall(m.t, m.node.broker, maxOffset, wire.Fields{"topic": topic, "queueId": "0"}, "").Fields.Int("offset")
}

// popped makes the requests that Apache's proxy makes for a gRPC consumer.
func (m *move) popped() {
	ask := func(code int32, fields wire.Fields) wire.Fields {
		response, err := wire.CallPop(m.node.broker, code, fields)
		check(m.t, err)
		expect(m.t, "the answer "+response.String(), response.Code, wire.Success)
		return response.Fields
	}
	s := m.node.newScene(m.t, 1)
	s.sendAndLeave(m.lib, s.messages("expired", "acknowledged", "taken", "unread")...)
	mustCall(m.t, m.node.broker, wire.CreateGroup, nil, fmt.Sprintf(`{"groupName":%q}`, s.group))
	s.awaitReadable(3)
	take := func(count, invisibleMillis string) wire.Fields {
		return ask(wire.Pop, wire.Fields{
			"consumerGroup": s.group, "topic": s.topic, "queueId": "0", "maxMsgNums": count, "invisibleTime": invisibleMillis,
			"pollTime": "5000", "bornTime": strconv.FormatInt(time.Now().UnixMilli(), 10), "initMode": "0", "order": "false",
		})
	}
	take("1", "5000")
	taken := take("2", "3600000")
	ask(wire.PopAck, wire.Fields{
		"consumerGroup": s.group, "topic": s.topic, "queueId": "0", "offset": "1",
		"extraInfo": strings.Join([]string{"1", taken["popTime"], taken["invisibleTime"], taken["reviveQid"], "0", brokerA, "0", "1"}, " "),
	})
	s.awaitCommitted(1, 3)
	await(m.t, "a retry of POP's", func() bool { return m.queueEnd("%RETRY%"+s.group+"_"+s.topic) > 0 })
	m.after(func() {
		receiver := m.node.grpcScene(m.t, grpcJava)
		receiver.scene = s
		got := attempts(receiver.client(grpcclient.Simple).receive(3))
		slices.Sort(got)
		expect(m.t, "what the gRPC consumer gets", got, []string{"expired#2", "taken#2", "unread#1"})
	})
}

// awaitSaved waits until Apache has saved the offsets that it has now, so that a kill loses none.
func (m *move) awaitSaved() {
	for range 2 {
		now := time.Now()
		await(m.t, "Apache to save its offsets", func() bool {
			info, err := os.Stat(filepath.Join(m.store(), "config", "consumerOffset.json"))
			return err == nil && info.ModTime().After(now)
		})
	}
}

func (m *move) store() string { return filepath.Join(m.config.Dir, "store") }

type importCount struct {
	Clean                 bool
	Messages, DeadLetters int
	Pending               map[string]int
}

func (m *move) tryImport(flags ...string) (count importCount, notices string, err error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(m.t.Context(), run.target.(target.Contrail).Binary,
		append([]string{"store", "import", m.store(), "--data", filepath.Join(m.config.Dir, "data"), "--json"}, flags...)...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if m.t.Logf("contrail store import %s\n%s%s", flags, output, &stderr); err == nil {
		err = json.Unmarshal(output, &count)
	}
	return count, stderr.String(), err
}

func (m *move) importStore() importCount {
	before := m.digest()
	rehearsed, _, err := m.tryImport("--dry-run")
	check(m.t, err)
	count, _, err := m.tryImport()
	check(m.t, err)
	expect(m.t, "the dry run's count", rehearsed, count)
	expect(m.t, "Apache's store", m.digest(), before)
	return count
}

// digest covers the name, size and time of each file in Apache's store.
func (m *move) digest() [sha256.Size]byte {
	var all []byte
	check(m.t, filepath.WalkDir(m.store(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			all = fmt.Appendln(all, path, info.Size(), info.ModTime())
		}
		return err
	}))
	return sha256.Sum256(all)
}
