package replicaset

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// After a power cut the machines come back minutes apart.
func TestDamageBarsAMemberUntilAPeerHasBeenAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		d, quiet := disktest.New(), slog.New(slog.DiscardHandler)
		s, err := store.Open(store.Config{
			FS: d, Dir: "/data", SegmentBytes: 1 << 20, Indexing: store.Indexing{NoHash: true}, Log: quiet,
			Founding: &store.Founding{Genesis: commitlog.Genesis{Group: 1, Voters: []uint64{1, 2, 3}}, Node: 1},
		})
		must(err)
		defer s.Close()
		frames, err := s.Log().Append([]commitlog.Entry{{Index: 2, Term: 1}})
		must(err)
		must(s.Apply(&frames[0]))
		d.FlipBit(t, d.Glob(t, "/data/commitlog/0*")[0], 20)
		node, err := replica.New(replica.Config{Log: s.Log(), Machine: s, Barred: true, Send: func(*pb.Message) {}, Logger: quiet})
		must(err)
		m := New(Config{Log: quiet}, Parts{Store: s, Node: node, Mesh: peering.New(peering.Config{})})

		ctx, stop := context.WithCancel(t.Context())
		m.running.Go(func() { (&scrubber{Member: m}).run(ctx) })
		time.Sleep(4 * mendPatience)
		if trouble := m.Card().Trouble; !strings.Contains(trouble, "damaged") {
			t.Errorf("it may lead; its trouble is %q", trouble)
		}
		stop()
		m.running.Wait()
	})
}
