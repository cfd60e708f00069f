package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

var root = remoting.Credentials{AccessKey: "root", SecretKey: "root's secret"}

// fleet is a name server, under which a test starts brokers.
type fleet struct {
	*clientsuite.Scene
	admin *admin.Service
}

func startServer(t *testing.T, cfg server.Config, sets ...string) *server.Server {
	t.Helper()
	var err error
	if cfg.Settings, _, err = config.Load("", append(sets, "storePathRootDir=/data", "maxHashSlotNum=1000")); err != nil {
		t.Fatal(err)
	}
	if cfg.FreePorts, cfg.Log = true, slog.New(slog.DiscardHandler); cfg.FS == nil {
		cfg.FS = disktest.New()
	}
	srv, err := server.Start(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = srv.Close() })
	return srv
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	ns := startServer(t, server.Config{Role: server.RoleNameServer})
	f := &fleet{Scene: clientsuite.NewScene(t, clientsuite.Cluster{NameServer: ns.NameServerAddr().String()})}
	f.admin = admin.New(f.as(root))
	return f
}

func (f *fleet) as(account remoting.Credentials) *link.Client {
	cluster, err := link.New(link.Config{NameServers: []string{f.NameServer}, Dialer: remoting.Dialer{Credentials: account}})
	f.Check(err)
	f.Cleanup(cluster.Close)
	return cluster
}

func (f *fleet) broker(name string, cfg server.Config) *server.Server {
	f.Helper()
	cfg.Role = server.RoleBroker
	srv := startServer(f.T, cfg, "brokerName="+name, "namesrvAddr="+f.NameServer)
	f.Await(name+" to register", func() bool {
		brokers, _ := f.admin.On(name).Brokers(f.Context())
		return len(brokers) == 1
	})
	return srv
}

func (f *fleet) copyTo(name string) error {
	c, err := f.admin.PlanSetupCopy(f.Context(), name, nil, true)
	if err != nil {
		return err
	}
	return f.admin.CopySetup(f.Context(), c, time.Millisecond)
}

// pair starts a with the scene's topic, and b with a copy of it.
func (f *fleet) pair(a server.Config) *server.Server {
	f.Helper()
	srv := f.broker("a", a)
	_, err := f.admin.CreateTopic(f.Context(), f.Topic, admin.TopicSettings{})
	f.Check(err)
	f.broker("b", server.Config{})
	f.Check(f.copyTo("b"))
	return srv
}

func (f *fleet) writers() (names []string) {
	route, err := f.as(root).Route(f.Context(), f.Topic)
	f.Check(err)
	for _, q := range route.Writable {
		names = append(names, q.Broker.Name)
	}
	return slices.Compact(names)
}

func (f *fleet) refused(err error, words string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		f.Errorf("got the error %v, want one with %q", err, words)
	}
}

func kinds(d *admin.Drain) (all []string) {
	for _, r := range d.Remains {
		all = append(all, fmt.Sprint(r.Kind, " ", r.Count))
	}
	return all
}

func guarded(clusterSecret control.Secret) server.Config {
	return server.Config{AdminKey: root.AccessKey, AdminSecret: control.Secret(root.SecretKey), ClusterSecret: clusterSecret}
}

func TestAccountsPassOnlyBetweenBrokersWithOneSecret(t *testing.T) {
	f := newFleet(t)
	shop := remoting.Credentials{AccessKey: "shop", SecretKey: "the shop's secret"}
	a := f.broker("a", guarded("the cluster's secret"))
	_, err := f.admin.ChangeUsers(f.Context(), &protocol.UserChange{Operation: protocol.ImportOp, Users: []protocol.User{
		{Name: shop.AccessKey, Secret: shop.SecretKey, Rules: []protocol.Rule{{Resource: "Cluster:*", Actions: []string{"Get"}}}},
	}})
	f.Check(err)
	_, err = f.admin.CreateTopic(f.Context(), f.Topic, admin.TopicSettings{})
	f.Check(err)

	seal := func(as remoting.Credentials) (sealed protocol.SealedAccounts, _ error) {
		resp, err := f.as(as).Call(f.Context(), link.Broker{Addr: a.BrokerAddr().String()}, remoting.NewRequest(protocol.SealAccounts, nil, []byte(`{"names":["shop"]}`)))
		if err != nil {
			return sealed, err
		}
		return sealed, json.Unmarshal(resp.Body, &sealed)
	}
	_, err = seal(shop)
	f.refused(err, "administrator")
	sealed, err := seal(root)
	f.Check(err)
	f.Expect("the answer is sealed", len(sealed.Sealed) > 0 && !strings.Contains(string(sealed.Sealed), "shop"), true)

	for words, cfg := range map[string]server.Config{"would let everybody in": {}, "only under a cluster secret": guarded(""), "the same one": guarded("another secret")} {
		name := strings.ReplaceAll(words, " ", "-")
		f.broker(name, cfg)
		c, err := f.admin.PlanSetupCopy(f.Context(), name, []string{"a"}, true)
		if err == nil {
			err = f.admin.CopySetup(f.Context(), c, 0)
		}
		f.refused(err, words)
	}
	f.Expect("the brokers that take sends", f.writers(), []string{"a"})
	_, err = f.admin.PlanSetupCopy(f.Context(), "a", []string{"would-let-everybody-in"}, true)
	f.refused(err, "would refuse the clients that do not sign")

	f.broker("b", guarded("the cluster's secret"))
	c, err := f.admin.PlanSetupCopy(f.Context(), "b", []string{"a"}, true)
	f.Check(err)
	f.Check(f.admin.CopySetup(f.Context(), c, 0))
	_, err = admin.New(f.as(shop)).On("b").Brokers(f.Context())
	f.Check(err)
	versions, _ := f.admin.User(f.Context(), "shop")
	f.Expect("the brokers with the same account", versions[0].Brokers, []string{"a", "b"})
}

func TestABroadcastTopicOpensLateAndAnInterruptedCopyGoesOn(t *testing.T) {
	f := newFleet(t)
	f.broker("a", server.Config{})
	_, err := f.admin.CreateTopic(f.Context(), f.Topic, admin.TopicSettings{})
	f.Check(err)
	in := f.Inbox()
	f.Push(in.Handle, client.Subscribe(f.Topic), client.Broadcast(t.TempDir()))
	f.Send(f.Producer(), client.Message{Topic: f.Topic, Body: []byte("m")})
	f.broker("b", server.Config{})
	var c *admin.SetupCopy
	f.Await("the subscription", func() bool {
		c, err = f.admin.PlanSetupCopy(f.Context(), "b", nil, true)
		return err == nil && len(c.Broadcast) == 1
	})

	ctx, interrupt := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- f.admin.CopySetup(ctx, c, time.Hour) }()
	f.Await("the topic to be readable", func() bool {
		topic, _ := f.admin.On("b").Topic(f.Context(), f.Topic)
		return len(topic.Brokers) == 1 && topic.Brokers[0].Readable && topic.Brokers[0].Joining
	})
	interrupt()
	f.ExpectError("the first run", <-ended, context.Canceled)
	f.Expect("the writers meanwhile", f.writers(), []string{"a"})
	f.broker("c", server.Config{})
	c, err = f.admin.PlanSetupCopy(f.Context(), "b", []string{"c"}, true)
	f.Check(err)
	f.Check(f.admin.CopySetup(f.Context(), c, 0))
	f.Expect("the writers after a copy from a broker that lacks the topic", f.writers(), []string{"a"})
	f.Check(f.copyTo("b"))
	f.Expect("the writers", f.writers(), []string{"a", "b"})

	d, err := f.admin.Drain(f.Context(), "a", admin.DrainOptions{})
	f.Check(err)
	f.Expect("what remains", kinds(&d), []string{"broadcast 1"})
}

func TestASendWithAnOldRouteIsTakenAndPutsTheEndOff(t *testing.T) {
	f := newFleet(t)
	a := f.pair(server.Config{})
	ignore, err := admin.ParseWaiver("unread")
	f.Check(err)
	stale := func(*admin.Drain) {
		fields := remoting.Fields{}.With("producerGroup", "p").With("topic", f.Topic).With("defaultTopic", "TBW102").
			WithInt("defaultTopicQueueNums", 1).WithInt("queueId", 0).WithInt("sysFlag", 0).WithInt("bornTimestamp", 1).WithInt("flag", 0)
		_, err := f.as(root).Call(f.Context(), link.Broker{Addr: a.BrokerAddr().String()}, remoting.NewRequest(protocol.SendMessage, fields, []byte("m")))
		f.Check(err)
	}
	d, err := f.admin.Drain(f.Context(), "a", admin.DrainOptions{Ignore: []admin.Waiver{ignore}, Progress: stale})
	f.Check(err)
	f.Expect("drained", d.Drained, false)
	f.Expect("what remains", kinds(&d), []string{"arriving 1", "unread 1"})
}

func TestADrainOutlastsItsBrokerAndIsUndoneAfterARestart(t *testing.T) {
	f := newFleet(t)
	cfg := server.Config{FS: disktest.New()}
	a, looks := f.pair(cfg), 0
	d, err := f.admin.Drain(f.Context(), "a", admin.DrainOptions{Wait: true, Progress: func(d *admin.Drain) {
		switch looks++; looks {
		case 1:
			f.Check(a.Close())
		case 2, 3:
			f.Expect("what is known of a broker that is down", kinds(d), []string{"unknown 0"})
		case 4:
			f.broker("a", cfg)
		}
	}})
	f.Check(err)
	f.Expect("drained, and only after the restart", d.Drained && looks > 4, true)
	f.Expect("the writers", f.writers(), []string{"b"})
	opened, err := f.admin.Undrain(f.Context(), "a")
	f.Check(err)
	f.Expect("the topics opened", opened, 1)
	f.Expect("the writers", f.writers(), []string{"a", "b"})
}

func TestADrainSettlesAgainOnceTheBrokerIsClosed(t *testing.T) {
	f := newFleet(t)
	f.pair(server.Config{})
	closed := 0 // One look closes it, and with no time to settle, the next alone would end the drain.
	d, err := f.admin.Drain(f.Context(), "a", admin.DrainOptions{Wait: true, Progress: func(*admin.Drain) {
		if brokers, _ := f.admin.On("a").Brokers(f.Context()); len(brokers) == 1 && !brokers[0].Writable {
			closed++
		}
	}})
	f.Check(err)
	f.Expect("drained, after a second settling", d.Drained && closed >= 2, true)
}

func TestADrainCountsAGroupThatOnlyOtherBrokersKnow(t *testing.T) {
	f := newFleet(t)
	f.broker("a", server.Config{})
	_, err := f.admin.CreateTopic(f.Context(), f.Topic, admin.TopicSettings{})
	f.Check(err)
	f.SendBodies(f.Producer(), "m")
	f.broker("b", server.Config{})
	f.Check(f.copyTo("b"))
	brokers, err := f.as(root).Brokers(f.Context())
	f.Check(err)
	// The name is a user's, though it begins like some of Apache's own.
	f.Check(f.as(root).Commit(f.Context(), "CID_ONSITE", link.Queue{Topic: f.Topic, Broker: brokers[1]}, 0))
	unread, err := admin.ParseWaiver("unread")
	f.Check(err)
	d, err := f.admin.Drain(f.Context(), "a", admin.DrainOptions{Ignore: []admin.Waiver{unread}})
	f.Check(err)
	f.Expect("what remains", kinds(&d), []string{"backlog 1", "unread 1"})
	c, err := f.admin.PlanSetupCopy(f.Context(), "a", nil, true)
	f.Check(err)
	f.Expect("the groups to copy", c.Groups, []string{"CID_ONSITE"})
}

func TestADrainNeedsEveryNameServersWord(t *testing.T) {
	f := newFleet(t)
	f.pair(server.Config{})
	dead, release, err := clientsuite.DeadAddr()
	f.Check(err)
	defer release()
	cluster, err := link.New(link.Config{NameServers: []string{f.NameServer, dead}})
	f.Check(err)
	defer cluster.Close()
	d, err := admin.New(cluster).Drain(f.Context(), "a", admin.DrainOptions{})
	f.Check(err)
	f.Expect("what remains", kinds(&d), []string{"unknown 0"})
}

func FuzzParseWaiver(f *testing.F) {
	for _, seed := range []string{"topic:a", " Group : b", "unread", "open", "topic:", ":"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if w, err := admin.ParseWaiver(text); (err == nil) == (w == admin.Waiver{}) {
			t.Errorf("%q gave %v, %v", text, w, err)
		}
	})
}
