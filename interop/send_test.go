package interop

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// The bits of a record's sysFlag.
const (
	compressedBit = 0x1
	ipv6Bits      = 0x30
	codecBits     = 0x700
)

// compressible is long enough for every client to compress it.
var compressible = strings.Repeat("a contrail in the sky. ", 1000)

func TestSentMessageReachesEveryClientIntact(t *testing.T) {
	eachShared(t, libraries, 4, func(s *scene, lib library) {
		sent := client.Message{
			Topic: s.topic, Tag: "paid", Keys: []string{"order-1", "客户-2"}, Body: []byte("\x00\x01\x02\xff body"),
			Properties: map[string]string{"note": `a "quoted" \ value, 中文 🚀`},
		}
		receipt := s.producer(lib).sendTo(queue(2), sent)
		expect(s.t, "queue", receipt.Queue, *queue(2))
		expect(s.t, "queue offset", receipt.QueueOffset, 0)

		for _, reader := range libraries {
			got := s.withNewGroup().pushConsumer(reader).awaitOnly(string(sent.Body))[0]
			got.Properties = map[string]string{"note": got.Properties["note"]}
			expect(s.t, "the message in "+reader.name, got.Message, sent)
			expect(s.t, "its place in "+reader.name, got.Receipt, receipt)
		}
	})
}

func TestAsyncSendsGetTheirOwnReceipts(t *testing.T) {
	eachShared(t, libraries, 4, func(s *scene, lib library) {
		p := s.producer(lib)
		want := numbered("async", 40)
		receipts, errs := make([]client.Receipt, len(want)), make([]error, len(want))
		// The first goes alone: Go's first look at a route is not safe to race.
		receipts[0], errs[0] = p.Send(client.Async, nil, s.message(want[0]))
		var sends sync.WaitGroup
		for i := 1; i < len(want); i++ {
			sends.Go(func() { receipts[i], errs[i] = p.Send(client.Async, nil, s.message(want[i])) })
		}
		sends.Wait()
		for _, err := range errs {
			check(s.t, err)
		}
		for _, got := range s.pushConsumer(lib).awaitOnly(want...) {
			expect(s.t, "the receipt of "+string(got.Body), receipts[slices.Index(want, string(got.Body))], got.Receipt)
		}
	})
}

func TestOneWaySendsArrive(t *testing.T) {
	eachShared(t, libraries, 4, func(s *scene, lib library) {
		p := s.producer(lib)
		want := numbered("one-way", 20)
		for _, body := range want {
			_, err := p.Send(client.OneWay, nil, s.message(body))
			check(s.t, err)
		}
		s.pushConsumer(lib).awaitOnly(want...)
	})
}

func TestBatchBecomesConsecutiveMessages(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		p := s.producer(lib)
		p.sendBodies("before")
		batch := []client.Message{s.tagged("a", "first"), s.tagged("b", "second"), s.keyed("third", "key")}
		receipt := p.sendTo(nil, batch...)
		expect(s.t, "the batch's queue offset", receipt.QueueOffset, 1)

		var offsetIDs []string
		for i, got := range s.pushConsumer(lib).awaitOnly("before", "first", "second", "third")[1:] {
			expect(s.t, "body", got.Body, batch[i].Body)
			expect(s.t, "tag", got.Tag, batch[i].Tag)
			expect(s.t, "keys", strings.Join(got.Keys, " "), strings.Join(batch[i].Keys, " "))
			expect(s.t, "queue offset", got.QueueOffset, int64(1+i))
			offsetIDs = append(offsetIDs, got.OffsetID)
			if !lib.isGo() {
				expect(s.t, "unique key", got.UniqueKey, strings.Split(receipt.UniqueKey, ",")[i])
			}
		}
		expect(s.t, "the batch's offset ids", receipt.OffsetID, strings.Join(offsetIDs, ","))
	})
}

// rawSend stores a message in queue 0 as no official client would send it.
func (s *scene) rawSend(sysFlag, body string) *wire.Frame {
	s.t.Helper()
	return s.rawSendWith("TAGS\x01raw\x02", sysFlag, body)
}

// rawSendWith uses a connection that ends with the send.
func (s *scene) rawSendWith(properties, sysFlag, body string) *wire.Frame {
	s.t.Helper()
	return mustCall(s.t, s.node.broker, wire.Send, wire.Fields{
		"producerGroup": "producers", "topic": s.topic, "defaultTopic": "TBW102", "defaultTopicQueueNums": "4",
		"queueId": "0", "sysFlag": sysFlag, "bornTimestamp": "1", "flag": "0", "properties": properties,
	}, body)
}

func TestMissingUniqueKeyIsStamped(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		s.rawSend("0", "first")
		s.rawSend("0", "second")
		expectOwnUniqueKeys(s, lib, s.pushConsumer(lib).awaitOnly("first", "second"))
	})
}

// expectOwnUniqueKeys checks that each record has a unique key that finds it alone.
func expectOwnUniqueKeys(s *scene, lib library, records []client.Record) {
	s.t.Helper()
	s.awaitIndexed()
	a := s.admin(lib)
	for _, r := range records {
		if r.UniqueKey == "" {
			s.t.Fatalf("%s has no unique key", r.Body)
		}
		expectBodies(s.t, "found by "+r.UniqueKey, a.find(client.ByUniqueKey, r.UniqueKey), string(r.Body))
	}
}

func TestZlibBodyCrossesClients(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.producer(lib).sendBodies(compressible)
		s.awaitReadable(0)
		if stored := mustCall(s.t, s.node.broker, wire.Pull, s.pullFields(0, 0), ""); len(stored.Body) > len(compressible)/10 {
			s.t.Errorf("the record has %d bytes, so its body is not stored compressed", len(stored.Body))
		}
		for _, reader := range libraries {
			s.withNewGroup().pushConsumer(reader).awaitOnly(compressible)
		}
	})
}

func TestLZ4AndZstdBodiesReachJava(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, reader library) {
		s.compressingProducer(java5, "LZ4").sendBodies("LZ4" + compressible)
		s.compressingProducer(java5, "ZSTD").sendBodies("ZSTD" + compressible)
		got := s.pushConsumer(reader).awaitOnly("LZ4"+compressible, "ZSTD"+compressible)
		expect(s.t, "the codec bits of LZ4", got[0].SysFlag&codecBits, 0x100)
		expect(s.t, "the codec bits of zstd", got[1].SysFlag&codecBits, 0x200)
	})
}

func TestBodyOfThreeMegabytes(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		body := incompressible(3 << 20)
		s.producer(lib).sendBodies(body)
		s.pushConsumer(lib).await(body)
	})
}

func TestJSONHeaders(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) { expectEncoding(s.tour(lib), false) })
}

// Go has a binary codec too, but no way to turn it on.
func TestBinaryHeaders(t *testing.T) {
	eachShared(t, []library{java4Binary, java5Binary}, 1, func(s *scene, lib library) {
		s = s.tour(lib)
		receipt := s.producer(lib).sendTo(nil, s.keyed("keyed", "键"))
		s.awaitIndexed()
		a := s.admin(lib)
		expectBodies(s.t, "found by key", a.find(client.ByKey, "键"), "keyed")
		expect(s.t, "found by offset id", string(a.view(receipt.OffsetID).Body), "keyed")
		expectEncoding(s, true)
	})
}

func expectEncoding(s *scene, binary bool) {
	s.t.Helper()
	for _, e := range s.answered(wire.GetRoute, wire.Heartbeat, wire.Send, wire.SendShort, wire.SendBatch, wire.Pull, wire.Lock) {
		if e.Request.Binary != binary {
			s.t.Fatalf("request %v: binary is %v, want %v", e.Request, e.Request.Binary, binary)
		}
	}
}

func TestVIPChannel(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		s = s.tapped()
		s.connection.VIP = true
		receipt := s.producer(lib).sendTo(nil, s.message("vip"))
		expect(s.t, "the port of the send", s.answered(wire.SendShort)[0].Port, wire.VIPPort)
		// The id names the broker's main port, whichever took the message.
		expect(s.t, "the address in the offset id", addressIn(s.t, receipt.OffsetID), netip.MustParseAddrPort(s.node.broker))
		s.pushConsumer(lib).awaitOnly("vip")
	})
}
