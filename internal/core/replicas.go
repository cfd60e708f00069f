package core

import (
	"cmp"
	"log/slog"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/store"
)

// StoreConfig returns what the settings say of the data directory.
func StoreConfig(s *config.Settings, fs disk.FS, log *slog.Logger) store.Config {
	return store.Config{
		FS: fs, Dir: s.DataDir, SegmentBytes: s.SegmentBytes, IndexSlots: s.IndexSlots, IndexEntries: s.IndexEntries, Log: log,
		Indexing: store.Indexing{
			NoHash: !s.Indexes || !s.WriteHashIndex, HashUnread: !s.ReadHashIndex, HashRetention: s.IndexRetention, Ordered: s.Indexes && s.OrderedIndex,
		},
	}
}

// Grouped reports whether the broker has had peers in this run. Until then it leads for good.
func (b *Broker) Grouped() bool { return b.node.Grouped() }

// MeetPeers completes parts, and sets Replicas, which it leaves to the caller to start. A broker
// that was opened with a mesh leads no group before that.
func (b *Broker) MeetPeers(cfg replicaset.Config, parts replicaset.Parts) {
	parts.Store, parts.Node, parts.Guarded = b.store, b.node, b.Guard.Enforcing
	b.Replicas = replicaset.New(cfg, parts)
	b.Progress.Replicas, b.Redeliveries.Refusal = b.Replicas.Report, b.refusal
	b.Progress.Refusal = func() error { return cmp.Or(b.keeper.Refusal(), b.Replicas.Outage()) }
}

// refusal says why a leader takes no sends at present, or returns nil.
func (b *Broker) refusal() error {
	if err := b.keeper.Refusal(); err != nil || b.Replicas == nil {
		return err
	}
	return b.Replicas.Refusal()
}

// CheckLeads says why a replica serves no client at present, or returns nil.
func (s *Services) CheckLeads() error {
	if s.Replicas == nil || s.Replicas.Node.Leading() {
		return nil
	}
	return s.Replicas.NotLeading()
}
