package peering

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
)

// Dialer opens a connection to a "host:port", with TLS if that is wanted.
type Dialer func(ctx context.Context, addr string) (net.Conn, error)

// NewDialer returns a dialer over TCP, which speaks TLS unless secure is nil.
func NewDialer(secure *tls.Config) Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		if secure == nil {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
		return (&tls.Dialer{Config: secure}).DialContext(ctx, "tcp", addr)
	}
}

// Dial returns a connection that has its peer's card. It is closed when ctx ends.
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

// Ask sends a request on a connection of its own, which has the answer; see [Conn.NextPiece]. It is
// closed when ctx ends.
func (m *Mesh) Ask(ctx context.Context, addr string, request any) (*Conn, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	c, err := m.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return c, c.send(kindRequest, text, openingTimeout)
}
