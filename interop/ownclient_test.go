package interop

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	own "github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// startApache starts Apache's servers whatever the run's target is, since the
// parent module's tests already run Contrail's own client against Contrail.
func startApache(t *testing.T, settings ...string) *node {
	t.Helper()
	dir, err := os.MkdirTemp(run.dir, t.Name()+"-")
	check(t, err)
	c := target.Config{Role: target.All, Dir: dir, Host: "127.0.0.1", Settings: append(clientsuite.Settings(true), settings...)}
	c.PortOffset, err = apache.FreePortOffset()
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), startPatience)
	defer cancel()
	started, err := target.Apache{}.Start(ctx, c)
	check(t, err)
	t.Cleanup(func() { check(t, started.Close()) })
	return &node{Node: started, nameServer: c.NameServerAddr(), broker: c.BrokerAddr()}
}

// ownClient returns the scene for Contrail's own client.
func (s *scene) ownClient() *clientsuite.Scene {
	ours := clientsuite.NewScene(s.t, clientsuite.Cluster{NameServer: s.node.nameServer, Broker: s.node.broker})
	ours.Topic, ours.Group = s.topic, s.group
	return ours
}

// TestOwnClientOnApache is not parallel, since Apache is heavy.
func TestOwnClientOnApache(t *testing.T) {
	n := startApache(t)
	t.Run("suite", func(t *testing.T) {
		clientsuite.Run(t, clientsuite.Cluster{NameServer: n.nameServer, Broker: n.broker, Apache: true})
	})
	t.Run("beside Java", func(t *testing.T) { ownClientBesideJava(t, n) })
	t.Run("mqadmin", func(t *testing.T) { ownClientAnswersMQAdmin(n.newScene(t, 1)) })
	t.Run("offsets", func(t *testing.T) { ownClientTellsItsOffsets(n.newScene(t, 1)) })
	t.Run("reset by the broker", func(t *testing.T) { ownClientFollowsAReset(n.newScene(t, 1)) })
	t.Run("reset in the client", func(t *testing.T) {
		const updateBrokerConfig = 25
		mustCall(t, n.broker, updateBrokerConfig, nil, "useServerSideResetOffset=false")
		ownClientFollowsAReset(n.newScene(t, 1))
	})
}

func TestOwnClientSignsAndEncryptsForApache(t *testing.T) {
	if !onApache() {
		t.Skip("it starts a second Apache, so it runs only with INTEROP_BROKER=apache")
	}
	keys := remoting.Credentials{AccessKey: "shop", SecretKey: "a-test-secret"}
	n := startApache(t, "authenticationEnabled=true",
		"authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider",
		fmt.Sprintf(`initAuthenticationUser={"username":%q,"password":%q}`, keys.AccessKey, keys.SecretKey))
	// Apache makes itself a certificate that nobody has signed.
	dialer := remoting.Dialer{Credentials: keys, TLS: &tls.Config{InsecureSkipVerify: true}}
	s := clientsuite.NewScene(t, clientsuite.Cluster{NameServer: n.nameServer, Broker: n.broker, Apache: true, Dialer: dialer})
	s.CreateTopic(s.Topic, 1)
	p := s.Producer()
	s.SendBodies(p, "single")
	_, err := p.SendBatch(t.Context(), []own.Message{s.Message("batched")})
	s.Check(err)
	s.Consume().AwaitOnly("single", "batched")
	_, err = s.Producer(own.Credentials(keys.AccessKey, "mistyped")).Send(t.Context(), s.Message("refused"))
	s.ExpectError("a wrong secret", err, own.ErrDenied)
}

func TestOwnClientBesideJava(t *testing.T) {
	t.Parallel()
	ownClientBesideJava(t, sharedNode(t))
}

// TestOwnClientUnderAnOperator is not parallel, as TestMQAdmin is not.
func TestOwnClientUnderAnOperator(t *testing.T) {
	if onApache() {
		t.Skip("TestOwnClientOnApache has these")
	}
	t.Run("mqadmin", func(t *testing.T) { ownClientAnswersMQAdmin(sharedNode(t).newScene(t, 1)) })
	t.Run("reset", func(t *testing.T) { ownClientFollowsAReset(sharedNode(t).newScene(t, 1)) })
}

func ownClientBesideJava(t *testing.T, n *node) {
	for name, scenario := range map[string]func(*scene){
		"group":         func(s *scene) { ownClientSharesAGroup(s, client.Push) },
		"ordered group": func(s *scene) { ownClientSharesAGroup(s, client.Orderly, own.Ordered()) },
		"compression":   ownClientExchangesCompressedBodies,
		"request":       ownClientRequestsAndReplies,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(n.newScene(t, 5))
		})
	}
}

// ownClientSharesAGroup puts a Java member among two of ours, and then has one of ours leave.
func ownClientSharesAGroup(s *scene, style client.Style, options ...own.Option) {
	java, ours := s.consumer(java5, client.ConsumerConfig{Style: style}), s.ownClient()
	java.awaitShare(5)
	in := ours.Inbox()
	options = append(options, own.Subscribe(s.topic), own.StartFromFirst())
	first, second := ours.Push(in.Handle, options...), ours.Push(in.Handle, options...)
	p := ours.Producer()
	var forJava, forUs []string
	round := func(name string, members ...*own.PushConsumer) {
		var javas []int
		await(s.t, "every queue to have one owner", func() bool {
			javas = nil
			for _, q := range java.share() {
				javas = append(javas, q.ID)
			}
			owned := slices.Clone(javas)
			for _, m := range members {
				for _, q := range m.Assignment() {
					owned = append(owned, q.ID)
				}
			}
			return len(javas) <= 5/(len(members)+1)+1 && slices.Equal(slices.Sorted(slices.Values(owned)), []int{0, 1, 2, 3, 4})
		})
		sent := numbered(name, 10)
		for i, r := range ours.SendBodies(p, sent...) {
			if slices.Contains(javas, r.Queue.ID) {
				forJava = append(forJava, sent[i])
			} else {
				forUs = append(forUs, sent[i])
			}
		}
		// Java reports its share just before it drops the rest, so it may take a copy of ours.
		java.await(forJava...)
		await(s.t, "our share", func() bool {
			got := slices.Concat(clientsuite.Bodies(in.All()), bodies(java.records()))
			return !slices.ContainsFunc(forUs, func(body string) bool { return !slices.Contains(got, body) })
		})
	}
	round("three", first, second)
	check(s.t, second.Close(s.t.Context()))
	round("two", first)
	got := clientsuite.Bodies(in.All())
	if len(got) < len(forUs)/2 || slices.ContainsFunc(got, func(body string) bool { return slices.Contains(forJava, body) }) {
		s.t.Errorf("our members got %q, and their share was %q", got, forUs)
	}
}

func ownClientExchangesCompressedBodies(s *scene) {
	ours := s.ownClient()
	var want []string
	for name, codec := range map[string]own.Codec{"ZLIB": own.Zlib, "LZ4": own.LZ4, "ZSTD": own.Zstd} {
		from, to := strings.Repeat("from us in "+name, 10_000), strings.Repeat("from Java in "+name, 10_000)
		ours.SendBodies(ours.Producer(own.Compression(codec, 0)), from)
		s.compressingProducer(java5, name).sendBodies(to)
		want = append(want, from, to)
	}
	s.pushConsumer(java5).awaitOnly(want...)
	ours.InNewGroup().Consume().AwaitOnly(want...)
}

func ownClientRequestsAndReplies(s *scene) {
	ours, java := s.ownClient(), s.producer(java5)
	p, responder := ours.Producer(), s.withNewGroup().pushConsumer(java5)
	done := make(chan error, 1)
	ctx := ours.Patient()
	go func() {
		reply, err := p.Request(ctx, ours.Message("to Java"))
		if err == nil && string(reply.Body) != "from Java" {
			err = errors.New("the reply is " + string(reply.Body))
		}
		done <- err
	}()
	check(s.t, java.Reply(responder.awaitCopies("to Java", 1)[0], []byte("from Java")))
	check(s.t, <-done)

	// Apache knows a requester only after its first heartbeat, so a reply may have to be retried.
	ours.Push(own.Each(func(ctx context.Context, d *own.Delivery) error {
		if string(d.Body) != "to us" {
			return nil
		}
		return p.Reply(ctx, d, own.Message{Body: []byte("from us")})
	}), own.Subscribe(s.topic), own.Ordered())
	expect(s.t, "Java's outcome", <-java.request("to us"), outcome{reply: "from us"})
}

func ownClientAnswersMQAdmin(s *scene) {
	ours := s.ownClient()
	receipt, in := ours.SendBodies(ours.Producer(), "again")[0], ours.Consume()
	in.Await(1)
	s.awaitCommitted(1, 1)
	id := s.memberIDs()[0]
	expectContains(s.t, "consumerStatus", s.mqadmin(java5, "consumerStatus", "-g", s.group, "-i", id),
		"CONSUME_PASSIVELY", s.topic+" broker-a 0 1", "Topic: "+s.topic)
	expectContains(s.t, "queryMsgById", s.mqadmin(java5, "queryMsgById", "-t", s.topic, "-i", receipt.OffsetID, "-g", s.group, "-d", id), "CR_SUCCESS")
	in.AwaitOnly("again", "again")
}

// ownClientTellsItsOffsets makes a request that only Apache's broker relays.
func ownClientTellsItsOffsets(s *scene) {
	ours := s.ownClient()
	ours.SendBodies(ours.Producer(), "one")
	ours.Consume()
	s.awaitCommitted(1, 1)
	const getConsumerStatus = 223
	status := mustCall(s.t, s.node.broker, getConsumerStatus, wire.Fields{"topic": s.topic, "group": s.group}, "")
	expectContains(s.t, "the consumer's offsets", string(status.Body), s.memberIDs()[0], s.topic+`"}:1`)
}

func ownClientFollowsAReset(s *scene) {
	ours := s.ownClient()
	p, in := ours.Producer(), ours.Consume()
	ours.SendBodies(p, "old")
	s.awaitCommitted(1, 1)
	const resetOffsets = 222
	mustCall(s.t, s.node.broker, resetOffsets, wire.Fields{
		"topic": s.topic, "group": s.group, "timestamp": "0", "isForce": "true", "queueId": "-1", "offset": "-1",
	}, "")
	ours.SendBodies(p, "new") // It ends the pull that the broker holds.
	await(s.t, "the old message to come again", func() bool {
		return len(slices.DeleteFunc(clientsuite.Bodies(in.All()), func(body string) bool { return body != "old" })) == 2
	})
	s.awaitCommitted(1, 2)
}
