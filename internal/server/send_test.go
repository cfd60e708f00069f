package server

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func batchOf(bodies ...string) string { return batchWith("", bodies...) }

func batchWith(property string, bodies ...string) string {
	var batch []byte
	for _, body := range bodies {
		batch = message.BatchEntry{Body: []byte(body), Properties: message.Properties(properties(property))}.AppendTo(batch)
	}
	return string(batch)
}

func TestBadSendsAreRefusedWithTheirCause(t *testing.T) {
	b := start(t, "maxMessageSize=1000")
	b.send("first")
	for _, c := range []struct {
		topic, body string
		more        []any
		code        remoting.Code
		remark      string
	}{
		{"T", "", nil, protocol.MessageIllegal, "body is empty"},
		{"T", strings.Repeat("x", 1001), nil, protocol.MessageIllegal, "maxMessageSize is 1000"},
		{"T", "x", []any{"i", properties("A=" + strings.Repeat("x", 32767))}, protocol.MessageIllegal, "limit is 32500"},
		{"a/b", "x", nil, protocol.InvalidParameter, `contains '/'`},
		{"", "x", nil, protocol.InvalidParameter, "name is empty"},
		{strings.Repeat("t", 128), "x", nil, protocol.InvalidParameter, "shorten it to 127"},
		{"SCHEDULE_TOPIC_XXXX", "x", nil, protocol.NoPermission, "belongs to the broker"},
		{"New", "x", []any{"c", "T"}, protocol.TopicNotExist, "contrail topic create"},
		{"T", "x", []any{"e", 4}, protocol.InvalidParameter, "no queue 4"},
		{"T", "x", []any{"e", "one"}, protocol.InvalidParameter, `"queueId"`},
		{"T", batchOf("good", ""), []any{"m", true}, protocol.MessageIllegal, "message 2 of the batch"},
		{"T", batchOf("good") + "rest", []any{"m", true}, protocol.MessageIllegal, "message 2 of the batch"},
		{"%RETRY%G", batchOf("good"), []any{"m", true}, protocol.MessageIllegal, "no batches"},
	} {
		b.wants(b.trySend(c.topic, c.body, c.more...), c.code, c.remark)
	}
	b.wants(b.call(9999, ""), protocol.NotSupported, "9999")
	b.send(strings.Repeat("x", 1000))
	expect(t, "the messages stored", b.pull(0).number("maxOffset"), 2)
}

func TestTheBrokersPropertiesAreStampedOnce(t *testing.T) {
	b := start(t, "brokerClusterName=east")
	b.send("m", "CLUSTER=west", "UNIQ_KEY=K", "mine=kept")
	expect(t, "the properties", string(b.pull(0).records()[0].Properties()),
		properties("UNIQ_KEY=K", "mine=kept", "CLUSTER=east", "MSG_REGION=DefaultRegion", "TRACE_ON=true"))
}

func TestSyncFlushSurvivesAPowerCut(t *testing.T) {
	b := start(t, "flushDiskType=SYNC_FLUSH")
	sent := b.send("paid", "KEYS=order-1", "UNIQ_KEY=U1")
	b.ok(b.call(protocol.UpdateConsumerOffset, "", place("commitOffset", 1)...))

	b = b.after(b.disk.PowerCut(0, 1))
	expect(t, "by pull", b.pull(0).bodies(), "paid")
	expect(t, "by key", b.query("order-1").bodies(), "paid")
	expect(t, "by unique key", b.query("U1", "indexType", "U").bodies(), "paid")
	expect(t, "by offset", b.view(sent.position()).bodies(), "paid")
	expect(t, "the group's offset", b.call(protocol.QueryConsumerOffset, "", place()...).number("offset"), 1)
}

func TestWaitFalseSkipsTheWaitForTheDisk(t *testing.T) {
	b := start(t, "flushDiskType=SYNC_FLUSH")
	b.send("first")
	release := make(chan struct{})
	b.disk.Before(func(op disktest.Op) error {
		if disktest.IsSync(op) {
			<-release
		}
		return nil
	})
	b.send("hasty", "WAIT=false")
	var released atomic.Bool
	var patient sync.WaitGroup
	patient.Go(func() {
		if _, err := b.try(protocol.SendMessageV2, "patient", sendPairs("T")...); err != nil || !released.Load() {
			t.Errorf("a send that waits was answered before the sync, or failed: %v", err)
		}
	})
	b.another().send("hasty too", "WAIT=false")
	released.Store(true)
	close(release)
	patient.Wait()
	expect(t, "the messages", len(b.pull(0).records()), 4)
}

func TestAFullDiskRefusesOnlySends(t *testing.T) {
	b := start(t, "cleanResourceInterval=1")
	b.send("kept")
	b.disk.SetUsedPercent(95)
	await(t, "a refusal", func() bool { return b.trySend("Other", "x").Code != protocol.Success })
	b.wants(b.trySend("T", "x"), protocol.ServiceNotAvailable, "95.0% full")
	expect(t, "a pull", b.pull(0).bodies(), "kept")
	b.ok(b.call(protocol.UpdateConsumerOffset, "", place("commitOffset", 1)...))

	b.disk.SetUsedPercent(50)
	await(t, "sends to resume", func() bool { return b.trySend("T", "again").Code == protocol.Success })
	expect(t, "a pull afterwards", b.pull(0).bodies(), "kept again")
}

func TestAMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	b := start(t)
	for _, frame := range []string{"GET / HTTP/1.1\r\n\r\n", "\x7f\xff\xff\xff\x00\x00\x00\x02{}", "\x00\x00\x00\x06\x00\x00\x00\x02{]"} {
		c, err := net.Dial("tcp", b.server.BrokerAddr().String())
		check(t, err)
		check(t, c.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(c, frame)
		check(t, err)
		if n, err := c.Read(make([]byte, 1)); n > 0 || err == nil || strings.Contains(err.Error(), "timeout") {
			t.Errorf("after %q: read %d bytes, error %v; want the connection closed", frame, n, err)
		}
		check(t, c.Close())
		b.send("still served")
	}
}

func TestAClientThatStopsReadingStallsNobodyElse(t *testing.T) {
	b := startAlone(t)
	b.send(strings.Repeat("x", 1<<20))
	deaf, err := net.Dial("tcp", b.server.BrokerAddr().String())
	check(t, err)
	defer deaf.Close()
	pull := remoting.NewRequest(protocol.PullMessage, fields(pullPairs(0)...), nil).AppendTo(nil)
	_, err = deaf.Write([]byte(strings.Repeat(string(pull), 100)))
	check(t, err)
	var size [4]byte
	_, err = io.ReadFull(deaf, size[:])
	check(t, err)
	expect(t, "it is being served", binary.BigEndian.Uint32(size[:]) > 1<<20, true)

	for i := range int64(200) {
		b.send(fmt.Sprint(i))
		expect(t, "another's pull", b.pull(i+1).bodies(), fmt.Sprint(i))
	}
}
