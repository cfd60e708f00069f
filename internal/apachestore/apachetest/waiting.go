package apachetest

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/message"
)

// With returns m with more properties, given as names and values in turn.
func With(m message.Message, properties ...string) message.Message {
	for pair := range slices.Chunk(properties, 2) {
		m.Properties = message.AppendProperty(m.Properties.AppendWithout(nil, pair[0]), pair[0], pair[1])
	}
	return m
}

func (w *Writer) hold(m message.Message, topic string, queue int32, code int64) message.Record {
	m = With(m, apachestore.PropertyRealTopic, m.Topic, apachestore.PropertyRealQueue, strconv.Itoa(int(m.QueueID)))
	m.Topic, m.QueueID = topic, queue
	w.Add(&m, code)
	r, _ := message.ParseRecord(slices.Clone(w.record)) // It has just been encoded.
	return r
}

// Delay stores a message with a delay level that takes some milliseconds.
func (w *Writer) Delay(m message.Message, level int32, millis int64) message.Record {
	return w.hold(With(m, message.PropertyDelayLevel, strconv.Itoa(int(level))), apachestore.ScheduleTopic, level-1, w.Millis+millis)
}

// Timer stores a message for a time.
func (w *Writer) Timer(m message.Message, dueMillis int64) message.Record {
	slot := (dueMillis - 1) / 1000 * 1000
	return w.hold(With(m, message.PropertyDeliverAt, fmt.Sprint(dueMillis), message.PropertyReleasedFor, fmt.Sprint(slot)), apachestore.TimerTopic, 0, 0)
}

// Recall stores what cancels a timer. key is its unique key, with or without its topic and a plus before.
func (w *Writer) Recall(topic, key string, dueMillis int64) {
	w.Timer(With(message.Message{Topic: topic}, apachestore.PropertyRecalls, key, message.PropertyUniqueKey, key), dueMillis)
}

// Half stores a half message.
func (w *Writer) Half(m message.Message, producerGroup string) message.Record {
	return w.hold(With(m, message.PropertyHalf, "true", message.PropertyProducerGroup, producerGroup), apachestore.HalfTopic, 0, 0)
}

// Repeat stores a waiting message again, with a property that counts how often.
func (w *Writer) Repeat(r message.Record, counter string, count int) message.Record {
	return w.Put(With(r.Copy(string(r.Topic())), counter, strconv.Itoa(count)))
}

// Release stores the copy by which a delayed, timer or half message reaches its queue.
func (w *Writer) Release(r message.Record) message.Record {
	p := r.Properties()
	m := r.Copy(string(p.Get(apachestore.PropertyRealTopic)))
	id, err := strconv.Atoi(string(p.Get(apachestore.PropertyRealQueue)))
	w.check(err)
	m.QueueID, m.Properties = int32(id), p.AppendWithout(nil, apachestore.PropertyRealTopic, apachestore.PropertyRealQueue)
	switch string(r.Topic()) {
	case apachestore.ScheduleTopic:
		m.Properties = p.AppendWithout(nil, message.PropertyDelayLevel)
	case apachestore.HalfTopic:
		m.SysFlag, m.Prepared = m.SysFlag|message.FlagCommitted, r.Position()
	}
	return w.Put(m)
}

// Settle stores the mark that half messages have had their verdicts.
func (w *Writer) Settle(halves ...message.Record) {
	var body []byte
	for _, r := range halves {
		body = fmt.Appendf(body, "%d,", r.QueueOffset())
	}
	w.Put(With(message.Message{Topic: apachestore.VerdictTopic, Body: body}, message.PropertyTags, "d"))
}
