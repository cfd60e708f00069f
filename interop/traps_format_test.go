package interop

// The traps that lie in how replies and records are written.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

var offsetIDv4 = regexp.MustCompile(`^[0-9A-F]{32}$`)

func TestTrapOffsetIDLeadsBackToOneMessage(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		sent := numbered("m", 4)
		receipts := s.producer(lib).sendBodies(sent...)
		consumed := map[string]string{}
		for _, r := range s.pushConsumer(lib).awaitOnly(sent...) {
			consumed[r.OffsetID] = string(r.Body)
		}
		for i, r := range receipts {
			if !offsetIDv4.MatchString(r.OffsetID) {
				s.t.Fatalf("%q is no offset id", r.OffsetID)
			}
			expect(s.t, "the address in the id", addressIn(s.t, r.OffsetID), netip.MustParseAddrPort(s.node.broker))
			expect(s.t, "the message for which the consumer derives the id", consumed[r.OffsetID], sent[i])

			id, err := primitive.UnmarshalMsgID([]byte(r.OffsetID))
			check(s.t, err)
			viewed := mustCall(s.t, s.node.broker, wire.ViewMessage, wire.Fields{"topic": s.topic, "offset": strconv.FormatInt(id.Offset, 10)}, "")
			expect(s.t, "the message at the physical offset", string(primitive.DecodeMessage(viewed.Body)[0].Body), sent[i])
		}
	})
}

func TestTrapJavaReadsMapsWithIntegerKeys(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		a := s.admin(lib)
		want := map[string]client.BrokerInfo{brokerA: {Cluster: cluster, Master: s.node.broker}}
		expect(s.t, "the cluster information", a.brokers(""), want)
		expect(s.t, "the route", a.brokers(s.topic), want)
	})
}

func TestTrapGoGetsCompactRoutes(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s = s.tapped()
		s.producer(lib).sendBodies("routed")
		route := s.answered(wire.GetRoute)[0].Response.Body
		expectContains(s.t, "the route", string(route), `"brokerAddrs":{`, strconv.Quote(s.node.broker))
		if bytes.ContainsAny(route, " \t\r\n") {
			s.t.Errorf("the route has white space: %q", route)
		}
	})
}

func TestTrapEveryPullOutcomeCarriesItsOffsets(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.producer(lib).sendTo(nil, s.tagged("a", "0"), s.tagged("a", "1"), s.tagged("a", "2"))
		s.awaitReadable(2)
		for _, c := range []struct {
			filter string
			offset int64
			want   client.PullStatus
		}{{"*", 1, client.Found}, {"b", 1, client.NoMatch}, {"*", 9, client.OffsetIllegal}, {"*", 3, client.NoNewMessage}} {
			got := s.pull(lib, c.filter, c.offset, 32)
			got.Records = nil
			expect(s.t, fmt.Sprintf("a pull of %q at %d", c.filter, c.offset), got, client.PullResult{Status: c.want, Next: 3, Max: 3})
		}
	})
}

func TestTrapRepliesCarryTheirRequiredFields(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s = s.tour(lib)
		withFields := []int16{wire.Success, wire.PullNotFound, wire.PullRetryImmediately, wire.PullOffsetMoved}
		expectFields := func(exchanges []wire.Exchange, names ...string) {
			for _, e := range exchanges {
				for _, name := range names {
					if slices.Contains(withFields, e.Response.Code) && e.Response.Fields[name] == "" {
						s.t.Errorf("the reply to %v lacks %s: %v", e.Request, name, e.Response)
					}
				}
			}
		}
		expectFields(s.answered(wire.Send, wire.SendShort, wire.SendBatch), "msgId", "queueId", "queueOffset")
		expectFields(s.answered(wire.Pull), "nextBeginOffset", "minOffset", "maxOffset", "suggestWhichBrokerId")
	})
}

func TestTrapJavaNeverGetsSuccessWithoutABody(t *testing.T) {
	eachShared(t, javaLibraries, 2, func(s *scene, lib library) {
		// Two answers have nothing to say: a lock refused, and a pull with no match.
		s.lock(wire.Lock, "stranger", 1)
		s = s.tapped()
		p := s.producer(lib)
		p.sendTo(queue(0), s.tagged("other", "filtered"))
		s.awaitReadable(0)
		expect(s.t, "a pull with no match", s.pull(lib, "wanted", 0, 32).Status, client.NoMatch)
		p.sendTo(queue(0), s.tagged("wanted", "delivered"))
		s = s.tapped()
		s.consumer(lib, client.ConsumerConfig{Style: client.Orderly, Filter: "wanted"}).awaitOnly("delivered")
		await(s.t, "an empty list of locks", func() bool {
			return len(s.tap.Exchanges(func(e wire.Exchange) bool {
				return e.Response != nil && bytes.Contains(e.Response.Body, []byte(`"lockOKMQSet":[]`))
			})) > 0
		})
		for _, e := range s.answered(wire.Pull, wire.ConsumerList, wire.Lock, wire.GetRoute) {
			if e.Response.Code == wire.Success && len(e.Response.Body) == 0 {
				s.t.Errorf("%v got success with no body", e.Request)
			}
		}
	})
}

// The tap decodes as strictly as Go, and reports on closing what it could not.
func TestTrapGoCanDecodeEveryHeader(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s = s.tour(lib)
		_, err := s.producer(lib).Send(client.Sync, nil, s.message(""))
		refusal := "CODE: 13,"
		if apacheDiffers(s.t, "an empty body makes it throw") {
			refusal = "CODE: 1,"
		}
		expectContains(s.t, "the refusal of an empty body", fmt.Sprint(err), refusal)
		check(s.t, s.tap.Close())
	})
}

func TestTrapHeartbeatReplyHasAVersionThatAllowsSQL92(t *testing.T) {
	const firstWithSQL92 = 232
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		for _, e := range s.tour(lib).answered(wire.Heartbeat) {
			if e.Response.Version < firstWithSQL92 {
				s.t.Errorf("the reply has version %d, want %d or later", e.Response.Version, firstWithSQL92)
			}
		}
	})
}

func padded(name string, length int) string { return name + strings.Repeat("x", length-len(name)) }

func TestTrapLongestNamesUseTheRecordThatAllClientsRead(t *testing.T) {
	const magic = 0xDAA320A7
	eachShared(t, libraries, 0, func(s *scene, lib library) {
		s = s.withTopic(padded(s.topic, 127), 1)
		s.group = padded(s.group, 120)
		s.producer(lib).sendBodies("first", "second")
		expect(s.t, "the topic", s.pushConsumer(lib).awaitOnly("first", "second")[0].Topic, s.topic)
		record := mustCall(s.t, s.node.broker, wire.Pull, s.pullFields(0, 0), "").Body
		expect(s.t, "the magic number", binary.BigEndian.Uint32(record[4:]), magic)
	})
}

// Java refuses such a name by itself.
func TestTrapGoTopicTooLongForARecordIsRefused(t *testing.T) {
	eachShared(t, []library{golang}, 0, func(s *scene, lib library) {
		s.topic = padded(s.topic, 128)
		_, err := s.producer(lib).Send(client.Sync, nil, s.message("unreadable"))
		expectContains(s.t, "the refusal", fmt.Sprint(err), fmt.Sprint("CODE: ", wire.InvalidParameter))
	})
}

func TestTrapIPv6BitsFollowTheHostsNotTheProducer(t *testing.T) {
	n := ownNode(t, target.Config{})
	s := n.newScene(t, 1)
	s.rawSend(strconv.Itoa(ipv6Bits), "claims IPv6")
	s.rawSend("0", "next")
	for _, lib := range libraries {
		got := s.withNewGroup().pushConsumer(lib).awaitOnly("claims IPv6", "next")[0]
		expect(t, "the IPv6 bits", got.SysFlag&ipv6Bits, 0)
		expect(t, "the hosts", []string{got.BornIP, got.StoreIP}, []string{"127.0.0.1", "127.0.0.1"})
	}
}

func TestTrapGoGetsLZ4AndZstdBodiesStillCompressed(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s.compressingProducer(java5, "LZ4").sendBodies(compressible)
		s.compressingProducer(java5, "ZSTD").sendBodies(compressible)
		s.producer(lib).sendBodies("end")
		got := s.pushConsumer(lib).await("end")
		if len(got) != 3 {
			s.t.Fatalf("got %d messages, want 3", len(got))
		}
		for i, frameMagic := range []uint32{0x184D2204, 0xFD2FB528} {
			expect(s.t, "the start of the body", binary.LittleEndian.Uint32(got[i].Body), frameMagic)
			expect(s.t, "the compressed bit", got[i].SysFlag&compressedBit, compressedBit)
		}
	})
}

func TestTrapGoBatchEntriesGetUniqueKeys(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		sent := numbered("entry", 3)
		s.producer(lib).sendTo(nil, s.messages(sent...)...)
		records := s.pushConsumer(lib).awaitOnly(sent...)
		if apacheDiffers(s.t, "it stamps single messages only") {
			for _, r := range records {
				expect(s.t, "the unique key", r.UniqueKey, "")
			}
			return
		}
		expectOwnUniqueKeys(s, java5, records)
	})
}

func TestTrapGoSendWithNoReconsumesAllowedIsAnOrdinarySend(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s = s.tapped()
		m := s.message("ordinary")
		m.Properties = map[string]string{primitive.PropertyShardingKey: "customer-1"}
		s.producer(lib).send(m)
		expect(s.t, "maxReconsumeTimes", s.answered(wire.Send)[0].Request.Fields["maxReconsumeTimes"], "0")
		got := s.pushConsumer(java5).awaitOnly("ordinary")[0]
		expect(s.t, "Go's sharding key", got.Properties["SHARDING_KEY"], "customer-1")
	})
}

// A responder names the reply topic after this property.
func TestTrapClusterIsStampedOnMessages(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.producer(lib).sendBodies("request")
		expect(s.t, "CLUSTER", s.pushConsumer(lib).awaitOnly("request")[0].Properties["CLUSTER"], cluster)
	})
}
