package peering

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

const (
	cardInterval = 500 * time.Millisecond
	// silenceLimit ends a stream. Waiting for TCP would keep a healed network idle for minutes.
	silenceLimit = 3 * time.Second
	// receiveBatch is the most messages that are handed on together.
	receiveBatch = 64
)

// Config says how a node reaches its peers, and knows them.
type Config struct {
	Secret []byte
	Dial   Dialer
	Log    *slog.Logger
}

// Host is the node that a mesh serves.
type Host interface {
	Card() Card
	// Admit says why a peer that has proved itself is turned away, if it is.
	Admit(net.Addr) error
	// Answer serves a request. Its error is passed on to the peer.
	Answer(ctx context.Context, c *Conn, request []byte) error
}

// Raft takes what the members of a group say to each other.
type Raft interface {
	Receive(...*pb.Message)
	// Unreachable follows the end of the stream to a peer, and Lost of the one from it.
	Unreachable(peer uint64)
	Lost(peer uint64)
}

// Mesh is a node's streams to its peers, and theirs to it. It is safe for concurrent use.
type Mesh struct {
	cfg     Config
	host    Host
	raft    Raft
	changed chan struct{}

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu struct {
		sync.RWMutex
		links  map[string]*link   // by address
		routes map[uint64][]*link // the open ones to each member, which may go by several names
		kept   []string
		// callers counts the streams from members by their address. Those get a link too, since a
		// node that is behind may be led by one that it has not heard of, and one that has lost its
		// data must learn that its group goes on.
		callers map[string]int
		warned  time.Time
	}
}

// New returns a mesh that loses every message until it is started.
func New(cfg Config) *Mesh {
	m := &Mesh{cfg: cfg, changed: make(chan struct{}, 1)}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.mu.links, m.mu.routes, m.mu.callers = make(map[string]*link), make(map[uint64][]*link), make(map[string]int)
	return m
}

// Start serves a listener until Close. raft is nil unless the host is a member.
func (m *Mesh) Start(l net.Listener, host Host, raft Raft) {
	m.host, m.raft = host, raft
	m.running.Go(func() {
		<-m.ctx.Done()
		_ = l.Close()
	})
	m.running.Go(func() {
		for {
			socket, err := l.Accept()
			if err == nil {
				m.running.Go(func() { m.serve(newConn(socket)) })
			} else if errors.Is(err, net.ErrClosed) || !sleep(m.ctx, redialPause) {
				return
			}
		}
	})
}

// Close ends every connection, and waits for that.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	m.running.Wait()
}

// Keep sets the addresses to which the mesh keeps streams. It needs Start.
func (m *Mesh) Keep(addrs []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.kept = addrs
	m.relink()
}

// relink needs mu.
func (m *Mesh) relink() {
	wanted := slices.Clone(m.mu.kept)
	for addr := range m.mu.callers {
		wanted = append(wanted, addr)
	}
	for addr, l := range m.mu.links {
		if !slices.Contains(wanted, addr) {
			l.stop()
			delete(m.mu.links, addr)
		}
	}
	for _, addr := range wanted {
		if m.mu.links[addr] == nil && m.ctx.Err() == nil {
			ctx, stop := context.WithCancel(m.ctx)
			l := &link{mesh: m, addr: addr, stop: stop, queue: make(chan *pb.Message, queueLength)}
			m.mu.links[addr] = l
			m.running.Go(func() { l.run(ctx) })
		}
	}
}

// Send passes a message on, or loses it. It never blocks.
func (m *Mesh) Send(message *pb.Message) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if links := m.mu.routes[message.GetTo()]; len(links) > 0 {
		select {
		case links[0].queue <- message:
		default:
		}
	}
}

// Sighting is what is known of an address: the card of the node there, or else why it is not reached.
type Sighting struct {
	Card Card
	Err  error
}

// Sightings returns what is known of each address that has been tried.
func (m *Mesh) Sightings() map[string]Sighting {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make(map[string]Sighting, len(m.mu.links))
	for addr, l := range m.mu.links {
		if s := l.sighting.Load(); s != nil {
			all[addr] = *s
		}
	}
	return all
}

// Changed receives after a card has come, or a stream has ended. It has one reader.
func (m *Mesh) Changed() <-chan struct{} { return m.changed }

// isFellow reports whether Raft's messages may pass between the host and a node.
func (m *Mesh) isFellow(card *Card) bool {
	own := m.host.Card()
	return m.raft != nil && card.SharesLog(&own) && card.Node != own.Node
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
