package grpcfront

import (
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	maxBatch = 4096
	// keptBatch is the largest send whose memory is used again.
	keptBatch = 32
)

// sending is the memory of one send.
type sending struct {
	run        *produce.Run
	done       replica.Outcome
	topic      []byte
	properties message.Properties
}

// refusedSend has an entry for each message, since Java and Python count them before they look.
func refusedSend(req *rpc.SendMessageRequest, st *rpc.Status) any {
	resp := &rpc.SendMessageResponse{Status: st}
	for _, m := range req.Messages[:min(len(req.Messages), maxBatch)] {
		resp.Entries = append(resp.Entries, &rpc.SendResultEntry{Status: st, MessageId: m.GetSystemProperties().GetMessageId()})
	}
	return resp
}

// send stores all of a request's messages, or none.
func (s *Server) send(c *call, req *rpc.SendMessageRequest) (any, error) {
	if n := len(req.Messages); n == 0 || n > maxBatch {
		return nil, refuse(rpc.Code_BAD_REQUEST, "the request has %d messages; send 1 to %d", n, maxBatch)
	}
	t, err := s.writableTopic(c, req.Messages[0].Topic.GetName())
	if err != nil {
		return nil, err
	}
	w, _ := s.sends.Get().(*sending)
	if w == nil {
		w = &sending{run: s.services.Producer.NewRun(), done: make(replica.Outcome, 1)}
	}
	defer func() {
		if w.run.Reset(); len(req.Messages) <= keptBatch && cap(w.properties) <= 2*maxPropertyBytes {
			s.sends.Put(w)
		}
	}()
	w.topic = append(w.topic[:0], t.Name...)
	queue, room := int32(s.turn.Add(1)%uint32(t.WriteQueues)), maxRequestBytes
	for _, m := range req.Messages {
		if err := s.add(w, c, t, queue, m); err != nil {
			return nil, err
		}
		if room -= len(w.run.Items()[len(w.run.Items())-1].Body); room < 0 {
			return nil, refuse(rpc.Code_MESSAGE_BODY_TOO_LARGE, "the bodies expand to more than %d MiB together; split the request", maxRequestBytes>>20)
		}
	}
	w.run.Submit(w.done)
	if err := <-w.done; err != nil {
		return nil, err
	}
	return s.receipts(c, req, w.run.Items()), nil
}

func (s *Server) writableTopic(c *call, name string) (*state.Topic, error) {
	if strings.HasPrefix(name, message.RetryPrefix) {
		return nil, refuse(rpc.Code_ILLEGAL_TOPIC, "the topic %q is a group's own; to have a message again, use contrail redeliver", name)
	}
	t, err := s.topic(c, name)
	// A drain changes only routes: a producer that has an old one is still served.
	if err == nil && (t.WriteQueues == 0 || t.Permission&control.Write == 0 && t.SysFlag&protocol.TopicDraining == 0) {
		err = refuse(rpc.Code_FORBIDDEN, "the topic %q is closed to writing; open it with 'contrail topic update --access read-write'", name)
	}
	return t, err
}

func (s *Server) add(w *sending, c *call, t *state.Topic, queue int32, m *rpc.Message) error {
	sys := m.SystemProperties
	if m.Topic.GetName() != t.Name {
		return refuse(rpc.Code_BAD_REQUEST, "the request has messages for %q and for %.127q; send one topic's at a time", t.Name, m.Topic.GetName())
	}
	if sys == nil {
		return refuse(rpc.Code_ILLEGAL_MESSAGE_ID, "the message has no system properties, and so no id")
	}
	kind, err := typeOf(sys)
	if err != nil {
		return err
	}
	accepted, err := acceptedTypes(t)
	if err != nil {
		return err
	}
	if !slices.Contains(accepted, kind) {
		return refuse(rpc.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE,
			"the topic %q takes %v messages, and this one is %v; use another topic, or mqadmin updateTopic -a +message.type=MIXED", t.Name, accepted[0], kind)
	}
	send := produce.Send{TopicName: w.topic, MaxRetries: -1}
	if send.Body, err = c.intake.plainBody(m, s.settings().MaxMessageBytes); err != nil {
		return err
	}
	if w.properties, err = appendProperties(w.properties[:0], m); err != nil {
		return err
	}
	// The clients hash message groups in different ways, and some name no queue at all.
	if group := sys.GetMessageGroup(); group != "" {
		queue = queueOf(group, t.WriteQueues)
	}
	send.Properties, send.QueueID, send.BornHost = w.properties, queue, c.from
	if send.BornMillis = sys.BornTimestamp.AsTime().UnixMilli(); !sys.BornTimestamp.IsValid() {
		send.BornMillis = time.Now().UnixMilli()
	}
	// All else that the core refuses a message for has been checked.
	if err = w.run.Add(&send); fault.KindOf(err) == fault.BadMessage && sys.DeliveryTimestamp != nil {
		return as(rpc.Code_ILLEGAL_DELIVERY_TIME, err)
	}
	return err
}

// queueOf is the jump consistent hash that Apache's proxy uses, so a message group keeps its queue
// when a team moves over, and few change theirs when a topic gains queues.
func queueOf(group string, queues int32) int32 {
	seed := uint64(int64(message.Hash(0).Add([]byte(group))))
	for queue := int32(0); ; {
		seed = seed*2862933555777941757 + 1
		next := float64(queue+1) / (float64(seed>>33+1) / (1 << 31))
		if next >= float64(queues) {
			return queue
		}
		queue = int32(next)
	}
}

func (s *Server) receipts(c *call, req *rpc.SendMessageRequest, items []produce.Item) *rpc.SendMessageResponse {
	resp := &rpc.SendMessageResponse{Status: statusOK, Entries: make([]*rpc.SendResultEntry, len(items))}
	for i := range items {
		item := &items[i]
		e := &rpc.SendResultEntry{Status: statusOK, MessageId: req.Messages[i].SystemProperties.MessageId, Offset: int64(max(item.At.QueueOffset, 0))}
		if item.Recallable {
			e.RecallHandle = string(s.services.Parked.AppendHandle(nil, item.Topic, item.DueMillis, item.UniqueKey))
		}
		if item.Status == control.Uncommitted {
			e.TransactionId = message.OffsetID{Host: item.At.StoreHost, Position: item.At.Position}.String()
			// Java and Go may take five minutes to name a new topic in their settings.
			if producer, err := s.client(c); err == nil {
				producer.publishes(item.Topic)
			}
		}
		resp.Entries[i] = e
	}
	return resp
}
