package link

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func acknowledge(c *remoting.Conn, req *remoting.Command, code remoting.Code) {
	ids := []string{"id"}
	if req.Code == protocol.SendBatch {
		ids = nil
		for rest := req.Body; len(rest) > 0; ids = append(ids, "id") {
			_, rest, _ = message.CutBatchEntry(rest)
		}
	}
	c.Reply(&req.Header, code, "", remoting.Fields{}.
		With("msgId", strings.Join(ids, ",")).With("queueId", string(req.Fields.Get("e"))).WithInt("queueOffset", 0), nil)
}

func producerFor(t *testing.T, brokers ...string) (*Producer, nameServer) {
	t.Helper()
	names := startNameServer(t)
	for i, addr := range brokers {
		names.add(string(rune('a'+i)), addr, "T", 2)
	}
	p, err := newClient(t, names.addr).Producer("T")
	if err != nil {
		t.Fatal(err)
	}
	return p, names
}

func messages(count int) []Message { return slices.Repeat([]Message{{Body: []byte("x")}}, count) }

func TestSendAvoidsBrokersThatStoredNothing(t *testing.T) {
	full := fakeBroker(t, func(c *remoting.Conn, req *remoting.Command) {
		c.Reply(&req.Header, protocol.ServiceNotAvailable, "the disk is full", nil, nil)
	})
	good := fakeBroker(t, func(c *remoting.Conn, req *remoting.Command) { acknowledge(c, req, protocol.Success) })
	p, _ := producerFor(t, deadAddress(t), full, good)
	for range 6 {
		if receipts, err := p.Send(t.Context(), messages(2)...); err != nil || receipts[1].Queue.Broker.Name != "c" {
			t.Fatalf("got %v, %v", receipts, err)
		}
	}
}

func TestSendNeverRepeatsWhatMayBeStored(t *testing.T) {
	for name, fail := range map[string]handler{
		"closed":       func(c *remoting.Conn, _ *remoting.Command) { c.Close() },
		"silent":       func(*remoting.Conn, *remoting.Command) {},
		"system error": func(c *remoting.Conn, req *remoting.Command) { acknowledge(c, req, protocol.SystemError) },
		"no ids":       func(c *remoting.Conn, req *remoting.Command) { c.Reply(&req.Header, protocol.Success, "", nil, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			p, _ := producerFor(t, fakeBroker(t, func(c *remoting.Conn, req *remoting.Command) {
				if requests.Add(1) == 2 {
					fail(c, req)
				} else {
					acknowledge(c, req, protocol.Success)
				}
			}))
			if _, err := p.Send(t.Context(), messages(1)...); err != nil {
				t.Fatal(err)
			}
			p.client.timeout = 100 * time.Millisecond
			receipts, err := p.Send(t.Context(), messages(maxBatchMessages+5)...)
			uncertain, ok := errors.AsType[*UncertainError](err)
			if !ok || uncertain.Count != maxBatchMessages || len(receipts) != 0 || requests.Load() > 2 {
				t.Fatalf("got %d receipts and %v after %d requests", len(receipts), err, requests.Load())
			}
		})
	}
}

func TestCancelledSendStillCountsTheRequestUnderWay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p, _ := producerFor(t, fakeBroker(t, func(c *remoting.Conn, req *remoting.Command) {
		cancel()
		acknowledge(c, req, protocol.Success)
	}))
	if receipts, err := p.Send(ctx, messages(maxBatchMessages+5)...); len(receipts) != maxBatchMessages || !errors.Is(err, context.Canceled) {
		t.Errorf("got %d receipts and %v", len(receipts), err)
	}
}

func TestSendOutlivesTheNameServerAndPassesOnWarnings(t *testing.T) {
	p, names := producerFor(t, fakeBroker(t, func(c *remoting.Conn, req *remoting.Command) { acknowledge(c, req, flushDiskTimeout) }))
	if err := p.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	names.stop()
	p.routedAt = time.Time{}
	if receipts, err := p.Send(t.Context(), messages(1)...); err != nil || receipts[0].Warning == "" {
		t.Errorf("got %v, %v", receipts, err)
	}
}

func TestLabelsThatWouldNotSurviveAreRefused(t *testing.T) {
	for want, labels := range map[string]Labels{
		"white space": {Keys: []string{"order 1042"}},
		"empty":       {Keys: []string{"a", ""}},
		"0x01":        {Keys: []string{"a\x01b"}},
		"0x02":        {Tag: "a\x02DELAY"},
		"UTF-8":       {Tag: "\xb6\xa9"},
		"one tag":     {Tag: "a || b"},
		"the limit":   {Keys: slices.Repeat([]string{"1234567"}, 4096)},
	} {
		if err := labels.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (Labels{Keys: []string{"订单-1,2"}, Tag: "in stock"}).Check(); err != nil {
		t.Error(err)
	}
}
