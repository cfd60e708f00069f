package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/secure/securetest"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
)

var root = client.Credentials{AccessKey: "administrator", SecretKey: "administrator-secret"}

// guardedConfig describes a node with accounts.
func guardedConfig(settings ...string) target.Config {
	return target.Config{AdminKey: root.AccessKey, AdminSecret: root.SecretKey, Settings: settings}
}

// as returns the scene with an account's keys.
func (s scene) as(account client.Credentials) *scene {
	s.connection.Credentials = account
	return &s
}

// newAccount returns the scene with an account that may do some actions to some resources.
func (s *scene) newAccount(actions string, resources ...string) *scene {
	s.t.Helper()
	name, admin := uniqueName("user"), s.as(root)
	secret := strings.TrimSpace(admin.mustContrail("user", "create", name))
	admin.mustContrail(append([]string{"user", "grant", name, actions}, resources...)...)
	return s.as(client.Credentials{AccessKey: name, SecretKey: secret})
}

// expectRefused checks that a producer of the scene cannot send, and is told why.
func (s *scene) expectRefused(lib library, reason string) {
	s.t.Helper()
	s.producer(lib).expectRefused(reason)
}

func (p producer) expectRefused(reason string) {
	p.scene.t.Helper()
	if _, err := p.Send(client.Sync, nil, p.scene.message("refused")); err == nil || !strings.Contains(err.Error(), reason) {
		p.scene.t.Errorf("a send gave %v, want a refusal with %q", err, reason)
	}
}

func TestSignedClientsNeedOnlyTheirOwnPermissions(t *testing.T) {
	n := ownNode(t, guardedConfig(append(checkSettings(100), "messageDelayLevel=100ms")...))
	each(t, append([]library{java4Binary, java5Binary}, libraries...), func(t *testing.T, lib library) {
		s := n.newScene(t, 0)
		shop, billing := s.newAccount("pub", "topic:"+s.topic), s.newAccount("sub", "topic:"+s.topic, "group:"+s.group)
		shop.connection.Token = "token" // Java signs it, and Go does not.
		p := shop.producer(lib)
		receipt := p.send(s.keyed("plain", "订单-1"))[0]
		p.sendTo(nil, s.messages("batch-1", "batch-2")...)
		p.send(s.tagged(client.Poison, "retried"))

		x, err := lib.client(t).NewTransactor(client.TransactorConfig{Connection: shop.connection, Group: s.topic, OnCheck: client.Commit}, &inbox{})
		check(t, err)
		s.closeAtEnd(x)
		for body, verdict := range map[string]client.Verdict{"committed": client.Commit, "checked": client.Undecided} {
			_, err = x.Send(s.message(body), verdict)
			check(t, err)
		}

		m := billing.consumer(lib, client.ConsumerConfig{Failures: 1})
		m.await("plain", "batch-1", "batch-2", "committed", "checked")
		expect(t, "the retry's topic", m.awaitCopies("retried", 2)[1].Topic, s.topic)
		asked := p.request("question")
		check(t, billing.producer(lib).Reply(m.awaitCopies("question", 1)[0], []byte("answer")))
		expect(t, "the reply", <-asked, outcome{reply: "answer"})

		for _, style := range []client.Style{client.Orderly, client.Poll} {
			other := s.withNewGroup()
			other.newAccount("sub", "topic:"+s.topic, "group:"+other.group).consumer(lib, client.ConsumerConfig{Style: style}).await("plain")
		}
		if !lib.isGo() {
			a := billing.admin(lib)
			expectBodies(t, "by key", a.find(client.ByKey, "订单-1"), "plain")
			expectBodies(t, "by unique key", a.find(client.ByUniqueKey, receipt.UniqueKey), "plain")
			expect(t, "by id", string(a.view(receipt.OffsetID).Body), "plain")
			if _, err := shop.admin(lib).View(s.topic, receipt.OffsetID); err == nil {
				t.Error("a producer can view a message")
			}
		}

		s.expectRefused(lib, "not signed")
		s.as(client.Credentials{AccessKey: shop.connection.AccessKey, SecretKey: "wrong"}).expectRefused(lib, "secret key is not its own")
		billing.expectRefused(lib, "no Pub permission")
		s.as(root).mustContrail("user", "update", shop.connection.AccessKey, "--disable")
		p.expectRefused("disabled")
	})
}

// TestClientsSpeakTLS is not parallel, since the Go client's choice of TLS is the whole process's.
func TestClientsSpeakTLS(t *testing.T) {
	if onApache() {
		t.Skip("Apache takes its TLS settings from JVM properties")
	}
	t.Cleanup(client.Go{}.EndTLS)
	n := startNode(t, guardedConfig("tls.server.mode=enforcing"))
	each(t, libraries, func(t *testing.T, lib library) {
		s := n.newScene(t, 0).as(root)
		s.connection.TLS = true
		large := incompressible(1 << 20)
		s.producer(lib).sendBodies("small", large)
		s.pushConsumer(lib).awaitOnly("small", large)
	})
}

func TestJavaChecksTheServerAndShowsItsCertificate(t *testing.T) {
	if onApache() {
		t.Skip("Apache takes its TLS settings from JVM properties")
	}
	ours, theirs := securetest.Issue(t, t.TempDir()), securetest.Issue(t, t.TempDir())
	s := ownNode(t, target.Config{Settings: []string{
		"tls.server.mode=enforcing", "tls.server.certPath=" + ours.Cert, "tls.server.keyPath=" + ours.Key,
		"tls.server.need.client.auth=require", "tls.server.trustCertPath=" + theirs.Trust,
	}}).newScene(t, 0)
	s.connection.TLS = true
	s.expectRefused(java5, "")
	certified := javaLibrary(uniqueName("java5-certified"), "5.5.0", "-Dtls.test.mode.enable=false", "-Dtls.client.authServer=true",
		"-Dtls.client.trustCertPath="+ours.Trust, "-Dtls.client.certPath="+theirs.Cert, "-Dtls.client.keyPath="+theirs.Key)
	s.producer(certified).sendBodies("m")
	s.pushConsumer(certified).awaitOnly("m")
}

// signedMQAdmin runs a command as the administrator, and checks that it printed some parts.
func (s *scene) signedMQAdmin(lib library, command string, parts ...string) string {
	s.t.Helper()
	output := s.as(root).mqadmin(lib, append(strings.Fields(command), "-c", cluster)...)
	expectContains(s.t, command, output, parts...)
	return output
}

func TestMQAdminManagesAccounts(t *testing.T) {
	t.Parallel()
	n := startNode(t, guardedConfig())
	t.Run("java5", func(t *testing.T) {
		s := n.newScene(t, 0)
		s.signedMQAdmin(java5, "createUser -u shop-five -p first-secret", "success")
		s.signedMQAdmin(java5, "updateUser -u shop-five -p second-secret", "success")
		s.signedMQAdmin(java5, "createAcl -s User:shop-five -r Topic:topic-*,Group:billing -a Sub -d Allow", "success")
		s.signedMQAdmin(java5, "updateAcl -s User:shop-five -r Topic:topic-* -a Pub,Get -i 127.0.0.0/8 -d Allow", "success")
		s.signedMQAdmin(java5, "deleteAcl -s User:shop-five -r Group:billing", "success")
		for _, command := range []string{"getAcl -s User:shop-five", "listAcl"} {
			if output := s.signedMQAdmin(java5, command, "User:shop-five Custom Topic:topic-* [Pub, Get] [127.0.0.0/8] Allow"); strings.Contains(output, "billing") {
				t.Errorf("%s shows a deleted rule: %s", command, output)
			}
		}
		shown := []string{s.signedMQAdmin(java5, "getUser -u shop-five", "Normal enable"), s.signedMQAdmin(java5, "listUser", "shop-five", "Super")}
		expect(t, "a secret is shown", slices.ContainsFunc(shown, func(output string) bool { return strings.Contains(output, "-secret") }),
			apacheDiffers(t, "it hands out secret keys"))

		p := s.as(client.Credentials{AccessKey: "shop-five", SecretKey: "second-secret"}).producer(golang)
		p.sendBodies("m")
		s.signedMQAdmin(java5, "deleteUser -u shop-five", "success")
		p.expectRefused("")
	})
	t.Run("java4", func(t *testing.T) {
		if onApache() {
			t.Skip("Apache 5.5 has dropped these requests")
		}
		s := n.newScene(t, 0)
		s.signedMQAdmin(java4, "updateAclConfig -a shop-four -s first-secret -i PUB -u DENY -t payroll=DENY", "success")
		shop := s.as(client.Credentials{AccessKey: "shop-four", SecretKey: "first-secret"})
		p := shop.producer(java4)
		p.sendBodies("m")
		shop.topic = "payroll"
		p.expectRefused("Topic:payroll")
		s.signedMQAdmin(java4, "clusterAclConfigVersion", brokerA, "success")
		s.signedMQAdmin(java4, "updateGlobalWhiteAddr -g 127.0.0.1", "no address in without a signature")
		s.signedMQAdmin(java4, "deleteAccessConfig -a shop-four", "success")
		p.expectRefused("unknown")
	})
}
