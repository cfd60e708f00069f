package loadgen

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"

	"github.com/contrailmq/contrail/internal/remoting"
)

// dial returns a connection that signs, and speaks TLS, if the broker's dialer does.
func (b Broker) dial(ctx context.Context) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if b.Dialer.TLS != nil {
		dial = (&tls.Dialer{Config: b.Dialer.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", b.Addr)
	if err != nil || b.Dialer.Credentials.AccessKey == "" {
		return socket, err
	}
	c := &signingConn{Conn: socket, credentials: b.Dialer.Credentials}
	c.frames = remoting.NewReader(&c.unsigned)
	c.prefix = append(append([]byte(`"`+remoting.AccessKeyField+`":`), quoted(c.credentials.AccessKey)...), `,"`+remoting.SignatureField+`":"`...)
	c.key = remoting.Fields{}.With(remoting.AccessKeyField, c.credentials.AccessKey)[0]
	return c, nil
}

// signingConn adds a signature to each frame that is written to it, without allocating. A write
// must hold whole frames of this package's making.
type signingConn struct {
	net.Conn
	credentials remoting.Credentials
	key         remoting.Field
	prefix      []byte // of the added fields, up to the signature

	unsigned bytes.Reader
	frames   *remoting.Reader
	req      remoting.Command
	signer   remoting.Signer
	out      []byte
}

func (c *signingConn) Write(p []byte) (int, error) {
	const opening = `"extFields":{`
	c.unsigned.Reset(p)
	c.out = c.out[:0]
	for rest := p; len(rest) > 0; {
		if err := c.frames.Read(&c.req); err != nil {
			return 0, err
		}
		frame := rest[:4+binary.BigEndian.Uint32(rest)]
		start, split := len(c.out), bytes.Index(frame, []byte(opening))+len(opening)
		c.req.Fields = append(c.req.Fields, c.key)
		c.out = append(append(c.out, frame[:split]...), c.prefix...)
		c.out = append(append(c.out, c.signer.Signature(&c.req, c.credentials.SecretKey)...), '"')
		if frame[split] != '}' {
			c.out = append(c.out, ',')
		}
		added := uint32(len(c.out) - start - split)
		binary.BigEndian.PutUint32(c.out[start:], binary.BigEndian.Uint32(frame)+added)
		binary.BigEndian.PutUint32(c.out[start+4:], binary.BigEndian.Uint32(frame[4:])+added)
		c.out, rest = append(c.out, frame[split:]...), rest[len(frame):]
	}
	if _, err := c.Conn.Write(c.out); err != nil {
		return 0, err
	}
	return len(p), nil
}
