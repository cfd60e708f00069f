//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// noRoom is what a crowd is told, and notRead what the log says of a client that does not read.
	noRoom  = `memory for that is in use by other clients|it stalled while other clients waited`
	notRead = `does not read its replies`
	// largestBody leaves a frame room for its header.
	largestBody = remoting.MaxFrameSize - 1<<10
)

func ask(ctx context.Context, addr string, req *remoting.Command) (*remoting.Command, error) {
	return exchange(ctx, addr, req.AppendTo(nil))
}

// exchange returns the first answer, which may come before all has been written.
func exchange(ctx context.Context, addr string, frames []byte) (*remoting.Command, error) {
	conn, err := dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	go atOnce(frames)(ctx, conn)
	resp := new(remoting.Command)
	return resp, remoting.NewReader(conn).Read(resp)
}

// answered gives frames, which are made once for a whole crowd.
func answered(addr string, frames func() []byte) giver {
	frames = sync.OnceValue(frames)
	return func(ctx context.Context) (string, error) {
		resp, err := exchange(ctx, addr, frames())
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("code %d: %s %s", resp.Code, resp.Remark, resp.Fields.Get(protocol.FindNotesField)), nil
	}
}

func frame(code remoting.Code, fields remoting.Fields, body func() string) func() []byte {
	return func() []byte { return remoting.NewRequest(code, fields, []byte(body())).AppendTo(nil) }
}

func repeated(before, piece string, count int, after string) func() string {
	return func() string { return before + strings.Repeat(piece, count) + after }
}

func withHeader(header string) []byte {
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(4+len(header))), uint32(len(header))), header...)
}

func pullCommand(topic string, offset, flags int64, subscription string) *remoting.Command {
	return remoting.NewRequest(protocol.PullMessage, remoting.Fields{}.With("consumerGroup", "stuck").With("topic", topic).WithInt("queueId", 0).
		WithInt("queueOffset", offset).WithInt("maxMsgNums", 32).WithInt("sysFlag", protocol.PullHasSubscription|flags).
		WithInt("suspendTimeoutMillis", 60_000).With("subscription", subscription), nil)
}

func remotingInputs(t *target) (all []input) {
	largest := sync.OnceValue(func() []byte { return sendCommand(largeTopic, 0, make([]byte, largestBody)).AppendTo(nil) })
	for _, port := range []struct{ name, addr string }{{"broker", t.broker}, {"name server", t.nameServer}} {
		name, addr, second := port.name, port.addr, port.addr == t.nameServer
		all = append(all,
			input{name: name + ": a frame of 2 GiB", want: `claims \d+ bytes, and the limit`, give: t.logged(addr, atOnce([]byte{0x7F, 0xFF, 0xFF, 0xFF, 0, 0, 0, 2}))},
			input{name: name + ": a header of 100,000 fields", want: `more than 256 header fields`,
				give: t.logged(addr, atOnce(withHeader(repeated(`{"extFields":{`, `"a":"b",`, 100_000, `"a":"b"}}`)())))},
			input{name: name + ": a header nested 1,000,000 deep", want: `header nests more than`,
				give: t.logged(addr, atOnce(withHeader(repeated(`{"a":`, "[", 1_000_000, "")())))},
			input{name: name + ": half of a largest frame", want: noRoom, crowd: 100, spared: 2, long: second,
				give: answered(addr, func() []byte { return largest()[:remoting.MaxFrameSize/2] })},
			input{name: name + ": the start of a largest frame", want: noRoom, crowd: 1000, spared: 2, long: true,
				give: answered(addr, func() []byte { return largest()[:20<<10] })},
		)
	}
	batch := func() []byte {
		req := sendCommand(largeTopic, 0, bytes.Repeat(message.BatchEntry{Body: []byte("x")}.AppendTo(nil), 150_000))
		req.Code, req.Fields = protocol.SendBatch, req.Fields.With("m", "true")
		return req.AppendTo(nil)
	}
	broker := remoting.Fields{}.With("clusterName", "c").With("brokerName", "b").WithInt("brokerId", 0).With("brokerAddr", t.broker)
	manyTopics := func() string {
		text := []byte(`{"topicConfigSerializeWrapper":{"topicConfigTable":{`)
		for i := 0; len(text) < largestBody-100; i++ {
			text = fmt.Appendf(text, `"%x":{},`, i)
		}
		return string(text) + `"t":{}}}}`
	}
	sql := func(expression func() string) func() []byte {
		return frame(protocol.CheckClientConfig, nil, func() string {
			return `{"subscriptionData":{"expressionType":"SQL92","subString":"` + expression() + `"}}`
		})
	}
	grep, _ := json.Marshal(protocol.FindRequest{Topic: bombTopic, Grep: "needle"}) // It has only text.
	query := remoting.NewRequest(protocol.QueryMessage, remoting.Fields{}.With("topic", largeTopic).With("key", largeTopic).WithInt("maxNum", 3).
		WithInt("beginTimestamp", 0).WithInt("endTimestamp", math.MaxInt64), nil)
	const tooMany = `more than \d+ values|` + noRoom
	return append(all,
		input{name: "broker: a body of 16 MiB", want: `maxMessageSize is \d+|` + noRoom, crowd: 40, give: answered(t.broker, largest)},
		input{name: "broker: a batch of 150,000", want: `more than 65536 messages`, give: answered(t.broker, batch)},
		input{name: "broker: a heartbeat of 5,000,000 groups", want: tooMany, crowd: 8,
			give: answered(t.broker, frame(protocol.Heartbeat, nil, repeated(`{"consumerDataSet":[`, "{},", 5_000_000, "{}]}")))},
		input{name: "broker: an audited change of 5,000,000 values", want: tooMany, crowd: 8,
			give: answered(t.broker, frame(protocol.UpdateGroup, nil, repeated(`{"a":[`, "{},", 5_000_000, "{}]}")))},
		input{name: "broker: JSON nested 200,000 deep", want: `exceeded max depth`, crowd: 50,
			give: answered(t.broker, frame(protocol.Heartbeat, nil, repeated(`{"a":`, "[", 200_000, "")))},
		input{name: "broker: SQL92 nested 100,000 deep", want: `nest more than 500 deep`, crowd: 50, give: answered(t.broker, sql(repeated("", "(", 100_000, "")))},
		input{name: "broker: SQL92 of 14 MiB", want: `SQL92 filter cannot be used|` + noRoom, crowd: 8, give: answered(t.broker, sql(repeated("", "a=1 OR ", 2<<20, "a=1")))},
		input{name: "broker: 10,000 held pulls with long filters", want: `the pull cannot wait`, crowd: 4,
			give: answered(t.broker, func() []byte {
				return slices.Repeat(pullCommand(largeTopic, largeCount, protocol.PullMayBeHeld, strings.Repeat("t", 15<<10)).AppendTo(nil), 10_000)
			})},
		input{name: "broker: pulls of 4 MiB that are never read", want: notRead + "|" + noRoom, crowd: 60, spared: 8, give: t.unread(pullCommand(largeTopic, 0, 0, "*"))},
		input{name: "broker: queries of 12 MiB that are never read", want: notRead + "|" + noRoom, crowd: 60, spared: 8, long: true, give: t.unread(query)},
		input{name: "broker: grep through bombs", want: `"unreadable":\d`, crowd: 20, give: answered(t.broker, frame(protocol.Find, nil, func() string { return string(grep) }))},
		input{name: "name server: a registration that is a bomb", want: `expands to more than 64 MiB`, crowd: 8,
			give: answered(t.nameServer, frame(protocol.RegisterBroker, broker, func() string { return string(zlibBomb()) }))},
		input{name: "name server: a registration of 1,400,000 topics", want: tooMany, crowd: 8, give: answered(t.nameServer, frame(protocol.RegisterBroker, broker, manyTopics))},
		input{name: "name server: JSON nested 200,000 deep", want: `exceeded max depth`, crowd: 50,
			give: answered(t.nameServer, frame(protocol.RegisterBroker, broker, repeated(`{"a":`, "[", 200_000, "")))},
	)
}

// unread makes a request many times, and reads nothing until the server has had to decide.
func (t *target) unread(req *remoting.Command) giver {
	return func(ctx context.Context) (string, error) {
		conn, err := dial(ctx, t.broker)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		const count = 8
		atOnce(slices.Repeat(req.AppendTo(nil), count))(ctx, conn)
		if line := t.sitStill(ctx, conn.LocalAddr()); line != "" {
			return line, nil
		}
		var resp remoting.Command
		answers := remoting.NewReader(conn)
		for range count {
			if err := answers.Read(&resp); err != nil {
				return t.awaitWordOn(ctx, conn.LocalAddr().String())
			} else if resp.Code != protocol.Success {
				return resp.Remark, nil
			}
		}
		return "served", nil
	}
}

// sitStill outlasts a wait for room, and returns what the log says of a client meanwhile, if anything.
func (t *target) sitStill(ctx context.Context, client net.Addr) string {
	ctx, cancel := context.WithTimeout(ctx, budget.WaitLimit+budget.Patience)
	defer cancel()
	line, _ := t.awaitWordOn(ctx, client.String())
	return line
}
