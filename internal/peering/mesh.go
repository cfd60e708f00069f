package peering

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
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

// Dial returns a connection for [Conn.Ask], or only for its peer's card. It is closed when ctx ends.
func (m *Mesh) Dial(ctx context.Context, addr string) (*Conn, error) {
	dialing, cancel := context.WithTimeout(ctx, openingTimeout)
	defer cancel()
	socket, err := m.cfg.Dial(dialing, addr)
	if err != nil {
		return nil, err
	}
	c := newConn(socket)
	context.AfterFunc(ctx, c.Close)
	if err := c.openAsDialer(m.cfg.Secret, m.host.Card()); err != nil {
		c.Close()
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("it closed the connection, as if %w", errNoPeer)
		}
		return nil, err
	}
	return c, nil
}

// Ask sends the one request of a connection.
func (c *Conn) Ask(request any) error {
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.send(kindRequest, text, openingTimeout)
}

func (m *Mesh) serve(c *Conn) {
	defer c.Close()
	defer context.AfterFunc(m.ctx, c.Close)()
	err := c.openAsListener(m.cfg.Secret, m.host.Card, func() error { return m.host.Admit(c.socket.RemoteAddr()) })
	if err != nil {
		if _, ofNetwork := errors.AsType[net.Error](err); !ofNetwork && !errors.Is(err, io.EOF) {
			c.refuse(err)
			m.warn(c, err)
		}
		return
	}
	if c.socket.SetReadDeadline(time.Now().Add(openingTimeout)) != nil {
		return
	}
	switch kind, payload, _ := c.read(); kind {
	case kindStream:
		m.serveStream(c)
	case kindRequest:
		if err := m.host.Answer(m.ctx, c, payload); err != nil {
			c.refuse(err)
		}
	}
}

func (m *Mesh) warn(c *Conn, reason error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.mu.warned) >= time.Minute {
		m.mu.warned = time.Now()
		m.cfg.Log.Warn("turned away a connection to the replicas' port; others within a minute are not logged", "peer", c.socket.RemoteAddr(), "reason", reason)
	}
}

// isFellow reports whether Raft's messages may pass between the host and a node.
func (m *Mesh) isFellow(card *Card) bool {
	own := m.host.Card()
	return m.raft != nil && card.SharesLog(&own) && card.Node != own.Node
}

func (m *Mesh) countCaller(addr string, change int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mu.callers[addr] += change; m.mu.callers[addr] == 0 {
		delete(m.mu.callers, addr)
	}
	m.relink()
}

func (m *Mesh) serveStream(c *Conn) {
	ctx, stop := context.WithCancel(m.ctx)
	defer stop()
	m.running.Go(func() {
		defer c.Close()
		for sleep(ctx, cardInterval) {
			if card, err := json.Marshal(m.host.Card()); err != nil || c.send(kindCard, card, silenceLimit) != nil {
				return
			}
		}
	})
	fellow := m.isFellow(&c.Peer)
	if fellow {
		defer m.raft.Lost(c.Peer.Node)
	}
	if r := &c.Peer.Roster; fellow || len(r.Replicas)+len(r.Former) > 1 && c.Peer.BrokerName == m.host.Card().BrokerName {
		m.countCaller(c.Peer.Addr, 1)
		defer m.countCaller(c.Peer.Addr, -1)
	}
	var batch []*pb.Message
	for {
		// Twice the limit, since one frame may be large.
		if len(batch) == 0 && c.socket.SetReadDeadline(time.Now().Add(2*silenceLimit)) != nil {
			return
		}
		kind, payload, err := c.read()
		if err != nil {
			return
		}
		if kind == kindRaft {
			message := new(pb.Message)
			if !fellow || proto.Unmarshal(payload, message) != nil || message.GetFrom() != c.Peer.Node {
				return
			}
			batch = append(batch, message)
		}
		if len(batch) > 0 && (c.in.Buffered() == 0 || len(batch) == receiveBatch) {
			m.raft.Receive(batch...)
			batch = slices.Delete(batch, 0, len(batch))
		}
	}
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
