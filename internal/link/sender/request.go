package sender

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Response codes that only Apache's broker gives.
const (
	systemBusy          remoting.Code = 2
	flushDiskTimeout    remoting.Code = 10
	replicaNotAvailable remoting.Code = 11
	flushReplicaTimeout remoting.Code = 12
	goAway              remoting.Code = 1500
)

// Request is a message or a batch, in wire form.
type Request struct {
	// Code is that of a send, a batch or a reply, with short field names.
	Code       remoting.Code
	Topic      string
	Body       []byte
	Properties message.Properties
	SysFlag    message.SysFlag
	// Count is the number of messages.
	Count  int
	OneWay bool
	// Once allows no second attempt, and holds no failure against the broker.
	Once bool
	// Greet, if set, is announced to the broker first.
	Greet *link.Presence
	// Pick, if set, chooses among at least one queue.
	Pick func([]link.Queue) (link.Queue, error)
}

// Result says where a request was stored. After a one-way request it has only the queue.
type Result struct {
	Queue link.Queue
	// OffsetIDs are those of the messages, joined by commas, and Offset is that of the first.
	OffsetIDs    string
	Offset       message.QueueOffset
	RecallHandle string
	// Warning is set when the broker stored it less safely than it is set up to.
	Warning string
}

// exchange is the reusable memory of one attempt.
type exchange struct {
	command remoting.Command
	text    []byte // holds the names and values of the command's fields
	read    func(*remoting.Command)
	result  Result
	err     error
}

func (s *Sender) try(ctx context.Context, req *Request, q link.Queue, born time.Time, timeout time.Duration) (Result, error) {
	if req.Greet != nil {
		greeting, cancel := context.WithTimeout(ctx, timeout)
		_, _ = req.Greet.Announce(greeting, q.Broker) // The send meets the same failure, and reports it.
		cancel()
		timeout -= time.Since(born)
	}
	x, _ := s.exchanges.Get().(*exchange)
	if x == nil {
		x = &exchange{command: *remoting.NewRequest(0, nil, nil)}
		x.read = x.readResponse
	}
	defer func() {
		x.command.Body = nil
		s.exchanges.Put(x)
	}()
	x.command.Code, x.command.Body, x.command.Fields, x.text = req.Code, req.Body, x.command.Fields[:0], x.text[:0]
	x.add('a', s.cfg.Group)
	x.add('b', q.Topic)
	x.add('c', message.TemplateTopic)
	x.addInt('d', newTopicQueues)
	x.addInt('e', int64(q.ID))
	x.addInt('f', int64(req.SysFlag))
	x.addInt('g', born.UnixMilli())
	x.addInt('h', 0) // the producer's own flag
	x.endField(append(append(x.text, 'i'), req.Properties...))
	x.add('m', strconv.FormatBool(req.Code == protocol.SendBatch))
	x.add('n', q.Broker.Name)
	if req.OneWay {
		return Result{Queue: q}, s.cfg.Link.OneWay(ctx, q.Broker.Addr, &x.command, timeout)
	}
	x.result = Result{Queue: q}
	if err := s.cfg.Link.Exchange(ctx, q.Broker.Addr, &x.command, timeout, x.read); err != nil {
		return Result{}, err
	}
	if ids := strings.Count(x.result.OffsetIDs, ",") + 1; x.err == nil && ids != req.Count {
		return Result{}, fmt.Errorf("it answered %d messages with %d ids", req.Count, ids)
	}
	return x.result, x.err
}

func (x *exchange) add(name byte, value string) { x.endField(append(append(x.text, name), value...)) }

func (x *exchange) addInt(name byte, value int64) {
	x.endField(strconv.AppendInt(append(x.text, name), value, 10))
}

// endField takes x.text followed by a name of one byte and a value.
func (x *exchange) endField(text []byte) {
	field := text[len(x.text):]
	x.command.Fields, x.text = append(x.command.Fields, remoting.Field{Name: field[:1], Value: field[1:]}), text
}

func (x *exchange) readResponse(resp *remoting.Command) {
	r := &x.result
	switch x.err = nil; resp.Code {
	case protocol.Success:
	case flushDiskTimeout:
		r.Warning = "the broker did not get it onto its disk in time"
	case replicaNotAvailable, flushReplicaTimeout:
		r.Warning = "no replica has confirmed it"
	default:
		x.err = link.Refusal(resp)
		return
	}
	fields := remoting.FieldReader{Fields: resp.Fields}
	r.OffsetIDs, r.Offset = fields.Text("msgId"), message.QueueOffset(fields.Int64("queueOffset"))
	r.Queue.ID, r.RecallHandle = fields.Int32("queueId"), fields.OptionalText("recallHandle")
	if err := fields.Err(); err != nil {
		x.err = fmt.Errorf("its answer cannot be read: %w", err)
	}
}

// storedNothing reports whether err proves that a send had no effect. A system error does not:
// it may have come after the write.
func storedNothing(err error) bool {
	refusal, ok := errors.AsType[*link.ResponseError](err)
	return link.NeverSent(err) || ok && refusal.Code != protocol.SystemError && !refusal.Uncertain
}

// ErrNoSuchQueue is for a [Request.Pick] that finds no queue to its liking.
var ErrNoSuchQueue = errors.New("no such queue")

// brokersFault reports whether another broker, or the same one later, might take the request.
func brokersFault(err error) bool {
	if refusal, ok := errors.AsType[*link.ResponseError](err); ok {
		switch refusal.Code {
		case protocol.SystemError, systemBusy, protocol.ServiceNotAvailable, protocol.NoPermission, protocol.TopicNotExist, goAway:
			return true
		}
		return false
	}
	_, lost := errors.AsType[*link.NameServerError](err)
	return !lost && !errors.Is(err, link.ErrNoTopic) && !errors.Is(err, link.ErrNoBroker) &&
		!errors.Is(err, link.ErrClosed) && !errors.Is(err, ErrNoSuchQueue)
}
