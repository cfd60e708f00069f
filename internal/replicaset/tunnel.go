package replicaset

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"

	"github.com/contrailmq/contrail/internal/peering"
)

// Tunnel asks a leader to serve clients that are connected to another member.
type Tunnel struct {
	// Client is the one whose remoting requests follow. Without one, the gRPC calls of any clients do.
	Client netip.AddrPort `json:"client,omitzero"`
}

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
