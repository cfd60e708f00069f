package doctor

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/rpc"
	"github.com/contrailmq/contrail/internal/server"
)

func TestALeaseThatIsOutIsNoFaultUntilItsGroupIsPaused(t *testing.T) {
	t.Parallel()
	srv, _ := start(t, server.RoleAll)
	p := &patient{Scene: clientsuite.NewScene(t, clientsuite.Cluster{NameServer: srv.NameServerAddr().String(), Broker: srv.BrokerAddr().String()})}
	p.connect(p.NameServer)
	p.SendBodies(p.Producer(), "a")
	conn, err := grpc.NewClient("passthrough:///"+srv.GRPCAddr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	p.Check(err)
	defer conn.Close()
	stream, err := conn.NewStream(metadata.AppendToOutgoingContext(t.Context(), rpc.HeaderClientID, "c"),
		&grpc.StreamDesc{ServerStreams: true}, "/"+rpc.Service+"/ReceiveMessage")
	p.Check(err)
	p.Check(errors.Join(stream.SendMsg(&rpc.ReceiveMessageRequest{
		Group: &rpc.Resource{Name: p.Group}, MessageQueue: &rpc.MessageQueue{Topic: &rpc.Resource{Name: p.Topic}}, BatchSize: 1, InvisibleDuration: durationpb.New(time.Hour),
	}), stream.RecvMsg(new(rpc.ReceiveMessageResponse))))

	p.Check(p.Admin().PauseGroup(t.Context(), p.Group))
	p.expect(Paused, "1 message in "+p.Topic) // So it is old enough to be looked at.
	p.Check(p.Admin().ResumeGroup(t.Context(), p.Group))
	p.expectHealth()
}

func TestAStuckLeaseAndATopicThatNobodyReceivesFrom(t *testing.T) {
	lag := admin.Lag{Messages: 1}
	for want, q := range map[string]admin.GroupQueue{
		"[stuck-queue]":  {Lag: lag, Unread: true, Owner: "c", StuckMillis: 90_000},
		"[unread-queue]": {Lag: lag, Unread: true},
		"[]":             {Lag: lag, Owner: "c", StuckMillis: 30_000},
	} {
		e := &exam{patience: time.Minute}
		e.examineLeases(Finding{Group: "g"}, &admin.GroupTopic{Queues: []admin.GroupQueue{q, q}})
		var kinds []Kind
		for _, f := range e.Findings {
			kinds = append(kinds, f.Kind)
		}
		if got := fmt.Sprint(kinds); got != want {
			t.Errorf("for %+v, got %s, want %s", q, got, want)
		}
	}
}
