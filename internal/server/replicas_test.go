package server_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/cli"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

// machine runs one replica at a time, on a disk in memory.
type machine struct {
	t      *testing.T
	offset int
	disk   *disktest.Disk
	edit   func(*server.Config)
	server atomic.Pointer[server.Server]
	stop   func() error
	ended  chan struct{}

	mu     sync.Mutex
	logged bytes.Buffer
}

type machines []*machine

var usedOffsets sync.Map

func newMachines(t *testing.T, count int, edit func(*server.Config)) (all machines) {
	for len(all) < count {
		m := &machine{t: t, offset: 3000 + 20*mathrand.IntN(450), disk: disktest.New(), edit: edit} // Steps of 10 would let 8081 meet another's 10911.
		taken := func(port int) bool {
			l, err := net.Listen("tcp", m.addr(port))
			return err != nil || l.Close() != nil
		}
		if _, used := usedOffsets.LoadOrStore(m.offset, true); !used && !slices.ContainsFunc([]int{9876, 10909, 10911, 10912, 8080, 8081}, taken) {
			all = append(all, m)
		}
	}
	return all
}

func (m *machine) addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port+m.offset) }
func (m *machine) peer() string         { return m.addr(protocol.DefaultPeerPort) }

func (ms machines) join(port int) string {
	var addrs []string
	for _, m := range ms {
		addrs = append(addrs, m.addr(port))
	}
	return strings.Join(addrs, ";")
}

func (m *machine) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logged.Write(p)
}

func (m *machine) log() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.logged.String()
}

func (m *machine) start(peers machines, sets ...string) {
	settings, _, err := config.Load("", append([]string{
		"storePathRootDir=/data", "maxHashSlotNum=100", "mappedFileSizeCommitLog=16KiB", "replicaPeers=" + peers.join(protocol.DefaultPeerPort),
	}, sets...))
	if err != nil {
		m.t.Fatal(err)
	}
	cfg := server.Config{Settings: settings, PortOffset: m.offset, FS: m.disk, Log: slog.New(slog.NewTextHandler(m, nil))}
	if m.edit != nil {
		m.edit(&cfg)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = server.Run(ctx, cfg, m.server.Store)
		m.server.Store(nil)
	}()
	stop := func() error {
		cancel()
		<-ended
		return err
	}
	m.stop, m.ended = stop, ended
	m.t.Cleanup(func() {
		if err := stop(); m.t.Failed() {
			m.t.Logf("%s ended with %v:\n%s", m.peer(), err, m.log())
		}
	})
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// whole waits until these are all the members, and all are current, and returns the leader.
func (ms machines) whole() (leader *machine) {
	ms[0].t.Helper()
	eventually(ms[0].t, func() error {
		for _, leader = range ms {
			if s := leader.server.Load(); s != nil && s.Replicas().Self().Role == protocol.RoleLeader {
				if g := s.Replicas(); len(g.Replicas) != len(ms) || slices.ContainsFunc(g.Replicas, func(r protocol.ReplicaStatus) bool {
					return r.Health != protocol.HealthCurrent || r.Role == protocol.RoleJoining || r.Reason != ""
				}) {
					return fmt.Errorf("%+v", g)
				}
				return nil
			}
		}
		return errors.New("there is no leader")
	})
	return leader
}

func (ms machines) without(m *machine) machines {
	return slices.DeleteFunc(slices.Clone(ms), func(other *machine) bool { return other == m })
}

// says runs a command until its output has all of some texts.
func (ms machines) says(command string, texts ...string) {
	t := ms[0].t
	t.Helper()
	eventually(t, func() error {
		var out bytes.Buffer
		cli.Run(t.Context(), append(strings.Fields(command), "-n", ms.join(9876)), strings.NewReader(""), &out, &out)
		return hasAll(command, out.String(), texts)
	})
}

func hasAll(what, got string, texts []string) error {
	for _, text := range texts {
		if !strings.Contains(got, text) {
			return fmt.Errorf("%s lacks %q:\n%s", what, text, got)
		}
	}
	return nil
}

func (m *machine) serves(path string, texts ...string) {
	m.t.Helper()
	eventually(m.t, func() error {
		resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + m.addr(8080) + path)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return hasAll(path, string(body), texts)
	})
}

// answers asks about the group "billing".
func (m *machine) answers(code remoting.Code, text string) {
	m.t.Helper()
	eventually(m.t, func() error {
		conn, err := remoting.Dial(m.t.Context(), m.addr(10911))
		if err != nil {
			return err
		}
		defer conn.Close()
		got, fields := "no answer", remoting.Fields{}.With("consumerGroup", "billing").With("topic", "orders").WithInt("queueId", 0)
		if resp, err := conn.Call(m.t.Context(), remoting.NewRequest(code, fields, nil)); err == nil {
			got = resp.Remark + string(resp.Body)
		}
		return hasAll(fmt.Sprint("the answer to ", code), got, []string{text})
	})
}

func (m *machine) logs(text string) {
	m.t.Helper()
	eventually(m.t, func() error { return hasAll("the log", m.log(), []string{text}) })
}

func (ms machines) options(more ...client.Option) []client.Option {
	return append(more, client.NameServers(ms.join(9876)), client.Logger(slog.New(slog.DiscardHandler)))
}

func (ms machines) producer(more ...client.Option) *client.Producer {
	p, err := client.NewProducer(ms.options(append(more, client.SendTimeout(time.Minute))...)...)
	check(ms[0].t, err)
	ms[0].t.Cleanup(func() { _ = p.Close(context.Background()) })
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func send(t *testing.T, p *client.Producer, m client.Message) (r client.Receipt) {
	t.Helper()
	m.Topic = "orders"
	eventually(t, func() (err error) {
		r, err = p.Send(t.Context(), m)
		return err
	})
	return r
}

func keyed(key string) client.Message { return client.Message{Body: []byte(key), Keys: []string{key}} }

func TestAllStateSurvivesAFailover(t *testing.T) {
	t.Parallel()
	group := newMachines(t, 3, nil)
	for _, m := range group {
		m.start(group)
	}
	old, p := group.whole(), group.producer()
	early := send(t, p, keyed("early"))
	got := make(chan string, 100)
	consumer, err := client.NewPushConsumer(t.Context(), "billing", client.Each(func(_ context.Context, d *client.Delivery) error {
		got <- string(d.Body)
		return nil
	}), group.options(client.Subscribe("orders"), client.StartFromFirst(), client.Ordered(), client.Instance("the-one"))...)
	check(t, err)
	defer consumer.Close(context.Background())
	group.says("why early", "CONSUMED")
	timer := keyed("timer")
	timer.Delay = time.Hour
	handle := send(t, p, timer).RecallHandle
	group.says("cluster update transactionCheckMax=3", "set")
	rest := group.without(old)
	old.serves("/leaderz", "ok")
	rest[0].serves("/leaderz", "does not lead")
	rest[0].serves("/readyz", "ok")
	rest[0].answers(protocol.GetConsumerList, "the-one")
	rest[0].answers(protocol.PullMessage, "does not lead")
	rest[0].answers(protocol.QueryConsumerOffset, "no answer")

	check(t, old.stop())
	send(t, p, keyed("late"))
	if first, second := <-got, <-got; first != "early" || second != "late" {
		t.Errorf("the consumer got %s and %s", first, second)
	}
	check(t, p.Recall(t.Context(), handle))
	rest.says("why "+early.OffsetID, "CONSUMED", "the-one")
	rest.says("cluster show", "transactionCheckMax=3")
	rest.says("cluster status", old.peer(), "unreachable", "leader")
	rest.says("doctor", "the replica "+old.peer()+" of broker-a is not reached")

	i := slices.IndexFunc(rest, func(m *machine) bool { return m.server.Load().Replicas().Self().Role == protocol.RoleLeader })
	rest[i].serves("/metrics", `peer="`+old.peer()+`"} 0`, `contrail_replica_leads{cluster="DefaultCluster",node_id="broker-a",node_type="broker"} 1`)
	check(t, consumer.Close(t.Context()))
	check(t, rest[i].stop())
	rest[1-i].serves("/readyz", "no leader")
	rest.says("doctor", "has no leader", "takes 2 of its 3 voters")
}

func TestALoneBrokerGainsReplicasUnderLoadAndLeaves(t *testing.T) {
	t.Parallel()
	group := newMachines(t, 3, nil)
	first := group[0]
	first.start(nil)
	group[:1].whole()
	p := group[:1].producer(client.SendAttempts(1))
	send(t, p, keyed("early"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sent := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			_, err = p.Send(t.Context(), client.Message{Topic: "orders", Body: []byte("load")})
		}
		sent <- err
	}()
	group.says("cluster add "+group[1].peer(), "no replica answers")
	for i, m := range group[1:] {
		m.start(machines{first, m})
		group.says("cluster add "+m.peer(), "added")
		group[:i+2].whole()
	}
	stop()
	check(t, <-sent)

	group.says("cluster remove "+first.peer(), "add --yes")
	group.says("cluster remove --yes "+first.peer(), "removed")
	if <-first.ended; !strings.Contains(fmt.Sprint(first.stop()), "was removed") {
		t.Errorf("it ended with %v", first.stop())
	}
	heir := group[1:].without(group[1:].whole())[0]
	group[1:].says("cluster transfer "+heir.peer(), "elected "+heir.peer())
	group[1:].says("find early", "early", "orders")
	group[1:].says("doctor", "stops if either does")
}

func TestDamageAndExpiryAreMadeGoodFromPeers(t *testing.T) {
	t.Parallel()
	group := newMachines(t, 3, nil)
	sets := []string{"logRetentionBytes=128KiB", "cleanResourceInterval=20"}
	for _, m := range group {
		m.start(group, sets...)
	}
	leader, p := group.whole(), group.producer()
	fill := func(count int) {
		for range count {
			body := make([]byte, 16<<10)
			_, _ = rand.Read(body)
			send(t, p, client.Message{Body: body})
		}
	}

	// A read meets a flipped bit on the leader.
	send(t, p, keyed("precious"))
	segments := leader.disk.Glob(t, "/data/commitlog/0*")
	leader.disk.FlipBit(t, segments[0], int64(bytes.Index(leader.disk.Content(t, segments[0]), []byte("precious"))))
	group.says("find precious --json", `"body":"precious"`)
	leader.logs("mended the commit log")

	m := group.without(group.whole())[0]
	restart := func(harm func(), said string) {
		t.Helper()
		check(t, m.stop())
		harm()
		m.start(group, sets...)
		m.logs(said)
		group.says("cluster transfer "+m.peer(), "elected")
		group.says("find timer", "timer", "scheduled")
		group.says("cluster transfer", "elected")
	}
	timer := keyed("timer")
	timer.Delay = time.Hour
	send(t, p, timer)
	restart(func() {
		fill(20)
		eventually(t, func() error {
			for _, other := range group.without(m) {
				if kept := other.disk.Glob(t, "/data/commitlog/0*"); kept[0] < fmt.Sprintf("/data/commitlog/%020d", 64<<10) {
					return fmt.Errorf("the log begins with %s", kept[0])
				}
			}
			return nil
		})
	}, "has expired on its leader")
	restart(func() { m.disk.FlipBit(t, "/data/commitlog/manifest", 10) }, "manifest is damaged")
}

func TestAGroupWithAccountsOverTLS(t *testing.T) {
	t.Parallel()
	group := newMachines(t, 3, func(cfg *server.Config) {
		cfg.AdminKey, cfg.AdminSecret, cfg.ClusterSecret = "root", "a long secret key", "shared"
	})
	sets := []string{"tls.server.mode=enforcing", "tls.enable=true", "tls.client.authServer=false"}
	for _, m := range group {
		m.start(group, sets...)
	}
	leader, secured := group.whole(), client.TLS(&tls.Config{InsecureSkipVerify: true})
	p := group.producer(secured, client.Credentials("root", "a long secret key"))
	send(t, p, keyed("early"))
	check(t, leader.stop())
	send(t, p, keyed("late"))
	if _, err := group.producer(secured).Send(t.Context(), client.Message{Topic: "orders", Body: []byte("x")}); !errors.Is(err, client.ErrDenied) {
		t.Errorf("a stranger's send to the new leader: %v", err)
	}

	leader.edit = func(cfg *server.Config) { cfg.ClusterSecret = "another" }
	leader.start(group, sets...)
	leader.logs("the same CONTRAIL_CLUSTER_SECRET")
}

func TestWrongGroupsAreRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 2, nil)
	a, b := ms[0], ms[1]
	fails := func(m *machine, want string) {
		t.Helper()
		if <-m.ended; !strings.Contains(fmt.Sprint(m.stop()), want) {
			t.Errorf("got %v, want %q", m.stop(), want)
		}
	}
	a.start(machines{b})
	fails(a, "must list this node too")
	a.start(ms, "tls.server.mode=enforcing")
	fails(a, "tls.enable=true")
	a.edit = func(cfg *server.Config) { cfg.AdminKey, cfg.AdminSecret = "root", "a long secret key" }
	a.start(ms)
	fails(a, "CONTRAIL_CLUSTER_SECRET")

	// A wait for peers can be given up.
	a.edit = nil
	a.start(ms)
	check(t, a.stop())
	a.start(nil)
	machines{a}.whole()
	b.start(ms, "brokerName=other")
	fails(b, "give all members of a group the same")
	b.start(nil)
	machines{b}.whole()
	machines{a}.says("cluster add "+b.peer(), "data of its own")
	check(t, b.stop())
	b.start(ms)
	fails(b, "cannot be merged")
}
