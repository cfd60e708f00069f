package namesrv

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"reflect"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

// javaBody has the members of a 5.x broker's, bare integer keys among them.
const javaBody = `{"filterServerList":[],"topicConfigSerializeWrapper":{` +
	`"dataVersion":{"counter":3,"stateVersion":0,"timestamp":1700000000000},"mappingDataVersion":{"counter":0},` +
	`"topicConfigTable":{"T":{"attributes":{},"order":false,"perm":6,"readQueueNums":8,"topicFilterType":"SINGLE_TAG",` +
	`"topicName":"T","topicSysFlag":0,"writeQueueNums":4}},"topicQueueMappingInfoMap":{"S":{"currIdMap":{0:1}}}}}`

func sized(b []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}

func packed(count uint32, topics ...string) []byte {
	b := binary.BigEndian.AppendUint32(sized(nil, `{"counter":3,"timestamp":1700000000000}`), count)
	for _, topic := range topics {
		b = sized(b, topic)
	}
	return b
}

func deflate(plain []byte) []byte {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, zlib.BestSpeed)
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func TestJavaRegistrations(t *testing.T) {
	for name, c := range map[string]struct {
		body       []byte
		compressed string
	}{
		"plain":          {[]byte(javaBody), "false"},
		"compressed 4.9": {deflate(sized(packed(1, "T 8 4 6 SINGLE_TAG"), "[]")), "true"},
		"unmarked 5.5":   {deflate(sized(sized(packed(1, `T 8 4 6 SINGLE_TAG {"a":"b c"}`), "[]"), "")), "false"},
	} {
		withNameServer(t, func(t *testing.T, ns *nameServer) {
			p, sum := ns.dial(), crc32.ChecksumIEEE(c.body)&0x7FFFFFFF
			p.expect(request(protocol.RegisterBroker, brokerA(), c.body, "compressed", c.compressed, "bodyCrc32", fmt.Sprint(sum^1)),
				protocol.SystemError, "bodyCrc32")
			p.call(request(protocol.RegisterBroker, brokerA(), c.body, "compressed", c.compressed, "bodyCrc32", fmt.Sprint(sum)))
			want := []protocol.QueueData{{BrokerName: "a", ReadQueueNums: 8, WriteQueueNums: 4, Perm: 6}}
			if route, _ := ns.Route("T"); !reflect.DeepEqual(route.QueueDatas, want) {
				t.Errorf("%s: got %+v", name, route)
			}
		})
	}
}

func TestBadCompressedBodies(t *testing.T) {
	for want, body := range map[string][]byte{
		"invalid header":    []byte("not zlib"),
		"too soon":          deflate(packed(2, "T 8 4 6")),
		"claims 4294967295": deflate(packed(1<<32 - 1)),
		"queue counts":      deflate(packed(1, "T 8 4")),
		"1 to 255 bytes":    deflate(packed(1, strings.Repeat("T", 256)+" 8 4 6")),
		"more than 64 MiB":  deflate(make([]byte, maxPlainBody+1)),
	} {
		if _, _, err := decodeTopics(body, 0, true); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecodeTopics(f *testing.F) {
	f.Add([]byte(javaBody))
	f.Add(packed(2, "T 8 4 6 SINGLE_TAG {}", "U 1 1 7"))
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _, _ = decodeTopics(body, 0, false)
		if _, topics, _ := decodeTopics(deflate(body), 0, true); len(topics) > len(body)/4 {
			t.Errorf("%d topics came of %d bytes", len(topics), len(body))
		}
	})
}
