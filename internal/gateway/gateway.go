// Package gateway lets any member of a replica group take clients' requests: it knows the way to
// the leader, holds requests while there is none, and forwards remoting connections.
//
// A member forwards through tunnels on the leader's replication port, where it has proved the
// cluster secret. It judges nothing itself: the leader sees each request as it was signed, from the
// client's own address, and whatever it pushes to the client goes back the same way.
//
// A gateway never causes a duplicate. It sends a request again only if the old leader has said that
// it did not take it up, or if a repeat does no harm. Any other is answered as uncertain.
package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/fault"
)

const (
	// HoldLimit is how long a request waits for a leader. It covers an election, and is below the
	// 3 s that the official clients give a send.
	HoldLimit = 2500 * time.Millisecond
	// outageLimit is how long a group may lack a leader before requests are refused at once, which
	// lets a producer go on to another group.
	outageLimit = 10 * time.Second
	retryPause  = 20 * time.Millisecond
	// Grace is how long the answers of a member that no longer leads are waited for.
	Grace = 500 * time.Millisecond
	// settleLimit bounds the wait of a hand-over for connections that are in the middle of a read.
	settleLimit = time.Second

	// maxOpenings keeps a crowd of clients from using up the leader's room for its peers' connections.
	maxOpenings = 16
	// maxPendingBytes bounds the requests that are held, or forwarded and not yet answered. Each
	// counts requestOverhead more than its size.
	maxPendingBytes = 256 << 20
	requestOverhead = 1 << 10
	warnInterval    = time.Minute
)

// ErrFull refuses a request for which there is no room.
var ErrFull = fault.Unavailable.Errorf("this replica has its limit of requests that wait for the leader; try again shortly")

// Config is what a gateway needs. The zero value is a lone broker's.
type Config struct {
	// Leading reports whether this node takes proposals. It is ahead of [Gateway.Point].
	Leading func() bool
	// Open returns a tunnel to a member for a remoting client, or with no address for gRPC calls.
	Open func(ctx context.Context, peer string, client netip.AddrPort) (net.Conn, error)
	// Stable says that clients come by one address for the whole group.
	Stable bool
	Log    *slog.Logger
}

// Way is where requests go, until it ends. With neither Here nor Peer, they wait.
type Way struct {
	context.Context
	Here bool
	Peer string

	end   context.CancelFunc
	began time.Time
	// riders counts the connections that hand requests to this node's own broker.
	riders atomic.Int64
	// trouble is why a tunnel last failed to open.
	trouble atomic.Pointer[error]
}

// Leaderless returns for how long the way has led nowhere.
func (w *Way) Leaderless() time.Duration {
	if w.Here || w.Peer != "" {
		return 0
	}
	return time.Since(w.began)
}

// Gateway is safe for concurrent use.
type Gateway struct {
	cfg      Config
	way      atomic.Pointer[Way]
	openings chan struct{}
	closed   atomic.Bool
	// dependents counts the connections of Apache's clients that have been served here, or through here.
	dependents atomic.Int64
	counts     counts

	mu struct {
		sync.Mutex
		here   bool
		peer   string
		pauses int
		warned time.Time
	}
}

// New returns a gateway that leads here.
func New(cfg Config) *Gateway {
	if cfg.Leading == nil {
		cfg.Leading = func() bool { return true }
	}
	g := &Gateway{cfg: cfg, openings: make(chan struct{}, maxOpenings)}
	g.Point(true, "")
	return g
}

// Way returns the present one.
func (g *Gateway) Way() *Way { return g.way.Load() }

// Serves reports whether a request that takes a way is for this node's own broker.
func (g *Gateway) Serves(w *Way) bool { return w.Here && g.cfg.Leading() }

// TakesTunnels reports whether other members can forward to this one.
func (g *Gateway) TakesTunnels() bool { return g.Serves(g.Way()) && !g.closed.Load() }

// Point says who leads: this node, the member at a peer address, or nobody. It does not block.
func (g *Gateway) Point(here bool, peer string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.mu.here, g.mu.peer = here, peer
	g.turn()
}

// turn needs mu.
func (g *Gateway) turn() {
	next, old := &Way{Here: g.mu.here && g.mu.pauses == 0, Peer: g.mu.peer, began: time.Now()}, g.way.Load()
	if old != nil && old.Here == next.Here && old.Peer == next.Peer {
		return
	}
	next.Context, next.end = context.WithCancel(context.Background())
	if g.way.Store(next); old != nil {
		old.end()
	}
}

// Quietly runs the beginning of a hand-over while no request is on its way into the log, so that
// none is refused: those that come meanwhile are held, here and on the other members.
func (g *Gateway) Quietly(handOver func() error) error {
	pause := func(change int) *Way {
		g.mu.Lock()
		defer g.mu.Unlock()
		defer g.turn()
		g.mu.pauses += change
		return g.way.Load()
	}
	old := pause(1)
	defer pause(-1)
	for deadline := time.Now().Add(settleLimit); old.riders.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return handOver()
}

// Dependents returns how many clients would fail, until their next look at the routes, if this node left.
func (g *Gateway) Dependents() int64 { return g.dependents.Load() }

// Close ends the holding of requests.
func (g *Gateway) Close() { g.closed.Store(true) }

// Open returns a tunnel along a way, as [Config.Open] does.
func (g *Gateway) Open(way *Way, client netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(way, HoldLimit)
	defer cancel()
	select {
	case g.openings <- struct{}{}:
		defer func() { <-g.openings }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	socket, err := g.cfg.Open(ctx, way.Peer, client)
	if err != nil {
		way.trouble.Store(&err)
	}
	return socket, err
}

// GiveUp notes that some requests have been held in vain.
func (g *Gateway) GiveUp(p Protocol, requests int, way *Way) {
	g.Count(p, NoLeader, requests)
	g.mu.Lock()
	defer g.mu.Unlock()
	if trouble := way.trouble.Load(); trouble != nil && time.Since(g.mu.warned) >= warnInterval {
		g.mu.warned = time.Now()
		g.cfg.Log.Warn("cannot forward to the leader; others within a minute are not logged", "leader", way.Peer, "error", *trouble)
	}
}

// Reserve takes room for a request of some size. It reports false if there is none, and otherwise
// must be followed by [Gateway.Release].
func (g *Gateway) Reserve(size int) bool {
	if g.counts.pendingBytes.Add(int64(size+requestOverhead)) > maxPendingBytes {
		g.Release(size)
		return false
	}
	return true
}

// Release gives back what [Gateway.Reserve] took.
func (g *Gateway) Release(size int) { g.counts.pendingBytes.Add(-int64(size + requestOverhead)) }

// Hold is the wait of some requests for a leader. The zero value has not begun.
type Hold struct{ until time.Time }

// Wait follows an attempt that has failed along a way, and reports whether to make another.
func (g *Gateway) Wait(ctx context.Context, h *Hold, way *Way, p Protocol, requests int) bool {
	if g.closed.Load() || way.Leaderless() > outageLimit && way.Err() == nil {
		return false
	}
	if h.until.IsZero() {
		h.until = time.Now().Add(HoldLimit)
		g.Count(p, Held, requests)
	}
	select {
	case <-way.Done():
	case <-time.After(retryPause):
	case <-ctx.Done():
		return false
	}
	return time.Now().Before(h.until)
}
