package upgrade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

var freePorts = []string{"listenPort=0", "namesrvListenPort=0", "grpcServerPort=0", "httpListenPort=0"}

// settings keeps messages for 270 years, whatever the clock says and however full the disk is. Its
// files are small, so that there are full ones.
func settings(t *testing.T, sets ...string) config.Settings {
	s, _, err := config.Load("", slices.Concat(freePorts, []string{
		"storePathRootDir=" + dataDir, "fileReservedTime=2400000", "diskSpaceWarningLevelRatio=100",
		"mappedFileSizeCommitLog=16KiB", "maxHashSlotNum=64", "maxIndexNum=200", "indexRocksDBEnable=true",
	}, sets))
	check(t, err)
	return s
}

func storeOn(t *testing.T, fs disk.FS) store.Config {
	return core.StoreConfig(new(settings(t)), fs, slog.New(slog.DiscardHandler))
}

// broker has no sockets, and so can run under the fake clock of a synctest bubble.
type broker struct {
	*core.Broker
	t     *testing.T
	close func()
}

func open(t *testing.T, d *disktest.Disk, sets ...string) *broker {
	opened, err := core.Open(core.Config{
		Settings: settings(t, append([]string{"flushIntervalCommitLog=1m"}, sets...)...),
		FS:       d, Addr: netip.MustParseAddrPort("127.0.0.1:10911"), Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	check(t, err)
	b := &broker{opened, t, sync.OnceFunc(func() {
		opened.Members.Stop()
		check(t, opened.Close())
	})}
	t.Cleanup(b.close)
	return b
}

// pass lets the fake clock run, and the broker do all that follows.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// keyed returns a message whose other fields follow from its key. properties are names and values in turn.
func keyed(topic, key string, properties ...string) message.Message {
	m := message.Message{Topic: topic, Body: []byte("body of " + key), BornMillis: time.Now().UnixMilli(), BornHost: netip.MustParseAddrPort("192.0.2.7:40000")}
	id := sha256.Sum256([]byte(key))
	for pair := range slices.Chunk(append(properties, message.PropertyKeys, key, message.PropertyUniqueKey, fmt.Sprintf("%X", id[:16])), 2) {
		m.Properties = message.AppendProperty(m.Properties, pair[0], pair[1])
	}
	return m
}

func (b *broker) send(topic, key string, properties ...string) produce.Item {
	b.t.Helper()
	return b.store(keyed(topic, key, properties...))
}

func (b *broker) store(m message.Message) produce.Item {
	b.t.Helper()
	run, done := b.Producer.NewRun(), make(replica.Outcome, 1)
	check(b.t, run.Add(&produce.Send{Message: m, TopicName: []byte(m.Topic), Template: []byte(message.TemplateTopic), TemplateQueues: 1}))
	run.Submit(done)
	check(b.t, <-done)
	return run.Items()[0]
}

func (b *broker) queue(topic string) control.Queue {
	q, err := b.Topics.Queue(topic, 0)
	check(b.t, err)
	return q
}

// pull returns the keys that a member gets from queue 0 of a topic.
func (b *broker) pull(member consume.Member, group, topic string, from message.QueueOffset, brought *control.Filter) string {
	b.t.Helper()
	pull, err := b.Consumer.Open(member, consume.Place{Group: group, Topic: topic}, from, brought)
	check(b.t, err)
	out, _, err := pull.Read(nil, 32)
	check(b.t, err)
	return keysIn(b.t, out)
}

func keysIn(t *testing.T, records []byte) string {
	var keys []string
	for r, err := range message.Records(records) {
		check(t, err)
		keys = append(keys, string(r.Properties().Get(message.PropertyKeys)))
	}
	return strings.Join(keys, " ")
}

var everything = control.Filter{Language: "TAG", Expression: "*"}

// lease receives from the topic parcels, without waiting. A time of 0 has the broker renew the leases.
func (b *broker) lease(group string, count int, invisible time.Duration) []lease.Delivery {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), 0)
	defer cancel()
	got, err := b.Leases.Receive(ctx, &lease.Request{
		Reader: control.Reader{Group: group, Client: group + "-1", Filter: everything}, Topic: "parcels",
		Count: count, Invisible: invisible, Renew: invisible == 0,
	})
	check(b.t, err)
	return got
}

func (b *broker) ack(group string, d lease.Delivery) {
	b.t.Helper()
	errs := make([]error, 1)
	b.Leases.Ack(group, []lease.Handle{d.Handle}, errs)
	check(b.t, errs[0])
}

// attempts gives each key with its attempt.
func attempts(deliveries []lease.Delivery) string {
	var names []string
	for _, d := range deliveries {
		names = append(names, fmt.Sprintf("%s#%d", d.Record.Properties().Get(message.PropertyKeys), d.Attempt))
	}
	return strings.Join(names, " ")
}
