package server_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/importer"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

func TestAnImportGainsAReplicaWhichMendsIt(t *testing.T) {
	t.Parallel()
	w := apachetest.New(t.TempDir(), 4096, time.Now().UnixMilli())
	order := func(key string) message.Message {
		return apachetest.With(message.Message{Topic: "orders", Body: []byte(key)}, "KEYS", key, "UNIQ_KEY", "id-"+key)
	}
	first := w.Put(order("precious"))
	for range 300 {
		w.Put(order("filler"))
	}
	w.Delay(order("delayed"), 18, time.Hour.Milliseconds())
	w.Commit("billing", "orders", 0, 1)
	check(t, w.Stop(true))

	group := newMachines(t, 2, nil)
	old, joiner := group[0], group[1]
	_, err := importer.Run(t.Context(), importer.Config{Source: w.Dir, DelayLevels: []time.Duration{time.Second}, Target: store.Config{
		FS: old.disk, Dir: "/data", SegmentBytes: 1 << 20, IndexSlots: 100, IndexEntries: 1000, Log: slog.New(slog.DiscardHandler),
	}})
	check(t, err)
	old.start(nil)
	send(t, group[:1].producer(), keyed("new"))
	joiner.start(group)
	group.says("cluster add "+joiner.peer(), "added")
	group.whole()

	old.spoil("precious")
	group.says("find precious --json", `"body":"precious"`)
	old.logs("mended the commit log")

	group.says("cluster transfer "+joiner.peer(), "elected "+joiner.peer())
	group.says("find "+first.OffsetID().String(), "precious")
	group.says("find delayed", "scheduled")
	group.says("why new --group billing", "WAITING")
	group.says("why precious --group billing", "on Apache RocketMQ")
}
