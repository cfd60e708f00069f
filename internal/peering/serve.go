package peering

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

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
