package replicaset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// reportInterval is how often a wait says what it waits for, and a copy how far it is.
	reportInterval = 10 * time.Second
	// firstReport lets nodes that are started together find each other in silence.
	firstReport = time.Second
	retryPause  = 500 * time.Millisecond
	// foundingPause is long enough for a member of an earlier group at these addresses to call.
	foundingPause = 300 * time.Millisecond
)

// errAlone says that an empty directory was started without its peers after all.
var errAlone = errors.New("it has no peers")

// waiter is a node that has no usable data.
type waiter struct {
	cfg     Config
	in      *store.Incoming
	need    store.Need
	mesh    *peering.Mesh
	copying atomic.Bool
	// listening is when its port opened.
	listening time.Time
	// A slave has last asked its master for a place at this peer address, with this answer.
	master, answer string
	asked          time.Time
}

func (w *waiter) Card() peering.Card {
	state := peering.Empty
	switch {
	case w.copying.Load() || w.need.Cause == store.Behind:
		state = peering.Copying
	case w.need.Cause == store.Damaged:
		state = peering.Damaged
	}
	return w.cfg.card(state, w.need.Node)
}

func (w *waiter) Admit(from net.Addr) error { return w.cfg.admit(from) }

func (w *waiter) Answer(context.Context, *peering.Conn, []byte) error {
	return errors.New("this replica has no data yet")
}

func (w *waiter) wait(ctx context.Context, listen func() (net.Listener, error)) error {
	others := w.cfg.others(w.cfg.Peers, w.need.Peers)
	switch {
	case w.cfg.Slave > 0:
	case len(others) == 0 && w.need.Cause == store.Empty:
		return errAlone
	case len(others) == 0:
		return errors.New("the data directory waits for a copy from another replica; give the group's members with --peers")
	}
	l, err := listen()
	if err != nil {
		return err
	}
	w.listening = time.Now()
	w.mesh.Start(l, w, nil)
	defer w.mesh.Close()
	for report := time.Now().Add(firstReport); ; {
		seen := w.mesh.Sightings()
		for _, s := range seen {
			others = w.cfg.others(others, addrsOf(s.Card.Roster))
		}
		w.mesh.Keep(w.cfg.others(others, []string{w.master}))
		reason, err := w.try(ctx, seen)
		if err != nil || w.in.Complete {
			return err
		}
		if time.Now().After(report) {
			report = time.Now().Add(reportInterval)
			w.cfg.Log.Info("waiting to join the replica group", "data", w.need.Cause, "reason", reason)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.mesh.Changed():
		case <-time.After(retryPause):
		}
	}
}

// try takes the next step if there is one, and says what it waits for if the copy is not complete.
func (w *waiter) try(ctx context.Context, seen map[string]peering.Sighting) (reason string, err error) {
	var sources []string
	var group *peering.Card
	for addr, s := range seen {
		card := &s.Card
		if s.Err == nil && card.BrokerName != w.cfg.BrokerName {
			return "", fmt.Errorf("the peer %s has the brokerName %s, and this node has %s; give all members of a group the same", addr, card.BrokerName, w.cfg.BrokerName)
		}
		if card.State != peering.Member || w.need.Group != 0 && card.Group != w.need.Group {
			continue
		}
		group = card
		if _, listed := card.Roster.Find(w.need.Node); listed {
			sources = append(sources, addr)
		} else if w.need.Cause == store.Behind && card.Roster.Version > w.need.RosterVersion {
			return "", replica.ErrRemoved
		}
	}
	switch {
	case len(sources) > 0:
		// At random, so that one that always fails does not keep it from the others.
		addr := sources[rand.IntN(len(sources))]
		err := w.fetch(ctx, addr, seen[addr].Card.Group)
		if err == nil || errors.Is(err, store.ErrNoGain) || ctx.Err() != nil {
			return "", err
		}
		w.cfg.Log.Warn("the copy was interrupted, and will be resumed", "from", addr, "error", err)
		sleep(ctx, retryPause)
		return "the copy was interrupted", nil
	case group != nil && group.Roster.Level > w.Card().Level:
		return "", fmt.Errorf("the replica group has feature level %d, and this Contrail has level %d; run a newer release", group.Roster.Level, w.Card().Level)
	case w.cfg.Slave > 0:
		if time.Since(w.asked) >= retryPause {
			w.master, w.answer = w.askMaster(ctx)
			w.asked = time.Now()
			w.mesh.Keep(w.cfg.others(slices.Collect(maps.Keys(seen)), []string{w.master}))
		}
		return w.answer, nil
	case group != nil && group.Roster.Master != 0:
		return "a master cannot take its data from a slave; run 'contrail cluster promote " + group.Addr + "', and start this node as its SLAVE", nil
	case group != nil && slices.Contains(addrsOf(group.Roster), w.cfg.Addr):
		return "its leader has yet to give this node the place of its predecessor, which takes a majority of the old members", nil
	case group != nil:
		return "the group exists; add this node with 'contrail cluster add " + w.cfg.Addr + "'", nil
	}
	return w.found(seen)
}

// found begins a group, if this node is the first by address and every peer is empty. A majority
// would not do: those might have lost their disks, while the one that is away has the data.
func (w *waiter) found(seen map[string]peering.Sighting) (reason string, err error) {
	own := w.Card()
	cards := map[string]peering.Card{own.Addr: own}
	for _, addr := range w.cfg.others(w.cfg.Peers, w.need.Peers) {
		switch s, ok := seen[addr]; {
		case !ok:
			return addr + " has not answered yet", nil
		case s.Err != nil:
			return fmt.Sprintf("%s is not reached: %v", addr, s.Err), nil
		case s.Card.State != peering.Empty || own.State != peering.Empty:
			return "no peer has usable data", nil
		case !slices.Equal(s.Card.Peers, own.Peers) || s.Card.Addr != addr:
			return fmt.Sprintf("%s was started as %s with the peers %v; give every member the same --peers", addr, s.Card.Addr, s.Card.Peers), nil
		}
		cards[addr] = seen[addr].Card
	}
	genesis := commitlog.Genesis{Group: store.NewID(), Addrs: slices.Sorted(maps.Keys(cards))}
	if genesis.Addrs[0] != own.Addr || time.Since(w.listening) < foundingPause {
		return genesis.Addrs[0] + " has yet to found the group", nil
	}
	for _, addr := range genesis.Addrs {
		genesis.Voters = append(genesis.Voters, cards[addr].Node)
	}
	w.cfg.Log.Info("founding a replica group", "members", genesis.Addrs)
	return "", w.in.Found(genesis)
}

func (w *waiter) fetch(ctx context.Context, addr string, group uint64) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	w.copying.Store(true)
	from := w.in.Resume(group)
	w.cfg.Log.Info("fetching a copy of the group's data", "from", addr, "position", from.Position)
	c, err := w.mesh.Ask(ctx, addr, request{wantCopy, from})
	if err == nil {
		reported := time.Now()
		err = w.in.Receive(c.NextPiece, func(position message.Position) {
			if time.Since(reported) >= reportInterval {
				reported = time.Now()
				w.cfg.Log.Info("fetching a copy of the group's data", "from", addr, "position", position)
			}
		})
	}
	w.copying.Store(err == nil)
	return err
}
