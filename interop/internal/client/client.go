// Package client puts RocketMQ's official clients behind one interface, so
// that a scenario is written once. The Go client runs in this process, and each
// Java client in a JVM of its own that takes commands on its standard input.
//
// The clients keep their defaults, except that a consumer has one thread, so
// that a queue's messages arrive in order, and requests wait longer for a busy
// machine. The JSON names of the types here are those of the Java driver.
package client

import "crypto/rand"

// A Client is one official client library.
type Client interface {
	NewProducer(ProducerConfig) (Producer, error)
	// NewConsumer starts a member of a group, which reports to the Listener
	// from other goroutines.
	NewConsumer(ConsumerConfig, Listener) (Consumer, error)
	// Pull makes one pull at an offset of the caller's choice.
	Pull(PullRequest) (PullResult, error)
}

// Connection is what every kind of client is told.
type Connection struct {
	// NameServer is one address, or several joined by semicolons.
	NameServer string `json:"nameServer"`
	// Instance ends the client id. Clients with the same one share their
	// connections; by default each gets its own.
	Instance string `json:"instance"`
	// VIP turns on the VIP channel, which only Java has.
	VIP bool `json:"vip"`
}

func (c *Connection) setDefaults() {
	if c.Instance == "" {
		c.Instance = rand.Text()
	}
}

// A Queue is one queue of a topic.
type Queue struct {
	Broker string `json:"broker"`
	ID     int    `json:"id"`
}

// A Message is what a producer sends.
type Message struct {
	Topic      string            `json:"topic"`
	Tag        string            `json:"tag"`
	Keys       []string          `json:"keys"`
	Body       []byte            `json:"body"`
	Properties map[string]string `json:"properties"`
}

// A Receipt tells where a message is. For a batch, the two ids are lists
// joined by commas, and the offset is the first.
type Receipt struct {
	UniqueKey   string `json:"uniqueKey"`
	OffsetID    string `json:"offsetId"`
	Queue       Queue  `json:"queue"`
	QueueOffset int64  `json:"queueOffset"`
}

// A Record is a stored message, as a client decoded it.
type Record struct {
	Message
	Receipt
	SysFlag     int    `json:"sysFlag"`
	StoreMillis int64  `json:"storeMillis"`
	BornIP      string `json:"bornIp"`
	StoreIP     string `json:"storeIp"`
}

// ProducerConfig describes a producer.
type ProducerConfig struct {
	Connection
	// Codec is LZ4 or ZSTD, with Java 5 only; zlib by default.
	Codec string `json:"codec"`
}

// A Mode is a way to send.
type Mode string

// The modes.
const (
	Sync   Mode = "sync"
	Async  Mode = "async"
	OneWay Mode = "oneWay"
)

// A Producer sends messages. It is safe for concurrent use.
type Producer interface {
	// Send sends one message or a batch, to a queue of the client's choice if
	// to is nil. It returns when the outcome is known, with an empty receipt
	// for OneWay.
	Send(mode Mode, to *Queue, messages ...Message) (Receipt, error)
	Close() error
}

// A Style is a kind of consumer.
type Style string

// The styles. Poll is Java's lite pull consumer and Go's pull consumer.
const (
	Push    Style = "push"
	Orderly Style = "orderly"
	Poll    Style = "poll"
)

// A Start is where a group begins when the broker has no offset for it.
type Start string

// The starts. Only Go can be Unknown, by a value outside its enumeration.
const (
	First     Start = "CONSUME_FROM_FIRST_OFFSET"
	Last      Start = "CONSUME_FROM_LAST_OFFSET"
	Timestamp Start = "CONSUME_FROM_TIMESTAMP"
	Unknown   Start = "UNKNOWN"
)

// TimestampLayout formats ConsumerConfig.Timestamp, in UTC.
const TimestampLayout = "20060102150405"

// ConsumerConfig describes a consumer.
type ConsumerConfig struct {
	Connection
	Group string `json:"group"`
	Topic string `json:"topic"`
	// Filter is a tag expression.
	Filter    string `json:"filter"`
	Style     Style  `json:"style"`
	Start     Start  `json:"start"`
	Timestamp string `json:"timestamp"`
	Broadcast bool   `json:"broadcast"`
}

// A Listener hears from a consumer. Its methods must not block.
type Listener interface {
	Received(Record)
	// Assigned gives the consumer's share of its topic at each rebalance.
	Assigned([]Queue)
}

// A Consumer is a running member of a group. Both methods are harmless on one
// that has ended.
type Consumer interface {
	// Finish shuts down once the client has counted all that it fetched as
	// consumed, so that its last offsets are known.
	Finish() error
	// Close shuts down at once.
	Close() error
}

// A PullRequest describes one pull.
type PullRequest struct {
	Connection
	Group  string `json:"group"`
	Topic  string `json:"topic"`
	Filter string `json:"filter"`
	Queue  Queue  `json:"queue"`
	Offset int64  `json:"offset"`
	Max    int    `json:"max"`
}

// A PullStatus is the outcome of a pull.
type PullStatus string

// The outcomes. Java learns of NoNewMessage at once, and Go after 20 s.
const (
	Found         PullStatus = "FOUND"
	NoNewMessage  PullStatus = "NO_NEW_MSG"
	NoMatch       PullStatus = "NO_MATCHED_MSG"
	OffsetIllegal PullStatus = "OFFSET_ILLEGAL"
)

// A PullResult is the answer to one pull.
type PullResult struct {
	Status  PullStatus `json:"status"`
	Next    int64      `json:"next"`
	Min     int64      `json:"min"`
	Max     int64      `json:"max"`
	Records []Record   `json:"records"`
}
