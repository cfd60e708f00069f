// Package trace reports sends and consumptions in RocketMQ's trace records, which its dashboard
// and `contrail why` read. A record is fields that end with 0x01, the last with 0x02.
//
// Traces are an extra: they are sent in the background, and dropped if that cannot keep up.
package trace

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Group is the producer group of trace messages.
const Group = "_INNER_TRACE_PRODUCER"

const (
	maxWaiting  = 16384
	lingerTime  = 100 * time.Millisecond
	maxBodySize = 128_000
	maxKeysSize = 16 << 10
	closeTime   = 3 * time.Second
)

// Kind is the sort of a sent message.
type Kind int

// The kinds.
const (
	Normal  Kind = 0
	Half    Kind = 1
	commit  Kind = 2
	Delayed Kind = 3
	Ordered Kind = 4
)

// Subject is the message that a record is about. Keys are joined by spaces.
type Subject struct{ Group, Topic, UniqueKey, Tag, Keys string }

type record struct{ text, keys string }

// Writer is safe for concurrent use.
type Writer struct {
	sender   *sender.Sender
	clientID string
	log      *slog.Logger
	keys     *message.UniqueKeys
	records  chan record
	stop     context.CancelFunc
	abort    context.CancelFunc
	done     chan struct{}
	failing  bool
}

// Start returns a writer, which must be closed.
func Start(s *sender.Sender, clientID string, log *slog.Logger) *Writer {
	w := &Writer{sender: s, clientID: clientID, log: log, keys: message.NewUniqueKeys(), records: make(chan record, maxWaiting), done: make(chan struct{})}
	sending, abort := context.WithCancel(context.Background())
	collecting, stop := context.WithCancel(sending)
	w.stop, w.abort = stop, abort
	go func() {
		defer close(w.done)
		for open := true; open; {
			open = link.Pause(collecting, lingerTime)
			for len(w.records) > 0 && sending.Err() == nil {
				w.send(sending)
			}
		}
	}()
	return w
}

// Close sends what is waiting, if that is quick.
func (w *Writer) Close() {
	w.stop()
	defer time.AfterFunc(closeTime, w.abort).Stop()
	<-w.done
	w.abort()
}

// Sent reports a send, which failed if it has no offset id.
func (w *Writer) Sent(s Subject, kind Kind, began time.Time, bodySize int, broker, offsetID string) {
	w.add(s, "Pub", millis(began), message.DefaultRegion, s.Group, s.Topic, s.UniqueKey, s.Tag, s.Keys, broker, strconv.Itoa(bodySize),
		cost(began), strconv.Itoa(int(kind)), offsetID, strconv.FormatBool(offsetID != ""), w.clientID)
}

// NewRequestID returns what pairs the two records of a consumption.
func (w *Writer) NewRequestID() string { return string(w.keys.AppendNext(nil, time.Now())) }

// Consuming reports that a handler is about to get a message.
func (w *Writer) Consuming(s Subject, request string, began time.Time, retries int) {
	w.add(s, "SubBefore", millis(began), message.DefaultRegion, s.Group, request, s.UniqueKey, strconv.Itoa(retries), s.Keys, w.clientID)
}

// Consumed reports that it has returned.
func (w *Writer) Consumed(s Subject, request string, began time.Time, success bool) {
	result := "4"
	if success {
		result = "0"
	}
	w.add(s, "SubAfter", request, s.UniqueKey, cost(began), strconv.FormatBool(success), s.Keys, result, millis(time.Now()), s.Group)
}

// Decided reports the end of a transaction.
func (w *Writer) Decided(s Subject, broker string, committed, checked bool) {
	state := "ROLLBACK_MESSAGE"
	if committed {
		state = "COMMIT_MESSAGE"
	}
	w.add(s, "EndTransaction", millis(time.Now()), message.DefaultRegion, s.Group, s.Topic, s.UniqueKey, s.Tag, s.Keys, broker,
		strconv.Itoa(int(commit)), s.UniqueKey, state, strconv.FormatBool(checked))
}

// Recalled reports a recall.
func (w *Writer) Recalled(s Subject, success bool) {
	w.add(s, "Recall", millis(time.Now()), message.DefaultRegion, s.Group, s.Topic, s.UniqueKey, strconv.FormatBool(success))
}

func millis(t time.Time) string   { return strconv.FormatInt(t.UnixMilli(), 10) }
func cost(began time.Time) string { return strconv.FormatInt(time.Since(began).Milliseconds(), 10) }

func (w *Writer) add(s Subject, fields ...string) {
	if s.Topic == message.TraceTopic {
		return // Or a consumer of traces would feed itself.
	}
	keys := s.UniqueKey
	if len(s.Keys) < maxKeysSize/2 {
		keys += " " + s.Keys
	}
	select {
	case w.records <- record{strings.Join(fields, "\x01") + "\x02", keys}:
	default:
	}
}

func (w *Writer) send(ctx context.Context) {
	var body []byte
	keys, keysSize := make(map[string]bool), 0
	for len(w.records) > 0 && len(body) < maxBodySize && keysSize < maxKeysSize {
		r := <-w.records
		body, keysSize = append(body, r.text...), keysSize+len(r.keys)+1
		for key := range strings.FieldsSeq(r.keys) {
			keys[key] = true
		}
	}
	properties := message.AppendProperty(nil, message.PropertyUniqueKey, w.NewRequestID())
	properties = message.AppendProperty(properties, message.PropertyKeys, strings.Join(slices.Sorted(maps.Keys(keys)), " "))
	_, err := w.sender.Send(ctx, &sender.Request{Code: protocol.SendMessageV2, Topic: message.TraceTopic, Body: body, Properties: properties, Count: 1})
	if err != nil && !w.failing {
		w.log.Warn("traces are being dropped; the broker needs traceTopicEnable=true", "error", err)
	}
	w.failing = err != nil
}
