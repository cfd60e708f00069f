package wire

import (
	"errors"
	"net"
	"time"
)

const callTimeout = time.Minute

// A Conn is a connection that sends requests. It is not safe for concurrent use.
type Conn struct {
	conn   net.Conn
	opaque int32
}

// Dial connects to a name server or a broker.
func Dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, callTimeout)
	if err != nil {
		return nil, err
	}
	return &Conn{conn: conn}, nil
}

// Write sends a request without waiting for its response.
func (c *Conn) Write(code int16, fields Fields, body []byte) error {
	c.opaque++
	request := Frame{Code: code, Language: "JAVA", Version: version550, Opaque: c.opaque, Fields: fields, Body: body}
	return request.writeTo(c.conn)
}

// Read returns the next response, passing over the server's own requests.
func (c *Conn) Read() (*Frame, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(callTimeout)); err != nil {
		return nil, err
	}
	for {
		if f, err := readFrame(c.conn); err != nil || f.isResponse() {
			return f, err
		}
	}
}

// Close closes the connection.
func (c *Conn) Close() error { return c.conn.Close() }

// Call makes one request on a connection of its own.
func Call(addr string, code int16, fields Fields, body []byte) (_ *Frame, err error) {
	c, err := Dial(addr)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.Write(code, fields, body); err != nil {
		return nil, err
	}
	return c.Read()
}
