package client_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/secure/securetest"
)

// startSecureCluster takes only TLS, and returns the cluster as an account sees it that is no
// administrator, with the given rules.
func startSecureCluster(t *testing.T, rules ...protocol.Rule) clientsuite.Cluster {
	t.Helper()
	files := securetest.Issue(t, t.TempDir())
	config, err := files.Client(true)
	if err != nil {
		t.Fatal(err)
	}
	admin := remoting.Credentials{AccessKey: "admin", SecretKey: "the admin's secret"}
	cluster := startCluster(t, remoting.Dialer{TLS: config, Credentials: admin}, contrailtest.Account(admin.AccessKey, admin.SecretKey),
		contrailtest.Set("tls.server.mode", "enforcing"), contrailtest.Set("tls.server.certPath", files.Cert), contrailtest.Set("tls.server.keyPath", files.Key))
	s, shop := clientsuite.NewScene(t, cluster), protocol.User{Name: "shop", Secret: "the shop's secret", Rules: rules}
	body, _ := json.Marshal(protocol.UserChange{Operation: protocol.ImportOp, Users: []protocol.User{shop}})
	_, err = s.Link().Call(t.Context(), link.Broker{Addr: cluster.Broker}, remoting.NewRequest(protocol.ChangeUsers, nil, body))
	s.Check(err)
	cluster.Dialer.Credentials = remoting.Credentials{AccessKey: shop.Name, SecretKey: shop.Secret}
	return cluster
}

func TestSuiteWithCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	clientsuite.Run(t, startSecureCluster(t,
		protocol.Rule{Resource: "Topic:*", Actions: []string{"All"}}, protocol.Rule{Resource: "Group:*", Actions: []string{"All"}}))
}

func TestRefusalsOfASecureCluster(t *testing.T) {
	t.Parallel()
	s := clientsuite.NewScene(t, startSecureCluster(t,
		protocol.Rule{Resource: "Topic:topic-*", Actions: []string{"Pub", "Sub", "Create"}}, protocol.Rule{Resource: "Group:group-*", Actions: []string{"Sub"}}))
	s.CreateTopic(s.Topic, 1)
	send := func(topic string, options ...client.Option) error {
		_, err := s.Producer(options...).Send(t.Context(), client.Message{Topic: topic, Body: []byte("x")})
		if errors.Is(err, client.ErrUncertain) {
			t.Errorf("%v is called uncertain", err)
		}
		return err
	}
	s.ExpectError("another's topic", send("payroll"), client.ErrDenied)
	s.ExpectError("a wrong secret", send(s.Topic, client.Credentials("shop", "a mistyped secret")), client.ErrDenied)
	if err := send(s.Topic, client.TLS(&tls.Config{RootCAs: x509.NewCertPool()})); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown authority: got %v", err)
	}
	_, err := client.NewPushConsumer(t.Context(), "payroll", s.Inbox().Handle, append(s.Options, client.Subscribe(s.Topic))...)
	s.ExpectError("another's group", err, client.ErrDenied)

	// Those two rules are enough for a retry and a dead letter.
	s.Check(send(s.Topic))
	in := s.Inbox()
	c := s.Push(func(_ context.Context, batch []*client.Delivery) error {
		in.Add(batch...)
		return errors.New("no")
	}, client.Subscribe(s.Topic), client.StartFromFirst(), client.MaxRetries(1))
	s.Expect("the retry's topic", in.Await(2)[1].Queue.Topic, "%RETRY%"+s.Group)
	s.Check(c.Close(t.Context()))
}

func TestSecondNameServerByHostName(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, remoting.Dialer{})
	s := clientsuite.NewScene(t, cluster)
	mute, stop := listen(t, func(c *remoting.Conn) remoting.Session { return fakeSession{c, silent} })
	defer stop()
	s.SendBodies(s.Producer(client.NameServers(mute, strings.Replace(cluster.NameServer, "127.0.0.1", "localhost", 1))), "x")
}
