package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
)

const brokerB = "broker-b"

// hasty makes retries, delays and checks take a second or two, on either kind of broker.
var hasty = []string{
	"messageDelayLevel=" + strings.TrimSpace(strings.Repeat("2s ", 18)),
	"transactionTimeOut=1000", "transactionCheckInterval=1000", "transactionCheckMax=1000",
}

// unhurried keeps Apache from refusing sends on a busy machine, and from copying its wheel of timers every second.
var unhurried = []string{"brokerFastFailureEnable=false", "osPageCacheBusyTimeOutMills=60000", "timerFlushIntervalMs=60000"}

// A site is where a server ran, for another to take its place.
type site struct {
	*node
	config target.Config
}

// startOn is startNode for a scenario that mixes targets. It takes a free port offset unless c has one.
func startOn(t *testing.T, on target.Target, c target.Config) site {
	t.Helper()
	var err error
	c.Host = "127.0.0.1"
	c.Dir, err = os.MkdirTemp(run.dir, strings.ReplaceAll(t.Name(), "/", "-")+"-"+string(c.Role)+"-")
	check(t, err)
	if c.PortOffset == 0 {
		c.PortOffset, err = apache.FreePortOffset()
		check(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), startPatience)
	defer cancel()
	started, err := on.Start(ctx, c)
	check(t, err)
	t.Cleanup(func() {
		if err := started.Close(); err != nil {
			t.Error(err)
		}
	})
	return site{&node{Node: started, nameServer: c.NameServerAddr(), broker: c.BrokerAddr()}, c}
}

// startBroker starts a broker with accounts under a name server.
func (ns site) startBroker(t *testing.T, on target.Target, name string, settings ...string) site {
	t.Helper()
	c := guardedConfig(append([]string{"brokerName=" + name, "namesrvAddr=" + ns.nameServer}, settings...)...)
	c.Role, c.ClusterSecret = target.Broker, ns.config.ClusterSecret
	broker := startOn(t, on, c)
	broker.nameServer = ns.nameServer
	ns.awaitRoute(t, cluster, name)
	return broker
}

// loadGroups are the groups of a scene's load.
func (s *scene) loadGroups() []string {
	return []string{s.group + "-go", s.group + "-java4", s.group + "-java5", s.group + "-orderly"}
}

// apacheAccount has Apache's own tools make an account that may use the scene's topic and its load's groups.
func (s *scene) apacheAccount(version string) *scene {
	s.t.Helper()
	account, groups := client.Credentials{AccessKey: "the-shop", SecretKey: "the shop's <secret> 0123"}, s.loadGroups()
	mqadmin := func(lib library, args ...string) {
		var out string
		// It gives up after 5 s, which a broker that has just started may need.
		if !becomes(func() bool {
			var err error
			out, err = lib.java(s.t).MQAdmin(root, s.node.nameServer, append(args, "-b", s.node.broker)...)
			check(s.t, err)
			return strings.Contains(out, "success") || strings.Contains(out, "is existed")
		}) {
			s.t.Fatalf("%s: %s", args[0], out)
		}
	}
	if version == apache.Version4 {
		mqadmin(java4, "updateAclConfig", "-a", account.AccessKey, "-s", account.SecretKey, "-i", "DENY", "-u", "DENY",
			"-t", s.topic+"=PUB|SUB", "-g", strings.Join(groups, "=SUB,")+"=SUB")
	} else {
		mqadmin(java5, "createUser", "-u", account.AccessKey, "-p", account.SecretKey)
		// Java 5's answer to one of Apache's checks names the topic of half messages.
		resources := "Topic:" + s.topic + ",Topic:RMQ_SYS_TRANS_HALF_TOPIC,Group:" + s.group + "-*"
		mqadmin(java5, "createAcl", "-s", "User:"+account.AccessKey, "-r", resources, "-a", "Pub,Sub,Get", "-d", "Allow")
	}
	return s.as(account)
}

// expectFound checks that find and why reach a message on a broker.
func (s *scene) expectFound(key, broker string) (notices string) {
	s.t.Helper()
	for _, command := range []string{"why", "find"} {
		var out string
		var err error
		if out, notices, err = s.contrail(command, key, "--json"); err != nil {
			s.t.Errorf("%s %s: %v\n%s%s", command, key, err, out, notices)
		}
		expectContains(s.t, command+" "+key, out, `"broker":"`+broker+`"`, `"body":"`+key+`"`)
		if command == "why" {
			expectContains(s.t, "why "+key, out, `"group":"`+s.group+`-go"`)
		}
	}
	return notices
}

func TestLiveMigration(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	for _, version := range []string{apache.Version4, apache.Version} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			old := target.Apache{Version: version}
			// Contrail's broker has the secret from the start, for the name server that comes last.
			ns := startOn(t, old, target.Config{Role: target.NameServer, ClusterSecret: "the cluster's own secret"})
			a := ns.startBroker(t, old, brokerA, slices.Concat(unhurried, hasty, []string{"transactionOpBatchInterval=100"})...)
			s := a.newScene(t, 0).as(root)
			s.mustContrail("topic", "create", s.topic, "--queues", "2")
			ns.awaitRoute(t, s.topic, brokerA)
			for _, group := range s.loadGroups() {
				s.mustContrail("group", "create", group, "--max-retries", "7")
			}
			shop := s.apacheAccount(version)
			// Without strictConsumeFromLastOffset, a queue's youth would save a group that has no offset.
			b := ns.startBroker(t, run.target, brokerB, append([]string{"brokerPermission=4", "strictConsumeFromLastOffset=true"}, hasty...)...)
			l := shop.startLoad(version != apache.Version4)
			l.awaitSends(brokerA)

			expectContains(t, "the copy", s.mustContrail("cluster", "copy", brokerB), "1 topic, 4 groups and 1 account from broker-a")
			expectContains(t, "the copied group", s.mustContrail("group", "show", s.group+"-go", "--broker", brokerB, "--json"), `"maxRetries":7`)
			s.mustContrail("cluster", "update", "brokerPermission=6", "--broker", brokerB)
			expectContains(t, "the brokers", s.mustContrail("cluster", "list"), "read-write (Apache)", brokerB)
			if shown := s.mustContrail("cluster", "show"); strings.Contains(shown, root.SecretKey) {
				t.Errorf("a secret key is shown:\n%s", shown)
			}
			l.drain(s, brokerA, brokerB)
			for _, broker := range []string{brokerA, brokerB} {
				expectContains(t, "find's notices", s.expectFound(l.lastPlainKey(broker), broker), "is Apache's", "may be cut off")
			}
			findings, _, _ := s.contrail("doctor")
			expectContains(t, "doctor", findings, "broker-a is Apache's", "broker-a is being drained")

			t.Log("the way back, with a topic that is newer than the move")
			s.mustContrail("topic", "create", "newer", "--broker", brokerB)
			expectContains(t, "the copy back", s.mustContrail("cluster", "copy", brokerA), "1 topic, 0 groups")
			s.mustContrail("cluster", "drain", brokerA, "--undo")
			l.drain(s, brokerB, brokerA)

			t.Log("forward again, for good")
			s.mustContrail("topic", "delete", "newer", "--yes")
			s.mustContrail("cluster", "drain", brokerB, "--undo")
			l.drain(s, brokerA, brokerB)
			check(t, a.Kill())
			check(t, ns.Kill())
			ns.config.AdminKey, ns.config.AdminSecret = root.AccessKey, root.SecretKey
			startOn(t, run.target, ns.config)
			b.awaitRoute(t, s.topic, brokerB)
			for _, lib := range libraries {
				shop.producer(lib).sendBodies("through the new name server")
			}
			for _, m := range l.members {
				m.awaitCopies("through the new name server", len(libraries))
			}
			l.finish()
			other := *shop
			other.topic = "other"
			s.mustContrail("topic", "create", other.topic)
			other.expectRefused(java5, "Pub")
		})
	}
}

// remains returns the counts of a drain's report, by kind.
func (s *scene) remains(broker string, args ...string) (counts map[string]int, drained bool) {
	s.t.Helper()
	out, notices, _ := s.contrail(append([]string{"cluster", "drain", broker, "--json", "--settle", "1s"}, args...)...)
	var report struct {
		Drained bool
		Remains []struct {
			Kind    string
			Count   int
			Ignored bool
		}
	}
	if json.Unmarshal([]byte(out), &report) != nil {
		return map[string]int{notices: 0}, false // A JVM that has just started may be too slow.
	}
	counts = map[string]int{}
	for _, r := range report.Remains {
		if !r.Ignored {
			counts[r.Kind] += max(r.Count, 1)
		}
	}
	if counts["transactions"] > 0 {
		counts["transactions"] = 1 // Each check stores its message again, and may fall within the count.
	}
	return counts, report.Drained
}

func (s *scene) awaitRemains(want map[string]int, args ...string) {
	s.t.Helper()
	var got map[string]int
	var drained bool
	if !becomes(func() bool {
		got, drained = s.remains(brokerA, args...)
		return drained || fmt.Sprint(got) == fmt.Sprint(want)
	}) || drained != (len(want) == 0) {
		s.t.Fatalf("the drain reports %v, drained %v; want %v", got, drained, want)
	}
}

// leaseOne takes a message for 2 s, as Apache's proxy does for a gRPC client, and never acknowledges it.
func (s *scene) leaseOne() {
	s.t.Helper()
	const pop = 200050
	conn, err := remoting.Dial(s.t.Context(), s.node.broker)
	check(s.t, err)
	defer conn.Close()
	fields := remoting.Fields{}.With("consumerGroup", s.group).With("topic", s.topic).WithInt("queueId", 0).WithInt("maxMsgNums", 1).
		WithInt("invisibleTime", 2000).WithInt("pollTime", 60_000).WithInt("bornTime", time.Now().UnixMilli()).WithInt("initMode", 0)
	resp, err := conn.Call(s.t.Context(), remoting.NewRequest(pop, fields, nil))
	check(s.t, err)
	expect(s.t, "the answer to a pop: "+resp.Remark, resp.Code, 0)
}

func TestDrainCountsAllThatApacheHolds(t *testing.T) {
	const runtimeStats = 28
	onlyOnContrail(t)
	t.Parallel()
	for _, version := range []string{apache.Version4, apache.Version} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			ns := startOn(t, run.target, target.Config{Role: target.NameServer})
			broker := func(on target.Target, settings ...string) site {
				n := startOn(t, on, target.Config{Role: target.Broker, Settings: append(settings, "namesrvAddr="+ns.nameServer)})
				n.nameServer = ns.nameServer
				return n
			}
			a := broker(target.Apache{Version: version}, slices.Concat(unhurried, []string{
				"messageDelayLevel=1s 1h 1h", "recallMessageEnable=true", "transactionTimeOut=100", "transactionCheckInterval=500", "transactionCheckMax=2",
			})...)
			s := a.newScene(t, 1)
			p, want := s.producer(java5), map[string]int{}
			step := func(kind string, count int) {
				t.Helper()
				want[kind] += count
				s.awaitRemains(want, "--dry-run")
			}
			step("open", 1)
			failing := s.keyed("failing", "failing")
			failing.Tag = client.Poison
			p.send(s.keyed("plain", "plain"), failing)
			step("unread", 2)

			dying := s.withNewGroup()
			m := dying.consumer(java4, client.ConsumerConfig{Failures: 1, RetryLevel: -1})
			m.await("plain", "failing")
			check(t, m.Finish())
			delete(want, "unread")
			step("dead-letters", 1)
			m = s.consumer(java5, client.ConsumerConfig{Failures: 1})
			m.await("plain", "failing")
			check(t, m.Finish())
			step("delayed", 1)
			p.send(s.with("delayed", "DELAY", "2"))
			step("delayed", 1)
			p.send(s.keyed("late", "late"))
			step("backlog", 2)
			expectContains(t, "why", s.mustContrail("why", "late"), "Group "+s.group+": WAITING")
			expectContains(t, "why", s.mustContrail("why", "plain"), "Group "+s.group+": UNKNOWN")
			expectContains(t, "why", s.mustContrail("why", "failing"), "Group "+s.group+": RETRYING", "Group "+dying.group+": DEAD-LETTERED")

			x, err := java5.client(t).NewTransactor(client.TransactorConfig{Connection: s.connection, Group: s.topic, OnCheck: client.Undecided}, &inbox{})
			check(t, err)
			s.closeAtEnd(x)
			_, err = x.Send(s.message("unresolved"), client.Undecided)
			check(t, err)
			step("unresolved", 1)
			s.mustContrail("cluster", "update", "transactionCheckMax=1000000")
			_, err = x.Send(s.message("open"), client.Undecided)
			check(t, err)
			step("transactions", 1)

			if version != apache.Version4 {
				p.send(s.with("timer", "TIMER_DELAY_SEC", "3600"))
				step("timers", 1)
				recalled := p.send(s.with("recalled", "TIMER_DELAY_SEC", "7200"))[0]
				step("timers", 1)
				for range 2 { // The second takes the other timer out of Apache's own count.
					_, err = p.Recall(s.topic, recalled.RecallHandle)
					check(t, err)
				}
				await(t, "Apache to count no timer", func() bool {
					return strings.Contains(string(mustCall(t, a.broker, runtimeStats, nil, "").Body), `"timerCongestNum":"0"`)
				})
				step("timers", -1)

				// A lease that runs out passes through the timers and the records of leases, into a retry topic.
				s.leaseOne()
				want["backlog"]--
				step("retries", 1)
			}

			broker(run.target, "brokerName="+brokerB)
			ns.awaitRoute(t, cluster, brokerB)
			_, notices, err := s.contrail("cluster", "copy", brokerB, "--yes")
			check(t, err)
			expect(t, "a risk for consumers that use POP", strings.Contains(notices, "use POP"), version != apache.Version4)
			s.mustContrail("cluster", "update", "brokerPermission=4", "--broker", brokerA)
			for _, kind := range []string{"open", "backlog", "dead-letters", "unresolved"} {
				delete(want, kind)
			}
			s.awaitRemains(want, "--ignore", "topic:"+s.topic+",dead-letters,unresolved")
			// Closed as a whole, it would refuse the send-backs of what it still holds.
			expectContains(t, "its settings", s.mustContrail("cluster", "show", brokerA), "brokerPermission=6")
		})
	}
}
