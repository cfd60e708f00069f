package client

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"sync"

	"github.com/contrailmq/contrail/interop/apache"
)

// Java is an official Java client, with the mqadmin of the same release. It is
// safe for concurrent use.
type Java struct {
	dir   string
	jvm   *jvm
	tools sync.Mutex // one mqadmin command at a time
}

// StartJava installs a release if need be and starts its driver, which writes
// below dir. ctx bounds the start only.
func StartJava(ctx context.Context, version, dir string, flags ...string) (*Java, error) {
	installation, err := apache.InstallPackages(ctx, version, "tools")
	if err != nil {
		return nil, err
	}
	j, err := startJVM(ctx, installation, dir, flags)
	if err != nil {
		return nil, fmt.Errorf("start the Java %s driver: %w", version, err)
	}
	return &Java{dir: dir, jvm: j}, nil
}

// Close ends the JVM and every client in it.
func (j *Java) Close() error { return j.jvm.Close() }

// A javaObject is a producer, consumer or admin that the driver holds.
type javaObject struct {
	jvm    *jvm
	handle int
}

func (j *Java) open(op string, config any, listener Listener) (javaObject, error) {
	object := javaObject{jvm: j.jvm, handle: -1} // Closing one that failed to open closes no other.
	err := j.jvm.Call(op, config, &object.handle, func(e event) { e.tell(listener) })
	return object, err
}

func (o javaObject) call(op string, args map[string]any, result any) error {
	args["handle"] = o.handle
	return o.jvm.Call(op, args, result, nil)
}

// Close shuts the client down.
func (o javaObject) Close() error { return o.call("close", map[string]any{}, nil) }

// NewProducer implements Client.
func (j *Java) NewProducer(c ProducerConfig) (Producer, error) {
	c.setDefaults()
	object, err := j.open("producer", c, nil)
	return javaProducer{object}, err
}

type javaProducer struct{ javaObject }

func (p javaProducer) Send(mode Mode, to *Queue, messages ...Message) (receipt Receipt, err error) {
	err = p.call("send", map[string]any{"mode": mode, "to": to, "messages": messages}, &receipt)
	return receipt, err
}

func (p javaProducer) Request(m Message) (body []byte, err error) {
	err = p.call("request", map[string]any{"message": m, "timeoutMillis": replyTimeout.Milliseconds()}, &body)
	return body, err
}

func (p javaProducer) Reply(request Record, body []byte) error {
	return p.call("reply", map[string]any{"request": request.Message, "body": body}, nil)
}

func (p javaProducer) Recall(topic, handle string) (uniqueKey string, err error) {
	err = p.call("recall", map[string]any{"topic": topic, "recallHandle": handle}, &uniqueKey)
	return uniqueKey, err
}

// NewTransactor implements Client.
func (j *Java) NewTransactor(c TransactorConfig, listener Listener) (Transactor, error) {
	c.setDefaults()
	object, err := j.open("transactor", c, listener)
	return javaTransactor{object}, err
}

type javaTransactor struct{ javaObject }

func (t javaTransactor) Send(m Message, verdict Verdict) (receipt Receipt, err error) {
	err = t.call("transact", map[string]any{"message": m, "verdict": verdict}, &receipt)
	return receipt, err
}

// NewConsumer implements Client.
func (j *Java) NewConsumer(c ConsumerConfig, listener Listener) (Consumer, error) {
	c.setDefaults()
	object, err := j.open("consumer", c, listener)
	return javaConsumer{object}, err
}

type javaConsumer struct{ javaObject }

// Finish is Close, since the driver always lets its consuming thread end first.
func (c javaConsumer) Finish() error { return c.Close() }

// Pull implements Client.
func (j *Java) Pull(r PullRequest) (result PullResult, err error) {
	r.setDefaults()
	err = j.jvm.Call("pull", r, &result, nil)
	return result, err
}

// An Admin looks up messages and routes, which the Go client cannot.
type Admin struct{ javaObject }

// NewAdmin starts an admin client.
func (j *Java) NewAdmin(c Connection) (Admin, error) {
	c.setDefaults()
	object, err := j.open("admin", c, nil)
	return Admin{object}, err
}

// View fetches a message from the address inside its offset id.
func (a Admin) View(topic, offsetID string) (record Record, err error) {
	// A unique key looks just the same, but holds its producer's outward address.
	const portAndOffset = 12
	id, err := hex.DecodeString(offsetID)
	if err != nil || len(id) < portAndOffset || !net.IP(id[:len(id)-portAndOffset]).IsLoopback() {
		return Record{}, fmt.Errorf("%q is not the offset id of a broker on loopback", offsetID)
	}
	err = a.call("view", map[string]any{"topic": topic, "offsetId": offsetID}, &record)
	return record, err
}

// An Index is what a query's key is.
type Index string

// The indexes. Only Java 5.5 has ByTag.
const (
	ByKey       Index = "K"
	ByUniqueKey Index = "U"
	ByTag       Index = "T"
)

// A Query asks for the messages with a key that were stored within two
// inclusive bounds.
type Query struct {
	Topic       string `json:"topic"`
	Index       Index  `json:"index"`
	Key         string `json:"key"`
	Max         int    `json:"max"`
	BeginMillis int64  `json:"beginMillis"`
	EndMillis   int64  `json:"endMillis"`
	// LastKey is the cursor of a query by tag.
	LastKey string `json:"lastKey,omitempty"`
}

// Query asks every broker of the topic. Finding nothing is no error.
func (a Admin) Query(q Query) (records []Record, err error) {
	err = a.call("query", map[string]any{"query": q}, &records)
	return records, err
}

// A BrokerInfo is a broker as a name server describes it.
type BrokerInfo struct {
	Cluster string `json:"cluster"`
	// Master is the address of broker id 0.
	Master string `json:"master"`
}

// Brokers returns, by name, the brokers in a topic's route, or in the cluster
// information if topic is empty.
func (a Admin) Brokers(topic string) (brokers map[string]BrokerInfo, err error) {
	err = a.call("brokers", map[string]any{"topic": topic}, &brokers)
	return brokers, err
}
