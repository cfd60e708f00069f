package server_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/rpc"
)

const shopSecret = "the shop's secret key"

var anyCertificate = &tls.Config{InsecureSkipVerify: true}

// asBalancerFor connects as a balancer does for a client at 10.0.0.host.
func asBalancerFor(host byte) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err == nil {
			_, err = socket.Write(append([]byte("\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c"), 10, 0, 0, host, 10, 0, 0, 100, 0, 77, 0, 1))
		}
		return socket, err
	}
}

func (m *machine) javaAt(host byte, keys remoting.Credentials) func(remoting.Code, remoting.Fields, string) *remoting.Command {
	conn, err := remoting.Dialer{Credentials: keys, Connect: func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := asBalancerFor(host)(ctx, addr)
		return tls.Client(socket, anyCertificate), err
	}}.Dial(m.t.Context(), m.addr(10911))
	check(m.t, err)
	m.t.Cleanup(conn.Close)
	return func(code remoting.Code, fields remoting.Fields, body string) *remoting.Command {
		m.t.Helper()
		resp, err := conn.Call(m.t.Context(), &remoting.Command{Header: remoting.Header{Code: code}, Fields: fields, Body: []byte(body)})
		check(m.t, err)
		return resp
	}
}

func (m *machine) grpcAt(host byte) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+m.addr(8081), grpc.WithContextDialer(asBalancerFor(host)), grpc.WithTransportCredentials(credentials.NewTLS(anyCertificate)))
	check(m.t, err)
	m.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func signedByShop(ctx context.Context, more ...string) context.Context {
	mac := hmac.New(sha1.New, []byte(shopSecret))
	_, _ = io.WriteString(mac, "today")
	return metadata.AppendToOutgoingContext(ctx, append(more, rpc.HeaderClientID, "till", rpc.HeaderDateTime, "today",
		rpc.HeaderAuthorization, "MQv2-HMAC-SHA1 Credential=shop, Signature="+hex.EncodeToString(mac.Sum(nil)))...)
}

func TestAClientKeepsItsAccountAndAddressThroughAFollowerAndAHandOver(t *testing.T) {
	group := newGroup(t, 3, withAccounts, "balancerAddresses=127.0.0.1", "stopDelaySeconds=0", "tls.enable=true", "tls.client.authServer=false")
	leader := group.whole()
	follower := group.without(leader)[0]
	send(t, group.producer(client.Credentials("root", rootSecret)), keyed("first"))
	root := follower.javaAt(1, remoting.Credentials{AccessKey: "root", SecretKey: rootSecret})
	succeeds := func(resp *remoting.Command) *remoting.Command {
		t.Helper()
		if resp.Code != protocol.Success {
			t.Fatalf("code %d: %s", resp.Code, resp.Remark)
		}
		return resp
	}
	succeeds(root(protocol.CreateUser, remoting.Fields{}.With("username", "shop"), fmt.Sprintf(`{"username":"shop","password":%q}`, shopSecret)))
	succeeds(root(protocol.CreateACL, remoting.Fields{}.With("subject", "User:shop"),
		`{"subject":"User:shop","policies":[{"entries":[{"resource":"Topic:orders","actions":["Pub"],"sourceIps":["10.0.0.7"],"decision":"Allow"}]}]}`))
	leader.logs("user=root from=10.0.0.1")

	shop, topic := remoting.Credentials{AccessKey: "shop", SecretKey: shopSecret}, &rpc.Resource{Name: "orders"}
	order := remoting.Fields{}.With("b", "orders").WithInt("e", 0).WithInt("g", 1)
	allowed, allowedGRPC := follower.javaAt(7, shop), follower.grpcAt(7)
	sendGRPC := func(conn *grpc.ClientConn, headers ...string) *rpc.Status {
		resp := new(rpc.SendMessageResponse)
		check(t, conn.Invoke(signedByShop(t.Context(), headers...), "/"+rpc.Service+"/SendMessage", &rpc.SendMessageRequest{Messages: []*rpc.Message{
			{Topic: topic, Body: []byte("x"), SystemProperties: &rpc.SystemProperties{MessageId: "1"}},
		}}, resp))
		return resp.Status
	}
	check(t, hasAll("a send from elsewhere", follower.javaAt(8, shop)(protocol.SendMessageV2, order, "x").Remark, []string{`"shop", from 10.0.0.8`}))
	check(t, hasAll("an unsigned send", follower.javaAt(7, remoting.Credentials{})(protocol.SendMessageV2, order, "x").Remark, []string{"not signed"}))
	for _, m := range []*machine{follower, leader} {
		check(t, hasAll("a call from elsewhere", sendGRPC(m.grpcAt(8), "contrail-client-bin", "10.0.0.7:1").Message, []string{`"shop", from 10.0.0.8`}))
	}

	// The stream is given its settings again by each leader.
	telemetry, err := allowedGRPC.NewStream(signedByShop(t.Context()), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+rpc.Service+"/Telemetry")
	check(t, err)
	check(t, telemetry.SendMsg(&rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: &rpc.Settings{
		ClientType: rpc.ClientType_PRODUCER.Enum(), PubSub: &rpc.Settings_Publishing{Publishing: &rpc.Publishing{Topics: []*rpc.Resource{topic}}},
	}}}))
	for _, then := range []func() error{leader.stop, func() error { return nil }} {
		said := new(rpc.TelemetryCommand)
		if check(t, telemetry.RecvMsg(said)); said.GetSettings() == nil {
			t.Fatalf("the stream got %v", said)
		}
		id, _ := message.ParseOffsetID(string(succeeds(allowed(protocol.SendMessageV2, order, "x")).Fields.Get("msgId")))
		check(t, hasAll("a call", sendGRPC(allowedGRPC).Message, []string{"OK"}))
		eventually(t, func() error {
			stored := root(protocol.ViewMessageByID, remoting.Fields{}.WithInt("offset", int64(id.Position)), "")
			return hasAll("the record", string(stored.Body), []string{"\x0a\x00\x00\x07\x00\x00\x00\x4d"}) // Its born host.
		})
		check(t, then())
	}
	if strings.Contains(leader.log(), "without a successor") {
		t.Error("the leader has not handed over")
	}
}

func TestAPairTellsGRPCClientsWhyItTakesNoSends(t *testing.T) {
	master, slave := newSite(t, 2).pair(syncMaster)
	master.stores("first")
	check(t, slave.stop())
	conn, err := grpc.NewClient("passthrough:///"+master.addr(8081), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer conn.Close()
	eventually(t, func() error {
		resp := new(rpc.SendMessageResponse)
		if err := conn.Invoke(signedByShop(t.Context()), "/"+rpc.Service+"/SendMessage", new(rpc.SendMessageRequest), resp); err != nil {
			return err
		}
		return hasAll("the refusal", resp.Status.Message, []string{"SYNC_MASTER", slave.peer()})
	})
}
