package doctor

import (
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/rpc"
)

// lease is a gRPC member that takes one message, and keeps it.
func (p *patient) lease(id string) {
	p.Helper()
	conn, err := grpc.NewClient("passthrough:///"+p.grpc.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	p.Check(err)
	p.Cleanup(func() { p.Check(conn.Close()) })
	stream, err := conn.NewStream(metadata.AppendToOutgoingContext(p.Context(), rpc.HeaderClientID, id), &grpc.StreamDesc{ServerStreams: true}, "/"+rpc.Service+"/ReceiveMessage")
	p.Check(err)
	p.Check(stream.SendMsg(&rpc.ReceiveMessageRequest{
		Group: &rpc.Resource{Name: p.Group}, MessageQueue: &rpc.MessageQueue{Topic: &rpc.Resource{Name: p.Topic}}, BatchSize: 1, InvisibleDuration: durationpb.New(time.Hour),
	}))
	p.Check(stream.RecvMsg(new(rpc.ReceiveMessageResponse)))
}

// awaitAge waits until the group's lag is old enough for an impatient doctor to look at it.
func (p *patient) awaitAge(topic string) {
	p.Helper()
	p.Await("an old lag", func() bool {
		g, err := admin.New(p.cluster).Group(p.Context(), p.Group, topic)
		p.Check(err)
		return millis(g.Lag.AgeMillis) > 2*impatient
	})
}

func (p *patient) kinds() (kinds []Kind) {
	for _, f := range p.examine(impatient).Findings {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestAnyNumberOfMembersMayLease(t *testing.T) {
	p := admit(t)
	p.SendBodies(p.Producer(), "a", "b", "c")
	for _, id := range []string{"one", "two", "three"} {
		p.lease(id)
	}
	p.Expect("the report", p.examine(DefaultPatience), Report{Brokers: 1, Groups: 1})
}

func TestMembersThatLeaseAreTheConsumersOfTheirRetries(t *testing.T) {
	p := admit(t)
	sent := p.SendBodies(p.Producer(), "a")[0]
	p.lease("one")
	_, err := p.Admin().Redeliver(t.Context(), sent.UniqueKey, p.Group)
	p.Check(err)
	p.lease("one")
	p.awaitAge("%RETRY%" + p.Group)
	p.Expect("the findings", p.kinds(), []Kind(nil))
}

func TestWhatAFilterDroppedIsNoBacklog(t *testing.T) {
	p := admit(t, "fileReservedTime=10ms", "deleteWhen="+notNow())
	p.CreateTopic("narrow", 1)
	p.Send(p.Producer(), client.Message{Topic: "narrow", Tag: "closed", Body: []byte("m")})
	route, err := p.cluster.Route(t.Context(), "narrow")
	p.Check(err)
	p.Check(p.cluster.Commit(t.Context(), p.Group, route.Readable[0], 0))
	_, err = p.cluster.Pull(t.Context(), link.PullRequest{Group: p.Group, Queue: route.Readable[0], Count: 1, Filter: link.Filter{Tags: link.ParseTagFilter("paid")}})
	p.Check(err)
	p.awaitAge("narrow")
	p.Expect("the findings", p.kinds(), []Kind(nil))
}

func TestAQueueThatItsTopicKeepsFromConsumers(t *testing.T) {
	one, no := int32(1), false
	for fix, settings := range map[string]admin.TopicSettings{"--queues 2": {ReadQueues: &one, WriteQueues: &one}, "--access read-write": {Readable: &no}} {
		t.Run(fix, func(t *testing.T) {
			p := admit(t)
			p.join("member")
			p.SendBodies(p.Producer(), "a", "b")
			route, err := p.cluster.Route(t.Context(), p.Topic)
			p.Check(err)
			p.Check(p.cluster.Commit(t.Context(), p.Group, route.Readable[0], 1))
			p.Check(p.cluster.Commit(t.Context(), p.Group, route.Readable[1], 0))
			_, err = admin.New(p.cluster).UpdateTopic(t.Context(), p.Topic, settings)
			p.Check(err)
			p.expect(UnreadQueue, "queue 1 of", "contrail topic update "+p.Topic+" "+fix)
		})
	}
}

func TestAQueueThatChangesHandsIsNotYetUnread(t *testing.T) {
	for pulled, want := range map[lookup.Timestamp]int{590_000: 0, 500_000: 1} {
		e := &exam{patience: time.Minute, now: 600_000}
		e.examineQueues(Finding{}, &admin.GroupTopic{Queues: []admin.GroupQueue{{Lag: admin.Lag{Messages: 9, AgeMillis: 300_000}, Unread: true, PullTime: pulled}}}, true)
		if len(e.Findings) != want {
			t.Errorf("pulled at %d: got %v, want %d findings", pulled, e.Findings, want)
		}
	}
}

func TestTheRippleOfABusyGroupIsNoTrend(t *testing.T) {
	for was, want := range map[int64]bool{0: false, 5: false, 60_000: true} {
		if got := fallsBehind(&admin.GroupTopic{Lag: admin.Lag{Messages: was + 2}, PerSecond: 1000}, was, trendTime); got != want {
			t.Errorf("from a lag of %d: got %v", was, got)
		}
	}
}
