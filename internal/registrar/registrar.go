// Package registrar keeps one broker's topics registered with its name servers: the one in the
// same process by direct calls, and each remote one, Contrail's or Apache's, on a connection and a
// goroutine of its own, so that a dead one delays no other.
package registrar

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Config describes the broker and its name servers.
type Config struct {
	Cluster, BrokerName string
	// Addr is where clients reach the broker.
	Addr netip.AddrPort
	// StableAddr and GRPCAddr are as in [namesrv.Broker].
	StableAddr, GRPCAddr string
	// Place is where it begins; see [Registrar.Move].
	Place Place
	// Permission is the broker's. A read or write bit that it lacks is taken from every topic.
	Permission int32
	// CreatesGroups is as in [namesrv.Broker].
	CreatesGroups bool
	// Local is the name server in this process, if there is one.
	Local *namesrv.Table
	// Remote lists other name servers as "host:port". Local may be among them.
	Remote []string
	// Dialer reaches them, with the cluster secret if there is one.
	Dialer remoting.Dialer
	// Topics returns all of the broker's topics. It is called by Start, by each change of place or
	// permission, and once a period; announcements go on meanwhile. It should show a change by the time that is announced.
	Topics func() []protocol.TopicConfig
	Log    *slog.Logger
}

// timing is fixed but for tests.
type timing struct {
	period             time.Duration // between full registrations
	dial, call, leave  time.Duration // timeouts
	minPause, maxPause time.Duration // before a redial
}

// Registrar is a running registration. It is safe for concurrent use.
type Registrar struct {
	config  Config
	timing  timing
	broker  namesrv.Broker
	remotes []*remote // guarded by mu
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	permission atomic.Int32

	// reading is held around a call of Config.Topics and its use, since mu.recent serves one at a time.
	reading sync.Mutex
	// mu is taken after reading and before the local table's lock, and guards each remote's progress too.
	mu struct {
		sync.Mutex
		topics map[string]protocol.TopicConfig
		// recent is what was announced since the last call of Config.Topics began.
		recent    map[string]protocol.TopicConfig
		announced uint64 // counts announcements; the start is the first
		closed    bool
		place     Place
		// shares is what remote name servers last said of each topic.
		shares map[string][]protocol.Share
	}
	progressed sync.Cond // on mu: a remote caught up or failed
}

// Start registers the broker. The local table has its routes on return; see [Registrar.Sync] for
// the others.
func Start(config Config) *Registrar {
	return start(config, timing{
		period: 30 * time.Second,
		dial:   3 * time.Second, call: 10 * time.Second, leave: time.Second,
		minPause: 50 * time.Millisecond, maxPause: 2 * time.Second,
	})
}

func start(config Config, timing timing) *Registrar {
	ctx, stop := context.WithCancel(context.Background())
	r := &Registrar{config: config, timing: timing, ctx: ctx, stop: stop, broker: namesrv.Broker{
		Cluster: config.Cluster, Name: config.BrokerName, ID: protocol.MasterID, Addr: config.Addr.String(),
		StableAddr: config.StableAddr, GRPCAddr: config.GRPCAddr,
		CreatesGroups: config.CreatesGroups && config.Permission&protocol.PermRead != 0,
	}}
	r.permission.Store(config.Permission)
	r.progressed.L, r.mu.place = &r.mu, config.Place
	r.mu.recent, r.mu.announced = make(map[string]protocol.TopicConfig), 1
	for _, addr := range config.Remote {
		r.remotes = append(r.remotes, newRemote(r, addr))
	}
	r.refresh()
	for _, remote := range r.remotes {
		r.running.Go(remote.run)
	}
	r.running.Go(func() {
		for sleep(ctx, timing.period) {
			r.refresh()
		}
	})
	return r
}

// Announce publishes a topic that was created or changed. It never waits for the network, and the
// local table has the topic on return.
func (r *Registrar) Announce(topic protocol.TopicConfig) {
	topic = r.published(topic)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mu.closed {
		return
	}
	r.mu.topics[topic.TopicName], r.mu.recent[topic.TopicName] = topic, topic
	r.mu.announced++
	if r.config.Local != nil {
		r.config.Local.RegisterReplica(r.self(), r.mu.place.Term, topic)
	}
	for _, remote := range r.remotes {
		remote.progress.unsent[topic.TopicName] = topic
		remote.wake()
	}
}

// SetPermission replaces [Config.Permission], and publishes every topic anew if that is a change.
func (r *Registrar) SetPermission(permission int32) {
	if r.permission.Swap(permission) != permission {
		r.refresh()
	}
}

// Sync waits until each remote name server has all that was announced so far, or until ctx ends.
// It does not wait for one whose last attempt failed.
func (r *Registrar) Sync(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.progressed.Broadcast()
	})()
	r.mu.Lock()
	defer r.mu.Unlock()
	target := r.mu.announced
	behind := func(remote *remote) bool { return !remote.progress.failing && remote.progress.confirmed < target }
	for ctx.Err() == nil && !r.mu.closed && slices.ContainsFunc(r.remotes, behind) {
		r.progressed.Wait()
	}
}

// Close takes the broker out of every name server, and waits about a second at most for their
// answers. It may be called more than once.
func (r *Registrar) Close() {
	r.mu.Lock()
	if !r.mu.closed && r.config.Local != nil {
		r.config.Local.UnregisterLocal(r.self())
	}
	r.mu.closed = true
	r.progressed.Broadcast()
	r.mu.Unlock()
	r.stop()
	r.running.Wait()
}

// refresh reads all topics afresh and has them sent to every name server, which renews the leases.
func (r *Registrar) refresh() { r.republish(nil) }

// republish is refresh from a new place, if one is given. The place changes only together with the
// topics, so that a leader's first word is its whole list and not an announcement.
func (r *Registrar) republish(place *Place) {
	r.reading.Lock()
	defer r.reading.Unlock()
	r.mu.Lock()
	clear(r.mu.recent)
	r.mu.Unlock()
	topics := make(map[string]protocol.TopicConfig)
	for _, topic := range r.config.Topics() {
		topics[topic.TopicName] = r.published(topic)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mu.closed {
		return
	}
	// What was announced meanwhile may be newer than the snapshot.
	maps.Copy(topics, r.mu.recent)
	maps.DeleteFunc(topics, func(_ string, t protocol.TopicConfig) bool { return t.TopicName == "" }) // Withdrawn.
	r.mu.topics = topics
	if place != nil {
		r.setPlace(*place)
	}
	if r.config.Local != nil {
		r.config.Local.RegisterReplica(r.self(), r.mu.place.Term, slices.Collect(maps.Values(topics))...)
	}
	for _, remote := range r.remotes {
		remote.progress.needsAll = true
		remote.wake()
	}
}

// published returns a topic as name servers are to know it.
func (r *Registrar) published(topic protocol.TopicConfig) protocol.TopicConfig {
	topic.Perm &^= (protocol.PermRead | protocol.PermWrite) &^ r.permission.Load()
	// No route shows these two. Apache reads the first as an enumeration, and the second is a map
	// that stays the caller's.
	topic.TopicFilterType, topic.Attributes = "SINGLE_TAG", nil
	return topic
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
