// Package apachetest writes store directories in Apache RocketMQ's formats, for tests and
// benchmarks. The tests in interop/ import those that the real broker writes.
package apachetest

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Host is the broker's address.
var Host = netip.MustParseAddrPort("127.0.0.1:10911")

// entriesPerFile is small, so that a queue soon has several files.
const entriesPerFile = 3000

// Writer is a broker that only stores. Its first failure is reported by [Writer.Stop].
type Writer struct {
	// Config is saved by Stop. Put adds the topics that it meets.
	apachestore.Config
	Dir string
	// Millis is the store time of the next record. Each takes a millisecond.
	Millis int64
	// Lagging keeps records out of the consume queues, as a kill does with the last ones.
	Lagging bool
	// End is where the next record goes.
	End message.Position

	segmentBytes int64
	file         *os.File
	out          *bufio.Writer
	queues       map[apachestore.QueueName]*queue
	record       []byte
	err          error
}

type queue struct {
	first, next message.QueueOffset
	entries     []byte
}

// New begins a store in a directory.
func New(dir string, segmentBytes, millis int64) *Writer {
	w := &Writer{Dir: dir, Millis: millis, segmentBytes: segmentBytes, queues: make(map[apachestore.QueueName]*queue)}
	w.Topics, w.Groups = make(map[string]protocol.TopicConfig), make(map[string]protocol.GroupSettings)
	w.Offsets, w.DelayOffsets = make(map[apachestore.Subscription]map[int32]message.QueueOffset), make(map[int32]message.QueueOffset)
	return w
}

func (w *Writer) check(err error) { w.err = cmp.Or(w.err, err) }

// Segment returns the file that holds a position, and the offset there.
func (w *Writer) Segment(position message.Position) (path string, offset int64) {
	offset = int64(position) % w.segmentBytes
	return filepath.Join(w.Dir, "commitlog", fmt.Sprintf("%020d", int64(position)-offset)), offset
}

// Put stores a record, and returns a copy of it.
func (w *Writer) Put(m message.Message) message.Record {
	w.Add(&m, 0)
	r, _ := message.ParseRecord(slices.Clone(w.record)) // It is zero for a long topic.
	return r
}

// Add stores a record. code is for its queue entry.
func (w *Writer) Add(m *message.Message, code int64) {
	if t := w.Topics[m.Topic]; t.ReadQueueNums <= m.QueueID {
		w.Topics[m.Topic] = protocol.TopicConfig{TopicName: m.Topic, ReadQueueNums: m.QueueID + 1, WriteQueueNums: m.QueueID + 1, Perm: 6}
	}
	q, be := w.queue(m.Topic, m.QueueID), binary.BigEndian
	w.encode(m, q.next)
	if _, offset := w.Segment(w.End); offset+int64(len(w.record))+8 > w.segmentBytes {
		room := w.segmentBytes - offset
		w.write(be.AppendUint32(be.AppendUint32(nil, uint32(room)), 0xCBD43194))
		w.closeSegment()
		w.End += message.Position(room - 8)
		w.encode(m, q.next)
	}
	if !w.Lagging {
		q.entries = be.AppendUint64(be.AppendUint32(be.AppendUint64(q.entries, uint64(w.End)), uint32(len(w.record))), uint64(code))
		w.QueuedMillis = w.Millis
	}
	w.write(w.record)
	q.next++
	w.Millis++
}

func (w *Writer) queue(topic string, id int32) *queue {
	name := apachestore.QueueName{Topic: topic, ID: id}
	if w.queues[name] == nil {
		w.queues[name] = new(queue)
	}
	return w.queues[name]
}

// Begin makes an empty queue begin at an offset, as one does that was rebuilt from a shortened log.
func (w *Writer) Begin(topic string, id int32, offset message.QueueOffset) {
	*w.queue(topic, id) = queue{first: offset, next: offset}
}

func (w *Writer) encode(m *message.Message, offset message.QueueOffset) {
	at := message.Placement{Position: w.End, QueueOffset: offset, StoreMillis: w.Millis, StoreHost: Host}
	if w.record = message.AppendRecord(w.record[:0], m, &at); len(m.Topic) > message.MaxTopicLength {
		be, length := binary.BigEndian, len(w.record)-len(m.Properties)-2-len(m.Topic)-1
		w.record = slices.Insert(w.record, length, byte(len(m.Topic)>>8))
		be.PutUint32(w.record, uint32(len(w.record)))
		be.PutUint32(w.record[4:], 0xDAA320AB)
	}
}

func (w *Writer) write(data []byte) {
	if w.file == nil && w.err == nil {
		path, _ := w.Segment(w.End)
		w.check(os.MkdirAll(filepath.Dir(path), 0o700))
		var err error
		w.file, err = os.Create(path)
		w.check(err)
		w.out = bufio.NewWriterSize(w.file, int(min(w.segmentBytes, 1<<20)))
	}
	if w.err == nil {
		_, w.err = w.out.Write(data)
	}
	w.End += message.Position(len(data))
}

func (w *Writer) closeSegment() {
	if w.file != nil {
		w.check(cmp.Or(w.out.Flush(), w.file.Truncate(w.segmentBytes), w.file.Close()))
		w.file = nil
	}
}

// Commit sets a group's offset, and creates the group.
func (w *Writer) Commit(group, topic string, queue int32, next message.QueueOffset) {
	if _, ok := w.Groups[group]; !ok {
		w.Groups[group] = protocol.DefaultGroupSettings()
	}
	sub := apachestore.Subscription{Topic: topic, Group: group}
	if w.Offsets[sub] == nil {
		w.Offsets[sub] = make(map[int32]message.QueueOffset)
	}
	w.Offsets[sub][queue] = next
}

// DeleteTopic deletes a topic with its queues. Its records stay in the log.
func (w *Writer) DeleteTopic(name string) {
	delete(w.Topics, name)
	maps.DeleteFunc(w.queues, func(q apachestore.QueueName, _ *queue) bool { return q.Topic == name })
}

// Expire deletes the segments before that of a position.
func (w *Writer) Expire(before message.Position) {
	for at := int64(0); at+w.segmentBytes <= int64(before); at += w.segmentBytes {
		path, _ := w.Segment(message.Position(at))
		w.check(os.Remove(path))
	}
}

// Stop writes all else that a broker leaves, with the next segment allocated. A kill also leaves the file abort.
func (w *Writer) Stop(killed bool) error {
	w.closeSegment()
	if w.End > 0 {
		next, _ := w.Segment(w.End + message.Position(w.segmentBytes))
		w.check(cmp.Or(os.WriteFile(next, nil, 0o600), os.Truncate(next, w.segmentBytes)))
	}
	for name, q := range w.queues {
		w.saveQueue(name, q)
	}
	offsets := make(map[string]map[int32]message.QueueOffset)
	for sub, queues := range w.Offsets {
		offsets[sub.Topic+"@"+sub.Group] = queues
	}
	w.saveTable("topics", "topicConfigTable", w.Topics)
	w.saveTable("subscriptionGroup", "subscriptionGroupTable", w.Groups)
	w.saveTable("consumerOffset", "offsetTable", offsets)
	w.saveTable("delayOffset", "offsetTable", w.DelayOffsets)
	w.saveNumbers("config/timercheck", w.TimerMillis, 0, int64(w.TimerOffset))
	w.saveNumbers("checkpoint", w.Millis-1, w.QueuedMillis, 0)
	w.save("lock", []byte("lock"))
	if killed {
		w.save("abort", nil)
	}
	return w.err
}

func (w *Writer) save(name string, data []byte) {
	path := filepath.Join(w.Dir, name)
	w.check(cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)))
}

func (w *Writer) saveQueue(name apachestore.QueueName, q *queue) {
	const fileBytes = 20 * entriesPerFile
	padding := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(make([]byte, 8), math.MaxInt32), 0)
	base := int64(q.first) / entriesPerFile * fileBytes
	for part := range slices.Chunk(append(slices.Repeat(padding, int(q.first%entriesPerFile)), q.entries...), fileBytes) {
		w.save(filepath.Join("consumequeue", name.Topic, strconv.Itoa(int(name.ID)), fmt.Sprintf("%020d", base)), append(part, make([]byte, fileBytes-len(part))...))
		base += fileBytes
	}
}

var integerKey = regexp.MustCompile(`"(\d+)":`)

// saveTable leaves integer keys unquoted, as Apache does.
func (w *Writer) saveTable(file, field string, table any) {
	text, err := json.Marshal(map[string]any{field: table})
	w.check(err)
	w.save("config/"+file+".json", integerKey.ReplaceAll(text, []byte("$1:")))
}

func (w *Writer) saveNumbers(name string, numbers ...int64) {
	data, err := binary.Append(nil, binary.BigEndian, numbers)
	w.check(err)
	w.save(name, append(data, make([]byte, 4096-len(data))...))
}
