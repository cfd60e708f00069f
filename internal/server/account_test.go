package server

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/secure/securetest"
)

func TestAChangeEndsHeldPullsAndMemberships(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]protocol.UserChange{
		"deleted":    {Operation: protocol.DeleteUserOp},
		"disabled":   {Operation: protocol.UpdateUserOp, Disabled: new(true)},
		"new secret": {Operation: protocol.UpdateUserOp, Secret: secretOf("new")},
		"no topic":   {Operation: protocol.RevokeOp, Rules: rulesOf("sub topic:T")},
		"no group":   {Operation: protocol.RevokeOp, Rules: rulesOf("sub group:G")},
	} {
		t.Run(name, func(t *testing.T) {
			g := startGuarded(t)
			g.send("first")
			leaving, staying := g.user("leaving", "sub topic:T", "sub group:G"), g.user("staying", "sub topic:T", "sub group:G")
			hold := func(p *peer, client string, queue int) chan reply {
				p.join(client, "*")
				answer := make(chan reply, 1)
				go func() {
					r, _ := p.try(protocol.PullMessage, "", pullPairs(int64(1-queue), held("queueId", queue,
						"sysFlag", protocol.PullHasSubscription|protocol.PullMayBeHeld|protocol.PullCommitsOffset, "commitOffset", 0)...)...)
					answer <- r
				}()
				await(t, "the pull to arrive", func() bool {
					return g.call(protocol.QueryConsumerOffset, "", place("queueId", queue, "setZeroIfNotFound", false)...).Code == protocol.Success
				})
				return answer
			}
			ended, kept := hold(leaving, "goes", 0), hold(staying, "stays", 1)
			change.Name = "leaving"
			g.ok(g.changeUsers(change))
			g.denied(<-ended, "leaving")
			g.denied(leaving.pull(0), "")
			expect(t, "the members", g.members(), "stays")
			g.ok(g.trySend("T", "second", "e", 1))
			expect(t, "the other's pull", (<-kept).bodies(), "second")
		})
	}
}

func TestAccountsOutliveAPowerCut(t *testing.T) {
	g := startGuarded(t)
	g.user("shop", "pub topic:T")
	g.user("gone", "pub topic:T")
	g.ok(g.changeUsers(protocol.UserChange{Operation: protocol.DeleteUserOp, Name: "gone"}))
	want := string(g.ok(g.call(protocol.DescribeUsers, "")).Body)
	cut := g.disk.PowerCut(0, 0)
	check(t, g.server.Close())
	// From the log and from the state store; and neither start is told of accounts.
	for _, cfg := range []Config{{FS: cut}, {FS: g.disk}} {
		again := startConfig(t, cfg)
		expect(t, "the accounts", string(again.ok(again.call(protocol.DescribeUsers, "")).Body), want)
		again.as("shop").send("m")
		again.denied(again.as("gone").trySend("T", "m"), "unknown")
		again.denied(again.as("").trySend("T", "m"), "not signed")
	}
}

func TestTheEnvironmentMakesOnlyTheFirstAdministrator(t *testing.T) {
	g := startGuarded(t)
	g.ok(g.changeUsers(protocol.UserChange{Operation: protocol.UpdateUserOp, Name: "root", Secret: secretOf("new")}))
	check(t, g.server.Close())
	cfg := withAdmin()
	cfg.FS = g.disk
	g = startConfig(t, cfg)
	g.denied(g.trySend("T", "m"), "secret key")
	check(t, g.server.Close())
	cfg.ResetAdmin = true
	startConfig(t, cfg).send("m")
}

func TestNoChangeOpensOrClosesABrokerToAll(t *testing.T) {
	g := startGuarded(t)
	for _, change := range []protocol.UserChange{
		{Operation: protocol.DeleteUserOp, Name: "root"},
		{Operation: protocol.UpdateUserOp, Name: "root", Disabled: new(true)},
		{Operation: protocol.ImportOp, Users: []protocol.User{{Name: "root", Secret: "s"}}},
	} {
		g.wants(g.changeUsers(change), protocol.IllegalOperation, "no enabled administrator")
	}
	create := protocol.UserChange{Operation: protocol.CreateUserOp, Name: "boss", Secret: secretOf("boss"), Admin: new(true)}
	g.denied(g.user("mighty", "all *").changeUsers(create), "only an administrator")
	open := startConfig(t, Config{})
	open.wants(open.changeUsers(create), protocol.IllegalOperation, "CONTRAIL_ACCESS_KEY")
}

func TestChangesAreAuditedAndNoReplyHasASecret(t *testing.T) {
	g := startGuarded(t)
	shop := g.user("shop", "create topic:T")
	g.ok(g.call(protocol.CreateUser, fmt.Sprintf(`{"password":%q}`, secretOf("five")), "username", "five"))
	g.ok(g.call(protocol.UpdatePlainAccount, "", "accessKey", "four", "secretKey", secretOf("four")))
	topic := []any{"readQueueNums", 1, "writeQueueNums", 1, "perm", 6}
	shop.ok(shop.call(protocol.UpdateTopic, "", append(topic, "topic", "T")...))
	g.denied(shop.call(protocol.UpdateTopic, "", append(topic, "topic", "U\nforged")...), "")
	for _, r := range []reply{
		g.ok(g.call(protocol.DescribeUsers, "")), g.ok(g.call(protocol.ListUsers, "")), g.ok(g.call(protocol.GetUser, "", "username", "five")),
		g.call(protocol.ChangeUsers, `{"secret":`+secretOf("unquoted")+`}`),
	} {
		expect(t, "a secret is in "+r.Remark+string(r.Body), strings.Contains(r.Remark+string(r.Body), secretOf("")), false)
	}
	for _, line := range []string{
		`"audit: done" user="(start-up configuration)" change="install the environment's administrator" details="name=root"`,
		`"audit: done" user=root from=127.0.0.1 change="change accounts"`,
		`"audit: done" user=root from=127.0.0.1 change="create account" details="code=3001 username=five`,
		`"audit: done" user=shop from=127.0.0.1 change="create or update topic" details="code=17 topic=T `,
		`"audit: not done" user=shop from=127.0.0.1 change="create or update topic" details="code=17 topic=U\nforged `,
	} {
		expect(t, line, strings.Count(g.log.String(), line), 1)
	}
}

func TestABrokerRegistersWithTheClusterSecretOverTLS(t *testing.T) {
	t.Parallel()
	files := securetest.Issue(t, t.TempDir())
	names := startConfig(t, Config{Role: RoleNameServer, ClusterSecret: "hunter2-cluster"},
		"tls.server.certPath="+files.Cert, "tls.server.keyPath="+files.Key)
	for name, secret := range map[string]control.Secret{"right": "hunter2-cluster", "wrong": "hunter2-other", "none": ""} {
		startConfig(t, Config{Role: RoleBroker, ClusterSecret: secret}, "brokerName="+name,
			"namesrvAddr="+names.server.NameServerAddr().String(), "tls.enable=true", "tls.client.trustCertPath="+files.Trust)
	}
	brokers := string(names.ok(names.call(protocol.GetClusterInfo, "")).Body)
	expect(t, brokers, strings.Contains(brokers, "right") && !strings.Contains(brokers, "wrong") && !strings.Contains(brokers, "none"), true)
}

func TestAStartThatWouldBeUnsafeIsRefused(t *testing.T) {
	t.Parallel()
	for set, want := range map[string]string{
		"aclEnable=true": "CONTRAIL_ACCESS_KEY", "authenticationEnabled=true": "CONTRAIL_ACCESS_KEY", "authorizationEnabled=true": "CONTRAIL_ACCESS_KEY",
		"tls.server.certPath=/absent tls.server.keyPath=/absent": "/absent",
	} {
		_, err := tryConfig(t, Config{}, strings.Fields(set)...)
		expect(t, fmt.Sprint(set, ": ", err), strings.Contains(fmt.Sprint(err), want), true)
	}
	startConfig(t, withAdmin(), "aclEnable=true").send("m")

	// These only ask the check, and bind nothing.
	for want, configs := range map[bool][]Config{
		false: {{}, {Role: RoleNameServer}, {ClusterSecret: "s"}},
		true:  {withAdmin(), {AllowAnonymous: true}, {Role: RoleNameServer, ClusterSecret: "s"}},
	} {
		for _, cfg := range configs {
			cfg.Settings = config.Settings{Bind: netip.IPv4Unspecified(), DataDir: t.TempDir() + "/absent"}
			expect(t, fmt.Sprintf("a wildcard with %+v", cfg), cfg.checkAccess() == nil, want)
		}
	}
}

func TestConnectionsAreLimitedInNumberAndIdleness(t *testing.T) {
	g := startGuarded(t, "maxConnections=2")
	g.send("m")
	second := g.as("root")
	second.send("m")
	served := func() bool {
		_, err := dial(t, g.server.NameServerAddr().String()).try(protocol.GetClusterInfo, "")
		return err == nil
	}
	expect(t, "a third is served", served(), false)
	second.Close()
	await(t, "room for another", served)

	slow, err := net.Dial("tcp", startConfig(t, Config{}, "serverChannelMaxIdleTimeSeconds=1").server.BrokerAddr().String())
	check(t, err)
	defer slow.Close()
	_, err = slow.Write([]byte{0, 0})
	check(t, err)
	_, err = io.ReadAll(slow) // It returns once the server has closed.
	check(t, err)
}
