package peering

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"
)

// Socket returns the connection underneath, which must not be read or written.
func (c *Conn) Socket() net.Conn { return c.socket }

// AcceptTunnel answers a request of [Mesh.Tunnel]. From then on the socket carries another
// protocol, and the caller must return no error to the mesh.
func (c *Conn) AcceptTunnel() (net.Conn, error) {
	if err := c.send(kindPiece, nil, openingTimeout); err != nil {
		return nil, err
	}
	if err := c.socket.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	c.in, c.out, c.payload = nil, nil, nil // The dialer says nothing before it has read the answer.
	return c.socket, nil
}

// Tunnel sends a request, and once the peer has accepted it returns a connection for another
// protocol. ctx bounds only the opening.
func (m *Mesh) Tunnel(ctx context.Context, addr string, request any) (_ net.Conn, err error) {
	life, end := context.WithCancel(m.ctx)
	keep := context.AfterFunc(ctx, end)
	defer func() {
		if !keep() && err == nil {
			err = ctx.Err()
		}
		if err != nil {
			end()
		}
	}()
	c, err := m.Ask(life, addr, request)
	if err != nil {
		return nil, err
	}
	if _, err := c.expect(kindPiece, openingTimeout); err != nil {
		return nil, err
	}
	early, _ := c.in.Peek(c.in.Buffered()) // It cannot fail for what is buffered.
	t := &tunnel{Conn: c.socket, in: io.MultiReader(bytes.NewReader(bytes.Clone(early)), c.socket), end: end}
	c.in, c.out, c.payload = nil, nil, nil
	return t, c.socket.SetDeadline(time.Time{})
}

type tunnel struct {
	net.Conn
	in  io.Reader
	end context.CancelFunc
}

func (t *tunnel) Read(p []byte) (int, error) { return t.in.Read(p) }

// Close never blocks.
func (t *tunnel) Close() error {
	t.end()
	return nil
}
