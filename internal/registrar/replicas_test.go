package registrar

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
)

// heldSnapshots makes each call of c.Topics send a channel, and wait there for its answer.
func heldSnapshots(c *Config) <-chan chan []protocol.TopicConfig {
	calls := make(chan chan []protocol.TopicConfig)
	c.Topics = func() []protocol.TopicConfig {
		answer := make(chan []protocol.TopicConfig)
		calls <- answer
		return <-answer
	}
	return calls
}

func TestANewLeadersFirstWordIsItsWholeList(t *testing.T) {
	c := config(t)
	c.Place = Place{ID: 1, Term: 1}
	calls := heldSnapshots(&c)
	go func() { <-calls <- []protocol.TopicConfig{topic("T", 4), topic("deleted", 4)} }()
	r := start(c, quick())
	defer r.Close()

	var moving sync.WaitGroup
	moving.Go(func() { r.Move(Place{Term: 2}) })
	snapshot := <-calls
	r.Announce(topic("V", 2))
	snapshot <- []protocol.TopicConfig{topic("T", 4)}
	moving.Wait()
	expectQueues(t, c.Local, "T", 4)
	expectQueues(t, c.Local, "V", 2)
	expectQueues(t, c.Local, "deleted", 0)
}

func TestOverlappingSnapshotsBringNoDeletedTopicBack(t *testing.T) {
	c := config(t)
	before, after := c.Topics(), c.Topics()[:1]
	calls := heldSnapshots(&c)
	go func() { <-calls <- before }()
	r := start(c, quick())
	defer r.Close()

	var refreshing sync.WaitGroup
	refreshing.Go(r.refresh)
	first := <-calls
	r.Withdraw("U")
	refreshing.Go(r.refresh)
	select {
	case second := <-calls:
		second <- after
		first <- before
	case <-time.After(50 * time.Millisecond): // The second waits its turn.
		first <- before
		<-calls <- after
	}
	refreshing.Wait()
	expectQueues(t, c.Local, "U", 0)
}

func TestAListOfFullPartsIsEnded(t *testing.T) {
	ns := newNameServer(t)
	c := config(t, ns.addr)
	c.Local, c.Place = nil, Place{Term: 2}
	ns.RegisterReplica(namesrv.Broker{Cluster: c.Cluster, Name: c.BrokerName, ID: 1, Addr: "127.0.0.1:1"}, 1, topic("deleted", 4))
	c.Topics = func() (topics []protocol.TopicConfig) {
		for i := range namesrv.TopicsPerPart {
			topics = append(topics, topic(fmt.Sprint("T", i), 4))
		}
		return topics
	}
	r := start(c, quick())
	defer r.Close()
	mustSync(t, r)
	expectQueues(t, ns.Table, "T0", 4)
	expectQueues(t, ns.Table, "deleted", 0)
}
