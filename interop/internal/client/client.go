// Package client puts RocketMQ's official clients behind one interface, so
// that a scenario is written once. The Go client runs in this process, and each
// Java client in a JVM of its own that takes commands on its standard input.
//
// The clients keep their defaults, except that a consumer has one thread, so
// that a queue's messages arrive in order, an orderly one pauses only briefly
// after a failure, and requests wait longer for a busy machine.
// The JSON names of the types here are those of the Java driver.
package client

import (
	"crypto/rand"
	"time"
)

// A Client is one official client library.
type Client interface {
	NewProducer(ProducerConfig) (Producer, error)
	// NewConsumer starts a member of a group, which reports to the Listener
	// from other goroutines.
	NewConsumer(ConsumerConfig, Listener) (Consumer, error)
	// NewTransactor starts a transactional producer, which reports the message
	// of each check to the Listener.
	NewTransactor(TransactorConfig, Listener) (Transactor, error)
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
	// Trace makes a producer or push consumer send traces. Go sends those of a
	// whole process to the first name server that it is given for them.
	Trace bool `json:"trace"`
	// TLS, in Go, holds for the whole process until [Go.EndTLS].
	TLS bool `json:"tls"`
	Credentials
}

// Credentials sign requests, unless they are empty.
type Credentials struct {
	AccessKey string `json:"accessKey"`
	SecretKey string `json:"secretKey"`
	// Token is optional, and means nothing to a broker.
	Token string `json:"token"`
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

// A Message is what a producer sends. Its properties may be the system's own,
// such as DELAY, which is all that the clients' setters for them write.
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
	// RecallHandle is set for a timer, by Java 5 only.
	RecallHandle string `json:"recallHandle"`
}

// A Record is a stored message, as a client decoded it.
type Record struct {
	Message
	Receipt
	SysFlag     int    `json:"sysFlag"`
	StoreMillis int64  `json:"storeMillis"`
	BornIP      string `json:"bornIp"`
	StoreIP     string `json:"storeIp"`
	Reconsumes  int    `json:"reconsumes"`
	// Arrived is for a Listener to fill in.
	Arrived time.Time `json:"-"`
}

// Stored returns the store time.
func (r Record) Stored() time.Time { return time.UnixMilli(r.StoreMillis) }

// ProducerConfig describes a producer.
type ProducerConfig struct {
	Connection
	// Codec is LZ4 or ZSTD, with Java 5 only; zlib by default.
	Codec string `json:"codec"`
	// Uncompressed sends even a large body as it is.
	Uncompressed bool `json:"uncompressed"`
	// Impatient leaves the client its own timeout of 3 s for a send.
	Impatient bool `json:"impatient"`
}

// replyTimeout is how long a requester waits.
const replyTimeout = 30 * time.Second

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
	// Request sends a message and returns the body of its reply.
	Request(Message) ([]byte, error)
	// Reply answers a request that a consumer received.
	Reply(request Record, body []byte) error
	// Recall withdraws a timer and returns its unique key. Only Java 5 can.
	Recall(topic, handle string) (string, error)
	Close() error
}

// A Verdict is what a producer says of a transaction.
type Verdict string

// The verdicts.
const (
	Commit    Verdict = "COMMIT_MESSAGE"
	Rollback  Verdict = "ROLLBACK_MESSAGE"
	Undecided Verdict = "UNKNOW"
)

// TransactorConfig describes a transactional producer.
type TransactorConfig struct {
	Connection
	Group string `json:"group"`
	// OnCheck is the answer to every check.
	OnCheck Verdict `json:"onCheck"`
}

// A Transactor sends messages in transactions, one at a time.
type Transactor interface {
	// Send stores a half message and then writes the verdict, to which no
	// client reads an answer. Java leaves the receipt's offset id empty.
	Send(Message, Verdict) (Receipt, error)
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
	// Filter is a tag expression, unless SQL92 is set.
	Filter    string `json:"filter"`
	SQL92     bool   `json:"sql92"`
	Style     Style  `json:"style"`
	Start     Start  `json:"start"`
	Timestamp string `json:"timestamp"`
	Broadcast bool   `json:"broadcast"`
	// Failures makes a push or orderly consumer fail a message tagged Poison
	// while its reconsume count is lower.
	Failures int `json:"failures"`
	// MaxReconsumes replaces the client's limit, unless it is 0.
	MaxReconsumes int `json:"maxReconsumes"`
	// RetryLevel is the delay level that a push consumer asks for after a
	// failure. 0 leaves it to the broker, and -1 gives the message up.
	RetryLevel int `json:"retryLevel"`
}

// Poison is the tag of the messages that ConsumerConfig.Failures applies to.
const Poison = "poison"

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
