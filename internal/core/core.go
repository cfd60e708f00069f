// Package core assembles a broker: a store, its Raft node, and the services that hold the rules.
// It holds none itself. Front ends take the services that they call, and know no storage.
package core

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/accounts"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/dedup"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/core/locks"
	"github.com/contrailmq/contrail/internal/core/offsets"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/core/redeliver"
	"github.com/contrailmq/contrail/internal/core/retention"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/core/search"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/core/tuning"
	"github.com/contrailmq/contrail/internal/core/why"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/store"
)

// sweepInterval is how often silent members and expired locks are looked for.
const sweepInterval = 5 * time.Second

// Config is what a broker needs.
type Config struct {
	Settings config.Settings
	FS       disk.FS
	// Addr is where clients reach the broker.
	Addr netip.AddrPort
	Log  *slog.Logger
	// Founding, Send and Barred are as in [store.Config] and [replica.Config].
	Founding *store.Founding
	Send     func(*pb.Message)
	Barred   bool
	// BeginLead, if set, makes a new leader's very first proposals.
	BeginLead func() error
	// Guard is given the broker's accounts. It is nil if the process has no other use for one.
	Guard *access.Guard
}

// Services is what front ends call.
type Services struct {
	Operations
	Guard        *access.Guard
	Accounts     *accounts.Service
	Topics       *topics.Catalog
	Groups       *groups.Catalog
	Members      *groups.Members
	Filters      *filter.Cache
	Locks        *locks.Table
	Parked       *parked.Service
	Retries      *retry.Service
	Producer     *produce.Producer
	Consumer     *consume.Service
	Leases       *lease.Service
	Search       *search.Service
	Why          *why.Service
	Redeliveries *redeliver.Service
	// Replicas is nil until [Broker.MeetPeers].
	Replicas *replicaset.Member
}

// Broker is a running broker without its front ends.
type Broker struct {
	Services
	store   *store.Store
	node    *replica.Node
	log     *slog.Logger
	offsets *offsets.Book
	keeper  *retention.Keeper
	dedup   *dedup.Gate
	clock   clockWatch
	elected chan struct{}
	// beginLead may be nil.
	beginLead func() error

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open recovers the data directory and starts the broker. A lone one takes sends on return.
func Open(cfg Config) (*Broker, error) {
	s := &cfg.Settings
	dir := StoreConfig(s, cfg.FS, cfg.Log)
	dir.Founding = cfg.Founding
	st, err := store.Open(dir)
	if err != nil {
		return nil, err
	}
	exposed := st.Log().Exposed() // Before the node sets it for this run.
	node, err := replica.New(replica.Config{
		Log: st.Log(), Machine: st, StoreHost: cfg.Addr, SyncWrites: s.SyncFlush, FlushInterval: s.FlushInterval,
		Send: cfg.Send, Barred: cfg.Barred, Logger: cfg.Log,
	})
	if err != nil {
		return nil, errors.Join(err, st.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	b := &Broker{store: st, node: node, log: cfg.Log, elected: make(chan struct{}, 1), beginLead: cfg.BeginLead, stop: stop}
	b.Stats, b.Tuning = stats.New(), tuning.New(*s, st.State(), node, cfg.Log)
	b.assemble(s)
	b.assembleLeases()
	b.assembleOperations()
	b.assembleHindsight(s)
	b.assembleAccess(cmp.Or(cfg.Guard, &access.Guard{Cluster: s.Cluster, Log: cfg.Log}))
	if err = node.Start(b.lead); err == nil && node.Leading() {
		<-b.elected
		err = b.begin()
	}
	if err != nil {
		_ = b.Close() // It would repeat the cause.
		return nil, err
	}
	if exposed {
		b.Consumer.Rewinds = rewinds(st)
	}
	b.keeper.Measure()
	b.running.Go(func() { b.Stats.Run(ctx) })
	b.running.Go(func() { b.Recent.Run(ctx) })
	b.running.Go(func() { b.offsets.Run(ctx) })
	b.running.Go(func() { b.Parked.Run(ctx) })
	b.running.Go(func() { b.Leases.Run(ctx) })
	b.running.Go(func() { b.keeper.Run(ctx, s.RetentionInterval) })
	b.running.Go(func() { b.keepHouse(ctx) })
	scrubber := b.newScrubber(s)
	b.running.Go(func() { scrubber.Run(ctx) })
	return b, nil
}

func (b *Broker) assemble(s *config.Settings) {
	st, state, node := b.store, b.store.State(), b.node
	b.offsets = offsets.New(state, st.History(), node)
	b.keeper = &retention.Keeper{Policy: b.retentionPolicy, Store: st, Log: node, Logger: b.log}
	b.Topics = topics.New(topics.Config{
		Cluster: s.Cluster, BrokerName: s.BrokerName, AutoCreate: s.AutoCreateTopics, DefaultQueues: s.DefaultQueues,
		Traces: s.Traces, DelayLevels: len(s.DelayLevels), LogRetention: b.logRetention,
	}, state, node)
	b.Groups = &groups.Catalog{State: state, Log: node, Topics: b.Topics, AutoCreate: s.AutoCreateGroups}
	b.Locks = locks.New(state, node)
	b.Filters = &filter.Cache{NoSQL: !s.SQLFilters}
	b.Members = groups.NewMembers(b.Groups, b.Filters, b.memberGone)
	b.Consumer = &consume.Service{
		Store: st, Topics: b.Topics, Groups: b.Groups, Offsets: b.offsets, AwaitAcknowledged: node.AwaitAcknowledged,
		StrictLast: s.StrictLastOffset,
	}
	b.Search = &search.Service{
		Store: st, Parked: st.Parked(), Topics: b.Topics, AwaitAcknowledged: node.AwaitAcknowledged,
		MaxResults: s.MaxQueryResults, UniqueResults: s.UniqueQueryResults,
	}
	delays := &schedule.Policy{Levels: s.DelayLevels, MaxDelay: s.MaxDelay}
	b.Retries = &retry.Service{Groups: b.Groups, Log: node, Schedule: delays, View: b.Search.View, Deleted: b.Topics.Deleted, HoldsLocks: b.Locks.Holds}
	b.dedup = &dedup.Gate{Find: st.FindReceipt, Parked: st.Parked().Get}
	b.Producer = produce.New(produce.Config{
		Topics: b.Topics, Retries: b.Retries, Log: node, Schedule: delays, FirstCheck: s.FirstCheck, Cluster: s.Cluster,
		Stats: b.Stats, Refusal: b.refusal, Dedup: b.dedup,
	})
	b.Parked = parked.New(parked.Config{
		Store: st, Log: node, TopicOf: state.TopicOf, Sent: b.Producer.Sent, Schedule: delays,
		Checks: b.checks, Stats: b.Stats, BrokerName: s.BrokerName, Recalls: s.Recalls, Logger: b.log, Dedup: b.dedup,
	})
}

func (b *Broker) newWhy(brokerName string) *why.Service {
	st := b.store
	return &why.Service{
		Search: b.Search, Store: st, State: st.State(), History: st.History(), Offsets: b.offsets, Filters: b.Filters,
		Parked: st.Parked().Get, Online: b.Members.Online, Owner: b.Locks.Owner, BrokerName: brokerName,
		Leases: st.Leases(), LastReceive: b.Leases.LastReceive, Repeats: st.Receipts().Repeats,
	}
}

// assembleHindsight adds the services that look back at what the others did.
func (b *Broker) assembleHindsight(s *config.Settings) {
	st, state := b.store, b.store.State()
	b.Why = b.newWhy(s.BrokerName)
	b.Progress.FirstSelected = b.Why.FirstSelected
	b.Redeliveries = &redeliver.Service{
		Search: b.Search, State: state, Parked: st.Parked().Get, RetryTopic: b.Groups.RetryTopic, Deleted: b.Topics.Deleted,
		Commit: b.node.Commit, Sync: st.Log().Sync, Refusal: b.keeper.Refusal,
	}
}

func (b *Broker) assembleAccess(guard *access.Guard) {
	b.Guard, guard.Accounts = guard, b.store.State()
	b.Accounts = &accounts.Service{State: b.store.State(), Record: b.node.Record, Sync: b.store.Log().Sync, Changed: guard.Changed}
}

// begin makes a new leader's first proposals.
func (b *Broker) begin() error {
	if b.beginLead != nil {
		if err := b.beginLead(); err != nil {
			return err
		}
	}
	if err := b.node.Record(&control.Recording{On: true}); err != nil {
		return err
	}
	if b.store.State().HasDeletion(b.store.Start()) {
		b.Parked.Purge() // The last leader may not have finished.
	}
	return errors.Join(b.Tuning.Review(), b.Topics.EnsureSystem())
}

func rewinds(st *store.Store) *consume.Rewinds {
	subscribed := make(map[string][]control.TopicID)
	for group, names := range st.State().Subscriptions() {
		for _, name := range names {
			if t := st.State().Topic(name); t != nil {
				subscribed[group] = append(subscribed[group], t.ID)
			}
		}
	}
	return consume.NewRewinds(st.QueueEnds(), subscribed)
}

// lead runs with the whole log applied, before the first proposal of a term.
func (b *Broker) lead() {
	now := time.Now()
	b.Members.Lead(now)
	b.Locks.Lead(now)
	b.dedup.Lead()
	b.Parked.Lead()
	b.Leases.Lead(now)
	b.offsets.Lead()
	b.Tuning.Reload()
	select {
	case b.elected <- struct{}{}:
	default:
	}
}

func (b *Broker) keepHouse(ctx context.Context) {
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	b.clock.check(time.Now(), b.store.Progress().Millis)
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.elected:
			_ = b.begin() // It fails only if the next leader has to do it.
		case now := <-sweeps.C:
			b.Members.Sweep(now)
			b.Locks.Sweep(now)
			b.clock.check(time.Now(), b.store.Progress().Millis)
		}
	}
}

// Done is closed when the broker has stopped, by Close or because it cannot write its log.
func (b *Broker) Done() <-chan struct{} { return b.node.Done() }

// Close stops a broker whose front ends have stopped, and returns what went wrong, if anything.
func (b *Broker) Close() error {
	b.stop()
	b.running.Wait()
	_ = b.node.Record(&control.Recording{}) // Without it, the next leader assumes the worst.
	err := b.node.Close()
	if b.Replicas != nil {
		b.Replicas.Close()
	}
	if err != nil {
		_ = b.store.Close() // It would repeat the cause.
		return err
	}
	return b.store.Close()
}
