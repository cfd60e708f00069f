package replicaset

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"time"

	"github.com/contrailmq/contrail/internal/peering"
)

// Lead says where clients' requests can be served. With neither Here nor Peer, nowhere at present.
type Lead struct {
	// Here is set while this node takes proposals.
	Here bool
	// Peer is the address of another member that leads, or is about to.
	Peer string
	// Stuck says that this node hangs on its disk, and so knows nothing.
	Stuck bool
}

func (v View) lead() Lead {
	switch {
	case v.Grouped && time.Since(v.At) >= stuckAfter:
		return Lead{Stuck: true}
	case !v.Grouped || v.Leader == v.ID:
		return Lead{Here: !v.Grouped || v.Leading}
	}
	leader, _ := v.Roster.Find(v.Leader)
	return Lead{Peer: leader.Addr}
}

// Tunnel asks a leader to serve clients that are connected to another member.
type Tunnel struct {
	// Client is the one whose remoting requests follow. Without one, the gRPC calls of any clients do.
	Client netip.AddrPort `json:"client,omitzero"`
}

const wantTunnel = "tunnel"

type tunnelRequest struct {
	Want string `json:"want"`
	Tunnel
}

func (m *Member) answerTunnel(c *peering.Conn, text []byte) error {
	var req tunnelRequest
	if err := json.Unmarshal(text, &req); err != nil {
		return err
	}
	return m.ServeTunnel(req.Tunnel, c)
}

// OpenTunnel returns a connection to a member. ctx bounds only the opening.
func (m *Member) OpenTunnel(ctx context.Context, peer string, t Tunnel) (net.Conn, error) {
	return m.Mesh.Tunnel(ctx, peer, tunnelRequest{wantTunnel, t})
}
