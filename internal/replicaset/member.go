package replicaset

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// Parts is what a member works with.
type Parts struct {
	Store *store.Store
	// Node sends through Mesh, and was started barred.
	Node *replica.Node
	Mesh *peering.Mesh
	// Listener is the peers' port. A lone node may have none, and NoListener then says why.
	Listener   net.Listener
	NoListener error
	// Broker and NameServer are where clients reach this process; it may have no name server.
	Broker, NameServer string
	// Guarded reports whether the broker has accounts.
	Guarded func() bool
	// Follow is called by one goroutine with each new standing. It must not block.
	Follow func(Standing)
	// ServeTunnel returns when the tunnel has ended, or at once with the reason not to accept it.
	ServeTunnel func(Tunnel, *peering.Conn) error
}

// Member is a running node of a group, or a lone one that may gain peers. It is safe for concurrent use.
type Member struct {
	cfg Config
	Parts
	trouble atomic.Pointer[string]
	found   atomic.Pointer[lookup] // nil until the name servers have been asked

	// Owned by watch.
	standing    Standing
	nameServers map[uint64]string // by node id; kept while a member is away
	away        map[string]bool
	busy        chan struct{} // closed when what it has asked of the node is done; nil if there is nothing

	stop    context.CancelFunc
	running sync.WaitGroup
}

// New returns a member that does nothing until it is started.
func New(cfg Config, parts Parts) *Member {
	m := &Member{cfg: cfg, Parts: parts, stop: func() {}, nameServers: make(map[uint64]string), away: make(map[string]bool)}
	if m.Node.Grouped() {
		m.trouble.Store(new("it is checking its data"))
	}
	m.standing = m.standingIn(m.view())
	return m
}

// Standing returns the first one, and may be called only before Start.
func (m *Member) Standing() Standing { return m.standing }

// Start serves the node's peers.
func (m *Member) Start() {
	if m.Listener == nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	m.Mesh.Start(m.Listener, m, m.Node)
	m.running.Go(func() { m.watch(ctx) })
	m.running.Go(func() { m.consult(ctx) })
	m.running.Go(func() { (&scrubber{Member: m}).run(ctx) })
}

// Close ends the member's connections. The store may be closed afterwards.
func (m *Member) Close() {
	m.stop()
	m.Mesh.Close()
	m.running.Wait()
}

// Need returns what the data directory needs after the node has stopped with err, if that is a copy.
func (m *Member) Need(err error) (need store.Need, ok bool) {
	switch {
	case errors.Is(err, replica.ErrBehind):
		need = m.Store.NeedToCatchUp()
	case errors.Is(err, disk.ErrDamaged):
		need.Cause = store.Damaged
	}
	need.Peers = m.cfg.others(addrsOf(m.Node.Status().Roster))
	return need, need.Cause != "" && len(need.Peers) > 0
}
