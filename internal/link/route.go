package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxQueues bounds what we believe of one broker's share of a topic.
const maxQueues = 1 << 16

// nameServerPatience is how long one name server is waited for before the next is asked too.
const nameServerPatience = 300 * time.Millisecond

// Broker is the member of a broker group that we talk to: its master, or without one its first
// replica.
type Broker struct {
	Name   string
	Addr   string
	Master bool
}

func (b Broker) String() string { return b.Name + " (" + b.Addr + ")" }

// Queue is one queue of a topic.
type Queue struct {
	Topic  string
	Broker Broker
	ID     int32
}

// QueueName identifies a queue wherever its broker moves. Its JSON is the protocol's.
type QueueName struct {
	Broker string `json:"brokerName"`
	ID     int32  `json:"queueId"`
	Topic  string `json:"topic"`
}

func (n QueueName) String() string {
	return fmt.Sprintf("queue %d of %s on %s", n.ID, n.Topic, n.Broker)
}

// Name returns q without its broker's address.
func (q Queue) Name() QueueName { return QueueName{q.Broker.Name, q.ID, q.Topic} }

// Route lists a topic's queues, by broker name and then by id.
type Route struct {
	Readable []Queue
	Writable []Queue
}

// Route asks for a topic's queues. Name servers do not talk to each other and one that has just
// started knows nothing, so the error is [ErrNoTopic] only if none that answers has the topic.
// One that is slow to answer does not keep the next from being asked.
func (c *Client) Route(ctx context.Context, topic string) (Route, error) {
	type answer struct {
		at    int
		route protocol.Route
		err   error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req := remoting.NewRequest(protocol.GetRoute, remoting.Fields{}.With("topic", topic), nil)
	count, first := len(c.nameServers), int(c.preferred.Load())
	answers := make(chan answer, count)
	var failure NameServerError
	var leaderless *Route // The name server of a replica that is cut off does not learn who leads.
	for asked, answered := 0, 0; answered < count; {
		var impatient <-chan time.Time
		if leaderless != nil {
			impatient = time.After(nameServerPatience)
		}
		if asked < count {
			a := answer{at: (first + asked) % count}
			asking.Go(func() {
				a.err = c.askNameServer(ctx, c.nameServers[a.at], req, &a.route)
				answers <- a
			})
			asked, impatient = asked+1, time.After(nameServerPatience)
		}
		select {
		case <-impatient:
			if leaderless != nil && asked == count {
				return *leaderless, nil
			}
		case a := <-answers:
			switch answered++; {
			case a.err == nil && slices.ContainsFunc(a.route.BrokerDatas, lacksMaster):
				leaderless = new(newRoute(topic, &a.route))
			case a.err == nil:
				c.preferred.Store(int32(a.at))
				return newRoute(topic, &a.route), nil
			case ctx.Err() != nil:
				return Route{}, ctx.Err()
			case !HasCode(a.err, protocol.TopicNotExist):
				failure.add(c.nameServers[a.at], a.err)
			}
		}
	}
	if leaderless != nil {
		return *leaderless, nil
	}
	if len(failure.Addrs) < count {
		return Route{}, ErrNoTopic
	}
	return Route{}, &failure
}

// Brokers returns, by name, every broker of every cluster that any name server knows. It fails
// only if no name server answers.
func (c *Client) Brokers(ctx context.Context) ([]Broker, error) {
	infos, errs := make([]protocol.ClusterInfo, len(c.nameServers)), make([]error, len(c.nameServers))
	var asking sync.WaitGroup
	for i, addr := range c.nameServers {
		asking.Go(func() {
			errs[i] = c.askNameServer(ctx, addr, remoting.NewRequest(protocol.GetClusterInfo, nil, nil), &infos[i])
		})
	}
	asking.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var failure NameServerError
	byName := make(map[string]Broker)
	for i, info := range infos {
		if errs[i] != nil {
			failure.add(c.nameServers[i], errs[i])
			continue
		}
		for _, group := range info.BrokerAddrTable {
			if b, ok := pickMember(group); ok && !byName[b.Name].Master {
				byName[b.Name] = b
			}
		}
	}
	if len(failure.Addrs) == len(c.nameServers) {
		return nil, &failure
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Broker) int { return cmp.Compare(a.Name, b.Name) }), nil
}

func (c *Client) askNameServer(ctx context.Context, addr string, req *remoting.Command, body any) error {
	resp, err := succeeded(c.exchange(ctx, addr, req, min(c.timeout, connectTimeout)))
	if HasCode(err, protocol.NotSupported) {
		return errors.New("it is not a name server; perhaps that is a broker's port")
	}
	if err != nil {
		return err
	}
	if err := protocol.Unmarshal(resp.Body, body); err != nil {
		return fmt.Errorf("its answer cannot be read: %w", err)
	}
	return nil
}

func lacksMaster(group protocol.BrokerData) bool { return group.BrokerAddrs[protocol.MasterID] == "" }

func pickMember(group protocol.BrokerData) (Broker, bool) {
	if len(group.BrokerAddrs) == 0 {
		return Broker{}, false
	}
	id := slices.Min(slices.Collect(maps.Keys(group.BrokerAddrs)))
	return Broker{group.BrokerName, group.BrokerAddrs[id], id == protocol.MasterID}, true
}

func newRoute(topic string, wire *protocol.Route) (route Route) {
	brokers := make(map[string]Broker)
	for _, group := range wire.BrokerDatas {
		if b, ok := pickMember(group); ok {
			brokers[b.Name] = b
		}
	}
	slices.SortFunc(wire.QueueDatas, func(a, b protocol.QueueData) int { return cmp.Compare(a.BrokerName, b.BrokerName) })
	for _, share := range wire.QueueDatas {
		b, ok := brokers[share.BrokerName]
		if ok && share.Perm&protocol.PermRead != 0 {
			route.Readable = appendQueues(route.Readable, topic, b, share.ReadQueueNums)
		}
		if b.Master && share.Perm&protocol.PermWrite != 0 {
			route.Writable = appendQueues(route.Writable, topic, b, share.WriteQueueNums)
		}
	}
	return route
}

func appendQueues(queues []Queue, topic string, b Broker, count int32) []Queue {
	for id := range min(count, maxQueues) {
		queues = append(queues, Queue{topic, b, id})
	}
	return queues
}
