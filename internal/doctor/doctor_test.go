package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const impatient = 20 * time.Millisecond

// patient is a real server, with a topic of two queues.
type patient struct {
	*clientsuite.Scene
	disk    *disktest.Disk
	grpc    netip.AddrPort
	cluster *link.Client
}

func start(t *testing.T, role server.Role, sets ...string) (*server.Server, *disktest.Disk) {
	t.Helper()
	settings, _, err := config.Load("", append([]string{"storePathRootDir=/data", "maxHashSlotNum=1000", "cleanResourceInterval=10"}, sets...))
	if err != nil {
		t.Fatal(err)
	}
	d := disktest.New()
	srv, err := server.Start(server.Config{Settings: settings, Role: role, FreePorts: true, FS: d, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = srv.Close() })
	return srv, d
}

func admit(t *testing.T, sets ...string) *patient {
	t.Helper()
	t.Parallel()
	srv, d := start(t, server.RoleAll, sets...)
	p := &patient{Scene: clientsuite.NewScene(t, clientsuite.Cluster{NameServer: srv.NameServerAddr().String(), Broker: srv.BrokerAddr().String()}), disk: d, grpc: srv.GRPCAddr()}
	p.connect(p.NameServer)
	p.CreateTopic(p.Topic, 2)
	return p
}

func (p *patient) connect(nameServers ...string) {
	p.cluster, _ = link.New(link.Config{NameServers: nameServers})
	p.Cleanup(p.cluster.Close)
}

func (p *patient) examine(patience time.Duration) Report {
	p.Helper()
	report, err := Examine(p.Context(), p.cluster, patience)
	p.Check(err)
	return report
}

// expect waits for a finding, and checks its words.
func (p *patient) expect(kind Kind, words ...string) {
	p.Helper()
	var f Finding
	p.Await(string(kind), func() bool {
		findings := p.examine(impatient).Findings
		i := slices.IndexFunc(findings, func(f Finding) bool { return f.Kind == kind })
		if i >= 0 {
			f = findings[i]
		}
		return i >= 0
	})
	for _, word := range words {
		if !strings.Contains(f.Problem+"\n"+f.Fix, word) {
			p.Errorf("%+v lacks %q", f, word)
		}
	}
}

func (p *patient) expectHealth() {
	p.Helper()
	p.Await("no finding", func() bool { return len(p.examine(impatient).Findings) == 0 })
}

// join is a member that never pulls, on a connection of its own.
func (p *patient) join(id string) {
	p.Helper()
	conn, err := remoting.Dial(p.Context(), p.Broker)
	p.Check(err)
	p.Cleanup(conn.Close)
	body := fmt.Appendf(nil, `{"clientID":%q,"consumerDataSet":[{"groupName":%q,"consumeType":"CONSUME_PASSIVELY","messageModel":"CLUSTERING",`+
		`"subscriptionDataSet":[{"topic":%q,"subString":"*","expressionType":"TAG"}]}]}`, id, p.Group, p.Topic)
	resp, err := conn.Call(p.Context(), remoting.NewRequest(protocol.Heartbeat, nil, body))
	p.Check(err)
	p.Expect(resp.Remark, resp.Code, protocol.Success)
}

func TestAHealthySystemHasNoFinding(t *testing.T) {
	p := admit(t, "messageDelayLevel=1ms")
	in := p.Consume()
	p.Consume()
	p.InNewGroup().Consume(client.Ordered())
	p.InNewGroup().Consume(client.Broadcast(t.TempDir()))
	p.InNewGroup().Push(func(context.Context, []*client.Delivery) error { return errors.New("no") }, client.Subscribe(p.Topic), client.MaxRetries(1))
	producer := p.Producer(client.ProducerGroup("shop"), client.Transactions(func(context.Context, *client.Delivery) client.Verdict { return client.Undecided }))
	_, err := producer.Begin(t.Context(), p.Message("half"))
	p.Check(err)
	p.Send(producer, client.Message{Topic: p.Topic, Body: []byte("later"), Delay: time.Hour})
	for i := 0; i < 20 || len(in.All()) == 0; i++ {
		p.SendBodies(producer, "m")
		report := p.examine(DefaultPatience)
		p.Expect("the report", report, Report{Brokers: 1, Groups: 4})
	}
}

func TestAnAdvertisedAddressThatCannotBeReached(t *testing.T) {
	p := admit(t)
	start(t, server.RoleBroker, "brokerName=far", "namesrvAddr="+p.NameServer, "brokerIP1=127.0.0.2")
	p.expect(Unreachable, "far advertises 127.0.0.2:", "--advertise")
	p.Expect("incomplete", p.examine(impatient).Incomplete, true)
}

func TestNameServers(t *testing.T) {
	p := admit(t)
	dead, release, err := clientsuite.DeadAddr()
	p.Check(err)
	defer release()
	p.connect(p.NameServer, dead)
	p.expect(NameServerDown, dead)
	empty, _ := start(t, server.RoleNameServer)
	p.connect(empty.NameServerAddr().String())
	p.expect(NoBroker, "contrail serve")
}

func TestDisk(t *testing.T) {
	p := admit(t)
	p.disk.SetUsedPercent(81)
	p.expect(Disk, "81% full")
	p.disk.SetUsedPercent(95)
	p.Await("the refusal", func() bool { return p.examine(impatient).Findings[0].Severity == Error })
	p.disk.SetUsedPercent(79)
	p.expectHealth()
}

func TestClosedBroker(t *testing.T) {
	p := admit(t)
	_, err := admin.New(p.cluster).UpdateSettings(p.Context(), map[string]string{"brokerPermission": "4"})
	p.Check(err)
	p.expect(Closed, "to sends")
}

func TestConflictingSubscriptions(t *testing.T) {
	p := admit(t)
	p.Push(p.Inbox().Handle, client.Subscribe(p.Topic, "paid"))
	other := p.Push(p.Inbox().Handle, client.Subscribe(p.Topic, "closed"))
	p.expect(Conflict, `takes "paid"`, `takes "closed"`)
	p.Check(other.Close(t.Context()))
	p.expectHealth()
	p.CreateTopic("other", 1)
	p.Push(p.Inbox().Handle, client.Subscribe("other"))
	p.expect(Conflict, "does not subscribe")
}

func TestSharedClientID(t *testing.T) {
	p := admit(t)
	p.join("172.17.0.2@1")
	p.join("172.17.0.2@1")
	p.expect(SharedClientID, "2 consumers", "172.17.0.2@1", ", at 127.0.0.1:", "instance name")
}

func TestMoreConsumersThanQueues(t *testing.T) {
	p := admit(t)
	for range 3 {
		p.Consume()
	}
	p.expect(IdleConsumers, "3 consumers for the 2 queues", "--queues 3")
}

func TestAQueueWithNoReader(t *testing.T) {
	p := admit(t)
	p.join("hung")
	p.Consume()
	p.SendBodies(p.Producer(), "a", "b")
	p.expect(UnreadQueue, "which has 1 message")
}

func TestAQueueStuckOnOneMessage(t *testing.T) {
	p := admit(t)
	p.Push(func(context.Context, []*client.Delivery) error { return errors.New("poison") }, client.Subscribe(p.Topic), client.Ordered())
	sent := p.SendBodies(p.Producer(), "a")[0]
	p.expect(StuckQueue, "has not got past offset 0", fmt.Sprintf("--queue %d --offset 1", sent.Queue.ID))
}

func TestAnOfflineOrPausedGroup(t *testing.T) {
	p := admit(t)
	p.Check(p.Push(p.Inbox().Handle, client.Subscribe(p.Topic)).Close(t.Context()))
	p.SendBodies(p.Producer(), "a")
	p.expect(NoConsumer, "1 message in "+p.Topic)
	p.Check(p.Admin().PauseGroup(t.Context(), p.Group))
	p.expect(Paused, "group resume "+p.Group)
}

func TestGrowingLag(t *testing.T) {
	p := admit(t)
	p.CreateTopic("narrow", 1)
	p.Check(p.Admin().CreateGroup(t.Context(), p.Group, client.GroupSettings{}))
	route, err := p.cluster.Route(t.Context(), "narrow")
	p.Check(err)
	producer, q := p.Producer(), route.Readable[0]
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { // Three are sent for each that is consumed.
		var pulled link.Pulled
		var err error
		for err == nil {
			_, err = producer.SendBatch(ctx, slices.Repeat([]client.Message{{Topic: "narrow", Body: []byte("m")}}, 3))
			if err == nil {
				pulled, err = p.cluster.Pull(ctx, link.PullRequest{Group: p.Group, Queue: q, From: pulled.Next, Count: 1})
			}
			err = cmp.Or(err, p.cluster.Commit(ctx, p.Group, q, pulled.Next))
		}
		close(done)
	}()
	defer func() { stop(); <-done }()
	p.expect(GrowingLag, "falls further behind in narrow", "topic copy")
}

func notNow() string { return fmt.Sprint((time.Now().Hour() + 12) % 24) }

func TestBacklogAndDeadLettersAboutToExpire(t *testing.T) {
	p := admit(t, "fileReservedTime=50ms", "deleteWhen="+notNow())
	failing := p.Push(func(context.Context, []*client.Delivery) error { return errors.New("no") }, client.Subscribe(p.Topic), client.MaxRetries(0))
	producer := p.Producer()
	sent := p.SendBodies(producer, "a")[0]
	p.expect(ExpiringDeadLetters, "1 dead letter", "dlq redrive "+p.Group)
	p.Check(failing.Close(t.Context()))
	_, err := p.Admin().Redeliver(t.Context(), sent.UniqueKey, p.Group)
	p.Check(err)
	p.expect(ExpiringBacklog, "keeps messages for 50ms", "fileReservedTime")
	p.Expect("dead letters that were sent again", slices.ContainsFunc(p.examine(impatient).Findings, func(f Finding) bool { return f.Kind == ExpiringDeadLetters }), false)
}

func TestOldHalfMessages(t *testing.T) {
	for word, sets := range map[string][]string{"without a verdict": nil, "no verdict in any check": {"transactionTimeOut=0", "transactionCheckMax=0"}} {
		t.Run(word, func(t *testing.T) {
			p := admit(t, sets...)
			producer := p.Producer(client.ProducerGroup("shop"), client.Transactions(func(context.Context, *client.Delivery) client.Verdict { return client.Undecided }))
			_, err := producer.Begin(t.Context(), p.Message("half"))
			p.Check(err)
			// Until its check is over, it is found as one without a verdict.
			p.Await(word, func() bool { return strings.Contains(fmt.Sprint(p.examine(impatient).Findings), word) })
			p.expect(OldHalfMessages, "1 half message", word, "topic rollback")
		})
	}
}
