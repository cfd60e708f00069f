package namesrv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zlib"

	"github.com/contrailmq/contrail/internal/inflate"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// maxNameLength is that of Apache's longest topic names, those of retry topics.
	maxNameLength = 255
	// maxPlainBody bounds what a compressed registration may expand to.
	maxPlainBody = 64 << 20
	// topicDepth is how deep the table of topics lies in a registration.
	topicDepth = 3
)

// decodeTopics reads the body of a registration. A checksum of 0 is not checked.
func decodeTopics(body []byte, checksum int64, compressed bool) (protocol.DataVersion, []protocol.TopicConfig, error) {
	if checksum != 0 && checksum != int64(crc32.ChecksumIEEE(body)&0x7FFFFFFF) {
		return protocol.DataVersion{}, nil, errors.New("it does not match bodyCrc32")
	}
	if len(body) == 0 {
		return protocol.DataVersion{}, nil, nil
	}
	decode := decodePlain
	// Apache's broker 5.5 compresses without saying so. Its zlib header starts no JSON text.
	if compressed || body[0] == 0x78 {
		decode = decodeCompressed
	}
	version, topics, err := decode(body)
	for i := range topics {
		if name := topics[i].TopicName; name == "" || len(name) > maxNameLength {
			return version, nil, fmt.Errorf("the topic name %.40q does not have 1 to %d bytes", name, maxNameLength)
		}
	}
	return version, topics, err
}

func decodePlain(body []byte) (protocol.DataVersion, []protocol.TopicConfig, error) {
	var decoded protocol.RegisterBody
	if err := protocol.UnmarshalTable(body, &decoded, topicDepth); err != nil {
		// The decoder's error may quote any length of the body.
		return protocol.DataVersion{}, nil, fmt.Errorf("%.200w", err)
	}
	topics := make([]protocol.TopicConfig, 0, len(decoded.Topics.TopicConfigTable))
	for name, topic := range decoded.Topics.TopicConfigTable {
		topic.TopicName = name
		topics = append(topics, topic)
	}
	return decoded.Topics.DataVersion, topics, nil
}

// inflating lets a process expand one registration at a time.
var inflating sync.Mutex

var errCutShort = errors.New("it ends too soon")

// decodeCompressed reads a zlib stream of the following, where each text is behind an i32 length:
//
//	data version, JSON | count i32 | that many topics | filter servers and static topics, unread
func decodeCompressed(body []byte) (version protocol.DataVersion, topics []protocol.TopicConfig, err error) {
	inflating.Lock()
	defer inflating.Unlock()
	rest, err := inflate.Within(maxPlainBody, func() (io.Reader, error) { return zlib.NewReader(bytes.NewReader(body)) })
	if err != nil {
		return version, nil, err
	}
	text, rest, ok := cutText(rest)
	if !ok || len(rest) < 4 {
		return version, nil, errCutShort
	}
	if err := protocol.UnmarshalRequest(text, &version); err != nil {
		return version, nil, fmt.Errorf("its data version: %.200w", err)
	}
	count, rest := binary.BigEndian.Uint32(rest), rest[4:]
	if count > maxTopicsPerBroker {
		return version, nil, fmt.Errorf("it claims %d topics, and the limit is %d", count, maxTopicsPerBroker)
	}
	for range count {
		if text, rest, ok = cutText(rest); !ok {
			return version, nil, errCutShort
		}
		topic, err := parseTopic(string(text))
		if err != nil {
			return version, nil, err
		}
		topics = append(topics, topic)
	}
	return version, topics, nil
}

func cutText(b []byte) (text, rest []byte, ok bool) {
	if len(b) < 4 || int64(binary.BigEndian.Uint32(b)) > int64(len(b)-4) {
		return nil, nil, false
	}
	end := 4 + binary.BigEndian.Uint32(b)
	return b[4:end], b[end:], true
}

// parseTopic reads "name readQueues writeQueues perm", and leaves what follows: no route has it.
func parseTopic(text string) (protocol.TopicConfig, error) {
	name, rest, _ := strings.Cut(text, " ")
	topic := protocol.TopicConfig{TopicName: strings.Clone(name)} // The table must not pin the rest.
	for _, field := range []*int32{&topic.ReadQueueNums, &topic.WriteQueueNums, &topic.Perm} {
		var digits string
		digits, rest, _ = strings.Cut(rest, " ")
		n, err := strconv.ParseInt(digits, 10, 32)
		if err != nil {
			return topic, fmt.Errorf("%.80q is not a topic's name, queue counts and permission", text)
		}
		*field = int32(n)
	}
	return topic, nil
}
