package replicaset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	watchInterval = 100 * time.Millisecond
	// stuckAfter is when a node that has not ticked counts as deposed: its peers have chosen by then.
	stuckAfter = 2 * time.Second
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

// Standing is what the rest of a process must know of its place in the group.
type Standing struct {
	// Leads outlasts a hand-over that fails.
	Leads bool
	// Term is 0 for a lone node, which leads for good, unless it has a promotion to uphold.
	Term uint64
	// Number is its broker id while it does not lead.
	Number int64
	// Paired says that it is a master with slaves, or a slave.
	Paired bool
	// NameServers are those of the other members.
	NameServers []string
	Lead        Lead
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

// Card implements [peering.Host].
func (m *Member) Card() peering.Card {
	status := m.Node.Status()
	card := m.cfg.card(peering.Member, status.ID)
	card.Group, card.Roster, card.Leading = m.Store.Log().Genesis().Group, status.Roster, status.Leading
	card.Broker, card.NameServer = m.Broker, m.NameServer
	card.LastTerm, card.LastIndex = status.LastTerm, status.LastIndex
	// The members of a pair were given no names, and go by where they are now.
	if own, _ := status.Roster.Find(status.ID); len(status.Roster.Replicas) > 1 && own.Addr != "" && status.Roster.Master == 0 {
		card.Addr = own.Addr
	}
	if trouble := m.trouble.Load(); trouble != nil {
		card.Trouble = *trouble
	}
	return card
}

// Admit implements [peering.Host]. A copy holds every account's secret key.
func (m *Member) Admit(from net.Addr) error {
	if len(m.cfg.Mesh.Secret) == 0 && m.Guarded() {
		return errNoSecret
	}
	return m.cfg.admit(from)
}

// Answer implements [peering.Host].
func (m *Member) Answer(ctx context.Context, c *peering.Conn, text []byte) error {
	var req request
	if err := json.Unmarshal(text, &req); err != nil {
		return err
	}
	if req.Want == wantPlace {
		if err := m.takeSlave(c.Peer); err != nil {
			return err
		}
		return c.SendPiece(nil)
	}
	if _, listed := m.Node.Status().Roster.Find(c.Peer.Node); !listed {
		return errors.New("the node that asks is no member of this group")
	}
	switch req.Want {
	case wantCopy:
		m.cfg.Log.Info("sending a copy of the data", "to", c.Peer.Addr, "position", req.From.Position)
		pace := throttle{bytesPerSecond: m.cfg.CopyBytesPerSecond}
		return m.Store.Copy(req.From, func(piece []byte, backlog bool) error {
			if backlog && !sleep(ctx, pace.after(int64(len(piece)))) {
				return errors.New("this replica is stopping")
			}
			return c.SendPiece(piece)
		})
	case wantPatch:
		patch, err := m.Store.Patch(req.From)
		if err != nil {
			return err
		}
		return c.SendPiece(patch)
	case wantTunnel:
		return m.answerTunnel(c, text)
	}
	return fmt.Errorf("a request for %.40q needs a newer Contrail", req.Want)
}

func (m *Member) view() View {
	v := View{Status: m.Node.Status(), Self: m.Card(), Cards: make(map[string]peering.Card)}
	for addr, s := range m.Mesh.Sightings() {
		if s.Err == nil {
			v.Cards[addr] = s.Card
		}
	}
	return v
}

func (m *Member) watch(ctx context.Context) {
	var ticks <-chan time.Time // A lone node stays idle.
	for {
		if m.look(); m.standing.Term > 0 {
			ticks = time.After(watchInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-m.Node.Changed():
		case <-m.Mesh.Changed():
		case <-ticks:
		case <-m.busy:
			m.busy = nil
		}
	}
}

// look never waits for the node, which may be stuck on its disk.
func (m *Member) look() {
	v := m.view()
	members := addrsOf(v.Roster)
	// If it was started under another name than the roster's, it calls that one too, to see who is there.
	m.Mesh.Keep(m.cfg.others(members, m.cfg.Peers, v.Roster.Former, cmp.Or(m.found.Load(), &lookup{}).peers))
	m.reportAbsences(members)
	if standing := m.standingIn(v); standing.Number != m.standing.Number || standing.Leads != m.standing.Leads ||
		standing.Term != m.standing.Term || standing.Lead != m.standing.Lead ||
		standing.Paired != m.standing.Paired || !slices.Equal(standing.NameServers, m.standing.NameServers) {
		if standing.Leads != m.standing.Leads && standing.Term > 0 {
			m.cfg.Log.Info("this replica's part has changed", "leads", standing.Leads, "term", standing.Term)
		}
		m.standing = standing
		m.Follow(standing)
	}
	if m.busy != nil {
		return
	}
	if err := v.reasonToStop(); err != nil {
		m.beside(func() { m.Node.Fail(err) })
	} else if next, what := v.Next(); v.Leading && what != "" {
		m.cfg.Log.Info("changing the replica group", "change", what)
		m.beside(func() {
			outcome := make(replica.Outcome, 1)
			if m.Node.Change(outcome, next); <-outcome != nil {
				time.Sleep(watchInterval) // It is planned again.
			}
		})
	}
}

func (m *Member) beside(work func()) {
	done := make(chan struct{})
	m.busy = done
	m.running.Go(func() {
		defer close(done)
		work()
	})
}

func (m *Member) standingIn(v View) Standing {
	own, _ := v.Roster.Find(v.ID)
	s := Standing{Leads: true, Number: max(own.Number, 1), Paired: m.paired(v.Status), Lead: v.lead()}
	if v.Roster.Master == v.ID {
		s.Number = protocol.MasterID // Clients must reach it, to read and to be told why it takes no sends.
	}
	if v.Grouped || v.Roster.Promotion.Count > 0 {
		s.Term = v.Term
	}
	if !v.Grouped {
		return s
	}
	s.Leads = (v.Leading || m.standing.Leads && v.Leader == v.ID) && time.Since(v.At) < stuckAfter
	for _, r := range v.Roster.Replicas {
		if card := v.Cards[r.Addr]; card.Node == r.ID && card.State == peering.Member {
			m.nameServers[r.ID] = card.NameServer
		}
		if addr := m.nameServers[r.ID]; addr != "" {
			s.NameServers = append(s.NameServers, addr)
		}
	}
	return s
}

func (m *Member) reportAbsences(members []string) {
	own := m.Card()
	for addr, s := range m.Mesh.Sightings() {
		if s.Card.State == peering.Member && !s.Card.SharesLog(&own) {
			s.Err = whyApart(&own, &s.Card)
		}
		switch away := s.Err != nil; {
		case away && !m.away[addr]:
			m.cfg.Log.Warn("a peer is not reached", "peer", addr, "member", slices.Contains(members, addr), "error", s.Err)
		case !away && m.away[addr]:
			m.cfg.Log.Info("a peer is reached", "peer", addr)
		}
		m.away[addr] = s.Err != nil
	}
}
