// Package grpcclient puts RocketMQ's official gRPC clients for Java, Python and Node.js behind one
// interface. Each runs in a process of its own, with its default settings, and takes commands on
// its standard input. The JSON names of the types here are those of the drivers.
package grpcclient

import (
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// A Kind is what a client does.
type Kind string

// The kinds.
const (
	Producer Kind = "producer"
	Simple   Kind = "simple"
	Push     Kind = "push"
)

// Config describes a client.
type Config struct {
	Kind      Kind   `json:"kind"`
	Endpoint  string `json:"endpoint"`
	Namespace string `json:"namespace"`
	AccessKey string `json:"accessKey"`
	SecretKey string `json:"secretKey"`
	// Topics are those that a producer names at its start, or that a consumer subscribes to.
	Topics []string `json:"topics"`
	Group  string   `json:"group"`
	// Filter is a tag expression, unless SQL92 is set.
	Filter string `json:"filter"`
	SQL92  bool   `json:"sql92"`
	// Failures is how many attempts a push consumer fails at a message tagged [client.Poison].
	Failures int `json:"failures"`
}

// A Message is what a producer sends.
type Message struct {
	client.Message
	MessageGroup string `json:"messageGroup"`
	// DueMillis is 0 for at once. Python cuts it to whole seconds.
	DueMillis int64 `json:"dueMillis"`
}

// A Receipt is the result of a send.
type Receipt struct {
	ID           string `json:"id"`
	RecallHandle string `json:"recallHandle"`
}

// A Delivery is a message as a client decoded it.
type Delivery struct {
	Message
	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
	// Ref is how the driver finds a simple consumer's message again.
	Ref     int       `json:"ref"`
	Arrived time.Time `json:"-"`
}

// A Verdict ends a transaction.
type Verdict string

// The verdicts. A producer that is asked about an orphan commits it.
const (
	NoTransaction Verdict = ""
	Commit        Verdict = "commit"
	Rollback      Verdict = "rollback"
	Orphan        Verdict = "orphan"
)

// A Client is a running producer or consumer. It is safe for concurrent use.
type Client struct {
	driver *Driver
	handle int
}

// Open starts a client. listen hears what a push consumer is given, or a producer is asked about,
// and must not block.
func (d *Driver) Open(c Config, listen func(Delivery)) (*Client, error) {
	opened := &Client{driver: d}
	err := d.call("open", c, &opened.handle, listen)
	return opened, err
}

// Descriptors returns the protocol's files as the client has them, each a FileDescriptorProto.
// Only Python's driver can.
func (d *Driver) Descriptors() (files [][]byte, err error) {
	err = d.call("descriptors", struct{}{}, &files, nil)
	return files, err
}

type arguments map[string]any

func (c *Client) call(op string, args arguments, result any) error {
	args["handle"] = c.handle
	return c.driver.call(op, args, result, nil)
}

// Send sends a message, in a transaction unless the verdict is [NoTransaction].
func (c *Client) Send(m Message, v Verdict) (Receipt, error) {
	var r Receipt
	err := c.call("send", arguments{"message": m, "verdict": v}, &r)
	return r, err
}

// Recall withdraws a delayed message.
func (c *Client) Recall(topic, handle string) error {
	return c.call("recall", arguments{"topic": topic, "recallHandle": handle}, nil)
}

// Receive makes one receive of a simple consumer.
func (c *Client) Receive(count int, invisible time.Duration) ([]Delivery, error) {
	var got []Delivery
	err := c.call("receive", arguments{"count": count, "seconds": int(invisible.Seconds())}, &got)
	return got, err
}

// Ack acknowledges a simple consumer's message.
func (c *Client) Ack(d Delivery) error { return c.call("ack", arguments{"ref": d.Ref}, nil) }

// ChangeInvisible makes a simple consumer's message visible after a time from now.
func (c *Client) ChangeInvisible(d Delivery, invisible time.Duration) error {
	return c.call("change", arguments{"ref": d.Ref, "seconds": int(invisible.Seconds())}, nil)
}

// Close shuts the client down, and is harmless on one that has been.
func (c *Client) Close() error { return c.call("close", arguments{}, nil) }
