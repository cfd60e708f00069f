package replicaset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/peering"
)

// request asks a member for a copy of its store, for a patch of its log, or for a place as its
// slave. One for a tunnel is a tunnelRequest.
type request struct {
	Want string         `json:"want"`
	From commitlog.Mark `json:"from"`
}

const wantCopy, wantPatch, wantPlace, wantTunnel = "copy", "patch", "place", "tunnel"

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

// lacksSecret reports whether peers must be turned away: a copy holds every account's secret key.
func (m *Member) lacksSecret() bool { return len(m.cfg.Mesh.Secret) == 0 && m.Guarded() }

// Admit implements [peering.Host].
func (m *Member) Admit(from net.Addr) error {
	if m.lacksSecret() {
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

// throttle keeps work to a rate.
type throttle struct {
	bytesPerSecond int64
	due            time.Time
}

// after returns how long to rest after so many bytes.
func (t *throttle) after(bytes int64) time.Duration {
	now := time.Now()
	// Time that was not used is not saved up, beyond what the work itself took.
	if earliest := now.Add(-100 * time.Millisecond); t.due.Before(earliest) {
		t.due = earliest
	}
	t.due = t.due.Add(time.Duration(float64(bytes) / float64(t.bytesPerSecond) * float64(time.Second)))
	return t.due.Sub(now)
}
