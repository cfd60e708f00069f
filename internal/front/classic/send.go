package classic

import (
	"bytes"
	"time"

	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// fullRun is how many messages end a run early. One read can bring 700,000 in batches, and each
// takes some twenty times the room that it had on the wire.
const fullRun = 8192

// sendFields are the fields of a send that mean something, under either set of names.
type sendFields struct {
	topic, template, templateQueues, queueID, sysFlag, born, flag, properties, reconsumes, maxRetries, batch []byte
}

func (f *sendFields) read(fields remoting.Fields) {
	for i := range fields {
		switch value := fields[i].Value; string(fields[i].Name) {
		case "b", "topic":
			f.topic = value
		case "c", "defaultTopic":
			f.template = value
		case "d", "defaultTopicQueueNums":
			f.templateQueues = value
		case "e", "queueId":
			f.queueID = value
		case "f", "sysFlag":
			f.sysFlag = value
		case "g", "bornTimestamp":
			f.born = value
		case "h", "flag":
			f.flag = value
		case "i", "properties":
			f.properties = value
		case "j", "reconsumeTimes":
			f.reconsumes = value
		case "l", "maxReconsumeTimes":
			f.maxRetries = value
		case "m", "batch":
			f.batch = value
		}
	}
}

func parseSend(req *remoting.Command, send *produce.Send) error {
	var f sendFields
	f.read(req.Fields)
	var r remoting.FieldReader
	optional := func(name string, value []byte) int32 {
		if len(value) == 0 {
			return 0
		}
		return int32(r.ParseInt(name, value, 32))
	}
	send.TopicName, send.Template, send.Properties, send.Body = f.topic, f.template, f.properties, req.Body
	send.QueueID = int32(r.ParseInt("queueId", f.queueID, 32))
	send.BornMillis = r.ParseInt("bornTimestamp", f.born, 64)
	send.TemplateQueues = optional("defaultTopicQueueNums", f.templateQueues)
	send.SysFlag = message.SysFlag(optional("sysFlag", f.sysFlag))
	send.Flag = optional("flag", f.flag)
	send.ReconsumeCount = optional("reconsumeTimes", f.reconsumes)
	if send.MaxRetries = -1; len(f.maxRetries) > 0 {
		send.MaxRetries = optional("maxReconsumeTimes", f.maxRetries)
	}
	send.Batch = len(f.batch) == 4 && bytes.EqualFold(f.batch, []byte("true"))
	return r.Err()
}

// sendRun is the sends of one read. They are stored together, and their replies leave together.
type sendRun struct {
	*produce.Run
	session  *session
	accepted []acceptedSend
	scratch  produce.Send
	frame    remoting.FrameWriter
	out, ids []byte
}

type acceptedSend struct {
	header remoting.Header
	end    int // of its messages among the run's items
}

func (s *session) send(req *remoting.Command) {
	if s.sends == nil {
		if s.sends, _ = s.runs.Get().(*sendRun); s.sends == nil {
			s.sends = &sendRun{Run: s.Producer.NewRun()}
		}
		s.sends.session = s
	}
	run := s.sends
	run.scratch.BornHost = s.conn.RemoteAddr()
	err := parseSend(req, &run.scratch)
	if err == nil && !s.writes(run.scratch.TopicName) {
		err = s.refuseSend(string(run.scratch.TopicName))
	}
	if err == nil {
		err = run.Add(&run.scratch)
	}
	if err != nil {
		s.refuse(&req.Header, err)
		return
	}
	run.accepted = append(run.accepted, acceptedSend{req.Header, len(run.Items())})
	// The official Go client may send these up to 30 s before its first heartbeat.
	if item := &run.Items()[len(run.Items())-1]; item.ProducerGroup != nil {
		s.Parked.Producers.Add(item.ProducerGroup, s, time.Now())
		s.greetings.noteUnnamed(s.conn, &req.Header)
	} else if item.ReplyTo != nil && !s.introduced {
		s.requesters.Add(item.ReplyTo, s.conn, time.Now())
	}
	if len(run.Items()) >= fullRun {
		s.flushSends()
	}
}

func (s *session) flushSends() {
	run := s.sends
	if s.sends = nil; run == nil {
		return
	}
	s.unanswered.Add(1)
	if len(run.accepted) == 0 {
		run.Done(nil)
	} else {
		run.Submit(run)
	}
}

// Done implements [replica.Waiter].
func (run *sendRun) Done(err error) {
	s, start := run.session, 0
	for i := range run.accepted {
		switch send := &run.accepted[i]; {
		case err != nil:
			s.refuse(&send.header, err)
		case !send.header.IsOneWay():
			run.appendReply(&send.header, run.Items()[start:send.end])
		}
		start = run.accepted[i].end
	}
	if len(run.out) > 0 {
		s.conn.Write(run.out)
	}
	if cap(run.out) <= keptBuffer {
		run.Reset()
		run.session, run.accepted, run.out, run.scratch = nil, run.accepted[:0], run.out[:0], produce.Send{}
		s.runs.Put(run)
	}
	s.unanswered.Done()
}

func (run *sendRun) appendReply(req *remoting.Header, items []produce.Item) {
	run.ids = run.ids[:0]
	for i := range items {
		run.ids = append(message.OffsetID{Host: items[i].At.StoreHost, Position: items[i].At.Position}.AppendTo(run.ids), ',')
	}
	header, w, first := req.Response(protocol.Success, ""), &run.frame, &items[0]
	*w = remoting.BeginFrame(run.out, &header)
	w.Plain("msgId", run.ids[:len(run.ids)-1])
	w.Int("queueId", int64(first.QueueID))
	w.Int("queueOffset", shownOffset(first.At.QueueOffset))
	w.Bytes("transactionId", first.UniqueKey)
	if first.Recallable {
		run.ids = run.session.Parked.AppendHandle(run.ids[:0], first.Topic, first.DueMillis, first.UniqueKey)
		w.Plain("recallHandle", run.ids)
	}
	// Java assumes these two if they are absent, but the official Go client then traces nothing.
	w.Plain(message.PropertyRegion, []byte(message.DefaultRegion))
	w.Plain(message.PropertyTraceOn, []byte("true"))
	run.out = w.End(w.EndHeader())
}
