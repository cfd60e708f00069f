package interop

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/grpcclient"
	"github.com/contrailmq/contrail/interop/internal/process"
	"github.com/contrailmq/contrail/interop/internal/target"
)

// A layout is where clients connect to.
type layout string

const (
	onFollowers layout = "HAProxy, to followers"
	onLeader    layout = "HAProxy, to the leader"
	noBalancer  layout = "no balancer"
)

// A replicaGroup is three members, and the scene of those who use them.
type replicaGroup struct {
	*scene
	members []*node
	// endpoint is for gRPC clients.
	endpoint string
}

// stableOf returns the balancer's address for a member, which has the same ports at another address.
func stableOf(member *node) string {
	_, port, _ := net.SplitHostPort(member.broker)
	return net.JoinHostPort("127.0.0.1", port)
}

// startLayout returns once the balancer, if there is one, has found out who leads.
func startLayout(t *testing.T, l layout, queues int) *replicaGroup {
	t.Helper()
	if l == noBalancer {
		members := startGroup(t)
		s := leaderAmong(t, members).newScene(t, queues)
		s.connection.NameServer = nameServersOf(members)
		return &replicaGroup{s, members, members[0].port(apache.GRPCPort) + ";" + members[1].port(apache.GRPCPort) + ";" + members[2].port(apache.GRPCPort)}
	}
	offset, err := apache.FreePortOffset()
	check(t, err)
	stable := target.Config{Host: "127.0.0.1", PortOffset: offset}
	front := &node{nameServer: stable.NameServerAddr(), broker: stable.BrokerAddr()}
	env := []string{"CONTRAIL_STABLE=" + stable.Host}
	for name, port := range map[string]int{
		"NAMESRV": apache.NameServerPort, "VIP": apache.BrokerPort - 2, "BROKER": apache.BrokerPort, "GRPC": apache.GRPCPort, "HTTP": webPort,
	} {
		env = append(env, fmt.Sprintf("CONTRAIL_%s_PORT=%d", name, port+offset))
	}
	if l == onLeader {
		env = append(env, "CONTRAIL_LEADERZ=200")
	}
	configs := make([]target.Config, 3)
	for i := range configs {
		configs[i] = target.Config{Role: target.All, Host: fmt.Sprint("127.0.0.", i+2), PortOffset: offset, Settings: []string{
			"stableAddress=" + front.broker, "stableGrpcAddress=" + front.port(apache.GRPCPort), "balancerAddresses=127.0.0.1", "transactionTimeOut=500",
		}}
		env = append(env, fmt.Sprintf("CONTRAIL_MQ%d=%s", i+1, configs[i].Host))
	}
	members := startMembers(t, configs)
	s := leaderAmong(t, members).newScene(t, queues)
	startHAProxy(t, env, map[layout]int{onFollowers: 1, onLeader: 2}[l])
	s.node, s.connection.NameServer = front, front.nameServer
	return &replicaGroup{s, members, front.port(apache.GRPCPort)}
}

// startHAProxy runs the configuration that we ship, until it has passed over so many members.
func startHAProxy(t *testing.T, env []string, passedOver int) {
	t.Helper()
	onPath, _ := exec.LookPath("haproxy")
	program, err := exec.LookPath(cmp.Or(onPath, "/usr/sbin/haproxy"))
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("HAProxy is not installed")
	}
	check(t, err)
	cmd := exec.Command(program, "-db", "-f", filepath.Join("..", "deploy", "haproxy.cfg"))
	cmd.Env = append(os.Environ(), env...)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	ready := regexp.MustCompile(fmt.Sprintf(`(?s)(<\d>Server preferred/mq\d is stopping.*){%d}`, passedOver))
	p, err := process.Start(ctx, cmd, filepath.Join(run.dir, uniqueName("haproxy")+".out"), ready)
	check(t, err)
	t.Cleanup(func() { check(t, p.Kill()) })
}

func (g *replicaGroup) grpc(l language) *grpcScene {
	return &grpcScene{g.withNewGroup(), l, g.endpoint}
}

// A stream is producers that send without end, each one message at a time.
type stream struct {
	t    *testing.T
	stop func()

	mu       sync.Mutex
	sent     map[string][]string // the acknowledged bodies, by sender
	failures []error
}

// streamPace keeps a stream from taking a shared machine's time.
const streamPace = 25 * time.Millisecond

func startStream(t *testing.T, pace time.Duration, senders map[string]func(body string) error) *stream {
	s := &stream{t: t, sent: map[string][]string{}}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(s.stop)
	for name, send := range senders {
		s.sent[name] = nil
		defer running.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				body := fmt.Sprint(name, "-", n)
				err := send(body)
				s.mu.Lock()
				if err == nil {
					s.sent[name] = append(s.sent[name], body)
				} else {
					s.failures = append(s.failures, fmt.Errorf("%s at %s: %w", body, time.Now().Format(time.StampMilli), err))
				}
				s.mu.Unlock()
				time.Sleep(pace)
			}
		})
	}
	return s
}

// flows waits until each sender has had some more acknowledged.
func (s *stream) flows() {
	s.t.Helper()
	s.mu.Lock()
	before := maps.Clone(s.sent)
	s.mu.Unlock()
	for name := range before {
		await(s.t, name+" to send", func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return len(s.sent[name]) >= len(before[name])+3
		})
	}
}

// end returns all that was acknowledged.
func (s *stream) end() []string {
	s.stop()
	return slices.Concat(slices.Collect(maps.Values(s.sent))...)
}

// senders returns a producer of each official client for remoting, and of some for gRPC.
func (g *replicaGroup) senders(langs ...language) map[string]func(string) error {
	all := map[string]func(string) error{}
	for _, lib := range libraries {
		p := g.producer(lib)
		all[lib.name] = func(body string) error {
			_, err := p.Send(client.Sync, nil, g.message(body))
			return err
		}
	}
	for _, l := range langs {
		p := g.grpc(l).client(grpcclient.Producer)
		all["grpc-"+l.name] = func(body string) error {
			_, err := p.Send(grpcclient.Message{Message: g.message(body)}, grpcclient.NoTransaction)
			return err
		}
	}
	return all
}

func awaitAll(t *testing.T, who string, want []string, got func() []string) {
	t.Helper()
	missing := map[string]bool{}
	for _, body := range want {
		missing[body] = true
	}
	if !becomes(func() bool {
		for _, body := range got() {
			delete(missing, body)
		}
		return len(missing) == 0
	}) {
		t.Errorf("%s lacks %d of %d acknowledged messages: %.200s", who, len(missing), len(want), strings.Join(slices.Sorted(maps.Keys(missing)), " "))
	}
}

func (u *grpcUser) bodies() (all []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, d := range u.heard {
		all = append(all, string(d.Body))
	}
	return all
}

// consumers starts one of each library, and returns what waits until they have all of some bodies.
func (g *replicaGroup) consumers(libs ...library) func(want []string) {
	running := map[string]*member{}
	for _, lib := range libs {
		running[lib.name] = g.withNewGroup().pushConsumer(lib)
	}
	return func(want []string) {
		for name, m := range running {
			awaitAll(g.t, name, want, func() []string { return bodies(m.records()) })
		}
	}
}

func TestBehindHAProxyClientsOutliveTheLeader(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	for _, l := range []layout{onFollowers, onLeader} {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			g := startLayout(t, l, 4)
			haveAll, leasing := g.consumers(libraries...), g.grpc(grpcJava).client(grpcclient.Push)
			load := startStream(t, streamPace, g.senders(grpcJava))
			load.flows()
			old := leaderAmong(t, g.members)
			check(t, old.Kill())
			load.flows()
			acknowledged := load.end()
			t.Logf("%d sends were acknowledged, and these failed: %v", len(acknowledged), load.failures)
			haveAll(acknowledged)
			// Its leases of the last moment would take a minute to run out.
			last := g.producer(java5).sendBodies("last")[0]
			awaitAll(t, "grpc-java", []string{"last"}, leasing.bodies)

			// Ids have the stable address, which outlives the member that gave them out.
			expect(t, "the address in an id", addressIn(t, last.OffsetID).String(), g.node.broker)
			expectFoundByContrail(g.scene, run.target.(target.Contrail), map[string]client.Receipt{"found": g.producer(golang).send(g.keyed("found", "found"))[0]})
		})
	}
}

// The balancer gives every connection to a follower.
func TestWhatTheLeaderPushesReachesClientsThroughAFollower(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	g := startLayout(t, onFollowers, 4)
	first := g.pushConsumer(java5)
	first.awaitShare(4)
	id := g.memberIDs()[0]
	g.pushConsumer(golang).awaitShare(2)
	first.awaitShare(2)

	orphan := g.grpc(grpcJava)
	_, err := orphan.client(grpcclient.Producer).Send(orphan.note("", "grpc"), grpcclient.Orphan)
	check(t, err)
	for _, lib := range libraries {
		asked := &inbox{scene: g.scene}
		p, err := lib.client(t).NewTransactor(client.TransactorConfig{Connection: g.connection, Group: uniqueName("shop"), OnCheck: client.Commit}, asked)
		check(t, err)
		g.closeAtEnd(p)
		_, err = p.Send(g.message(lib.name), client.Undecided)
		check(t, err)
	}
	g.withNewGroup().pushConsumer(java5).await("grpc", golang.name, java4.name, java5.name)
	expectContains(t, "consumerStatus", g.mqadmin(java5, "consumerStatus", "-g", g.group, "-i", id), "#Consumer Properties#")
}

func TestARollingRestartFailsNoSend(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	for _, l := range []layout{onFollowers, noBalancer} {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			g := startLayout(t, l, 4)
			haveAll := g.consumers(java5)
			// Behind the balancer a member closes connections, and these leave it no lull for that.
			load := startStream(t, map[layout]time.Duration{onFollowers: time.Millisecond, noBalancer: streamPace}[l], g.senders(grpcJava))
			leader := leaderAmong(t, g.members)
			for _, n := range append(without(g.members, leader), leader) {
				load.flows()
				check(t, n.Stop())
				load.flows()
				n.restart(t)
				leaderAmong(t, g.members)
			}
			load.flows()
			acknowledged := load.end()
			for _, err := range load.failures {
				t.Error(err)
			}
			haveAll(acknowledged)
		})
	}
}
