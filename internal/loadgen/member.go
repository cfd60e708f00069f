package loadgen

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// ToolsGroup is the name under which tools pull. Contrail keeps no history of it. Many share
// the name, so in a [Fleet] it neither joins nor commits.
const ToolsGroup = message.ToolsGroup

const (
	heartbeatInterval = 30 * time.Second
	// pullWindow is how many queues a member pulls at once when it catches up. Their requests
	// fit a socket's buffer, as they must: a member does not read while it writes.
	pullWindow = 32
)

// Group is a consumer group of a [Fleet]. It has one member, which takes every queue.
type Group struct {
	Name string
	// Tag, if set, is the only one that it wants.
	Tag string
	// Skips, if set, says which of the fleet's topics it does not subscribe to.
	Skips func(topic int) bool
}

func (g *Group) reads(topic int) bool { return g.Skips == nil || !g.Skips(topic) }

// heartbeat is the part of a client's heartbeat that describes consumers.
type heartbeat struct {
	ClientID  string         `json:"clientID"`
	Consumers []consumerData `json:"consumerDataSet"`
}

type consumerData struct {
	Group         string         `json:"groupName"`
	Type          string         `json:"consumeType"`
	Model         string         `json:"messageModel"`
	From          string         `json:"consumeFromWhere"`
	Subscriptions []subscription `json:"subscriptionDataSet"`
}

type subscription struct {
	Topic      string `json:"topic"`
	Expression string `json:"subString"`
	Language   string `json:"expressionType"`
}

// member reads many queues over one connection, as a push consumer does: each pull commits what
// the one before brought.
type member struct {
	worker    *worker
	group     *Group
	heartbeat heartbeat
	longPolls bool
	// places are the queues with something to read. A pull's opaque is an index into them.
	places     []place
	frame, out []byte
}

type place struct {
	fields    []byte // those that name the group and the queue
	queue     int32
	next, end message.QueueOffset
}

// newMember returns the member of w's own group, which will read up to ends.
func (f *Fleet) newMember(w *worker, ends []offsets, longPolls bool) *member {
	m := &member{worker: w, group: &f.groups[w.index], longPolls: longPolls}
	data := consumerData{Group: m.group.Name, Type: "CONSUME_PASSIVELY", Model: "CLUSTERING", From: "CONSUME_FROM_FIRST_OFFSET"}
	for i, t := range f.Topics {
		if !m.group.reads(i) {
			continue
		}
		expression := cmp.Or(m.group.Tag, "*")
		data.Subscriptions = append(data.Subscriptions, subscription{t.name, expression, "TAG"})
		for queue, end := range ends[i] {
			if next := f.consumed[i][queue]; next < end {
				m.places = append(m.places, place{t.queueFields(m.group.Name, queue, expression), int32(queue), next, end})
			}
		}
	}
	m.heartbeat = heartbeat{"127.0.0.1@" + m.group.Name, []consumerData{data}}
	return m
}

func (m *member) joins() bool { return m.group.Name != ToolsGroup }

func (m *member) consume() error {
	c := m.worker.newCaller()
	beat := func() error {
		if !m.joins() {
			return nil
		}
		return c.call(protocol.Heartbeat, m.heartbeat)
	}
	err := beat()
	if err == nil {
		err = m.pullAll(c.answers)
	}
	if err == nil {
		err = beat() // Its answer shows that the broker has read the last commits.
	}
	if err != nil {
		return fmt.Errorf("group %s: %w", m.group.Name, err)
	}
	return nil
}

// pullAll answers each batch of responses with the requests that follow, in one write.
func (m *member) pullAll(answers *remoting.Reader) error {
	window := pullWindow
	if m.longPolls {
		window = len(m.places)
	}
	var resp remoting.Command
	lastBeat := time.Now()
	for begun, finished := 0, 0; ; {
		for ; begun < min(len(m.places), finished+window); begun++ {
			m.request(begun)
		}
		if m.joins() && time.Since(lastBeat) > heartbeatInterval {
			m.out, lastBeat = appendCall(m.out, protocol.Heartbeat, remoting.FlagOneWay, m.heartbeat), time.Now()
		}
		if _, err := m.worker.socket.Write(m.out); err != nil || finished == len(m.places) {
			return err
		}
		m.out = m.out[:0]
		if err := answers.Fill(); err != nil {
			return err
		}
		for {
			ok, err := answers.Next(&resp)
			if err != nil {
				return err
			}
			if !ok {
				break
			}
			if !resp.IsResponse() {
				continue
			}
			i := int(resp.Opaque)
			if i < 0 || i >= begun {
				return fmt.Errorf("an answer came to pull %d of %d", i, begun)
			}
			p := &m.places[i]
			if err := m.take(p, &resp); err != nil {
				return fmt.Errorf("pull {%s} at offset %d: %w", p.fields, p.next, err)
			}
			if m.request(i); p.next >= p.end {
				finished++
			}
		}
	}
}

// request adds the next pull of a place to m.out, or at its end the last commit.
func (m *member) request(i int) {
	p := &m.places[i]
	code, flags, sysFlag := protocol.PullMessage, remoting.Flags(0), int64(protocol.PullHasSubscription)
	if p.next >= p.end {
		if !m.joins() {
			return
		}
		code, flags = protocol.UpdateConsumerOffset, remoting.FlagOneWay
	}
	if m.joins() && p.next > 0 {
		sysFlag |= protocol.PullCommitsOffset
	}
	if m.longPolls {
		sysFlag |= protocol.PullMayBeHeld
	}
	b := appendPull(append(beginRequest(m.frame, code), p.fields...), sysFlag, pullSize, p.next)
	m.frame = endRequest(b, flags, int32(i), 0)
	m.out = append(m.out, m.frame...)
}

// take moves p past an answer. Only a group with a tag may be given less than every offset.
func (m *member) take(p *place, resp *remoting.Command) error {
	switch {
	case resp.Code == protocol.Success, resp.Code == protocol.PullRetryImmediately:
	case resp.Code == protocol.PullNotFound && m.longPolls:
	default:
		return unexpected(resp)
	}
	tag := m.group.Tag
	follows := func(offset message.QueueOffset) bool { return offset == p.next || offset > p.next && tag != "" }
	for record, err := range message.Records(resp.Body) {
		if err != nil {
			return err
		}
		if record.QueueID() != p.queue || !follows(record.QueueOffset()) {
			return fmt.Errorf("queue %d, offset %d came instead", record.QueueID(), record.QueueOffset())
		}
		if tag != "" && string(record.Properties().Labels().Tag) != tag {
			return fmt.Errorf("offset %d came, which lacks the tag", record.QueueOffset())
		}
		p.next = record.QueueOffset() + 1
		m.worker.done++
	}
	next, err := strconv.ParseInt(string(resp.Fields.Get("nextBeginOffset")), 10, 64)
	if err != nil || !follows(message.QueueOffset(next)) {
		return fmt.Errorf("the broker says to go on at %q", resp.Fields.Get("nextBeginOffset"))
	}
	p.next = message.QueueOffset(next)
	return nil
}
