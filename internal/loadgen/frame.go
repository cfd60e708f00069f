package loadgen

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// framePrefix is a frame's two length words.
const framePrefix = 8

// beginRequest starts a frame in buf, with the members in the Java client's order. The caller
// appends the content of extFields and calls endRequest.
func beginRequest(buf []byte, code remoting.Code) []byte {
	b := append(binary.BigEndian.AppendUint64(buf[:0], 0), `{"code":`...)
	return append(strconv.AppendInt(b, int64(code), 10), `,"extFields":{`...)
}

// endRequest closes the header, after which a body of bodySize bytes must follow.
func endRequest(b []byte, flags remoting.Flags, opaque int32, bodySize int) []byte {
	b = strconv.AppendInt(append(b, `},"flag":`...), int64(flags), 10)
	b = strconv.AppendInt(append(b, `,"language":"JAVA","opaque":`...), int64(opaque), 10)
	b = strconv.AppendInt(append(b, `,"serializeTypeCurrentRPC":"JSON","version":`...), remoting.Version, 10)
	b = append(b, '}')
	binary.BigEndian.PutUint32(b, uint32(len(b)+bodySize-4))
	binary.BigEndian.PutUint32(b[4:], uint32(len(b)-framePrefix))
	return b
}

// appendCall appends a whole request, which has a JSON body and no fields.
func appendCall(dst []byte, code remoting.Code, flags remoting.Flags, body any) []byte {
	text, _ := json.Marshal(body) // Our bodies hold nothing that lacks an encoding.
	return append(append(dst, endRequest(beginRequest(nil, code), flags, 0, len(text))...), text...)
}

func quoted(text string) []byte {
	b, _ := json.Marshal(text) // A string always has an encoding.
	return b
}

const (
	// firstOpaque is that of a run's first send. JSON numbers cannot be padded, so this keeps
	// them at ten digits for [MaxCount] sends.
	firstOpaque  = 1_000_000_000
	opaqueDigits = 10
	millisDigits = 13
	// maxWrite bounds a batch of sends, unless one frame is larger.
	maxWrite = 256 << 10
)

// kind says what keeps a message out of its queue at first. The zero kind is an ordinary message.
type kind struct {
	// half is set if it waits for a commit.
	half bool
	// schedule is set if it waits for its time.
	schedule Schedule
}

// marks returns the sysFlag of such a message, and its added properties as they stand in JSON.
func (k kind) marks() (flag message.SysFlag, properties string) {
	if k.half {
		flag, properties = message.FlagPrepared, message.PropertyHalf+`\u0001true\u0002`+message.PropertyProducerGroup+`\u0001`+group+`\u0002`
	}
	if k.schedule != nil {
		properties += message.PropertyDeliverAt + `\u0001` + strings.Repeat("0", millisDigits) + `\u0002`
	}
	return flag, properties
}

// sendFrames is a row of send requests of one size, whose variable fields are patched in place.
type sendFrames struct {
	row        []byte
	size       int
	series     series
	labels     labelling
	first      serial // has firstOpaque
	uniqueKeys *message.UniqueKeys
	schedule   Schedule
	// Where the variable parts of a frame begin.
	queue, born, serial, uniqueKey, tagEnd, due, opaque, body int
}

// newSendFrames prepares up to window frames, for the run that starts at t.next.
func (t *Topic) newSendFrames(k kind, bodySize, window int) *sendFrames {
	f := &sendFrames{series: t.series, labels: t.labels, first: t.next, uniqueKeys: message.NewUniqueKeys(), schedule: k.schedule}
	flag, properties := k.marks()
	now := time.Now()
	b := fmt.Appendf(beginRequest(nil, protocol.SendMessageV2),
		`"a":"%s","b":"%s","c":"%s","d":"4","e":"0","f":"%d","g":"%013d","h":"0",`+
			`"i":"KEYS\u0001%s\u0002UNIQ_KEY\u0001%s\u0002WAIT\u0001true\u0002TAGS\u0001%s\u0002%s",`+
			`"j":"0","k":"false","m":"false","n":%s`,
		group, t.name, message.TemplateTopic, flag, now.UnixMilli(),
		t.series.key(0), f.uniqueKeys.AppendNext(nil, now), FirstTag, properties, quoted(t.broker.Name))
	b = endRequest(b, 0, firstOpaque, bodySize)

	after := func(mark string) int { return bytes.Index(b, []byte(mark)) + len(mark) }
	f.queue, f.born, f.opaque = after(`"e":"`), after(`"g":"`), after(`"opaque":`)
	f.serial, f.uniqueKey = after(`KEYS\u0001`)+keyLength-serialDigits, after(`UNIQ_KEY\u0001`)
	f.tagEnd = after(`TAGS\u0001` + FirstTag)
	if k.schedule != nil {
		f.due = after(message.PropertyDeliverAt + `\u0001`)
	}
	f.body, f.size = len(b), len(b)+bodySize
	f.row = bytes.Repeat(append(b, make([]byte, bodySize)...), max(1, min(window, maxWrite/f.size)))
	return f
}

// patch returns the frames of the messages from first up to end, or of as many as the row holds,
// and the serial that follows them.
func (f *sendFrames) patch(first, end serial, now time.Time) ([]byte, serial) {
	var born [millisDigits]byte
	putDigits(born[:], uint64(now.UnixMilli()))
	n, used := first, 0
	for ; n < end && used < len(f.row); n, used = n+1, used+f.size {
		frame := f.row[used : used+f.size]
		frame[f.queue] = '0' + byte(n%queues)
		copy(frame[f.born:], born[:])
		if f.labels != oneKey {
			putDigits(frame[f.serial:][:serialDigits], uint64(n))
		}
		if f.labels == twoTags {
			frame[f.tagEnd-1] = FirstTag[len(FirstTag)-1] + byte(n/queues%2)
		}
		f.uniqueKeys.AppendNext(frame[:f.uniqueKey], now)
		if f.schedule != nil {
			putDigits(frame[f.due:][:millisDigits], uint64(f.schedule(int64(n-f.first)).UnixMilli()))
		}
		putDigits(frame[f.opaque:][:opaqueDigits], uint64(firstOpaque+n-f.first))
		f.series.fillBody(frame[f.body:], n)
	}
	return f.row[:used], n
}

// serialOf returns the message that a response answers.
func (f *sendFrames) serialOf(resp *remoting.Command) serial {
	return f.first + serial(resp.Opaque-firstOpaque)
}
