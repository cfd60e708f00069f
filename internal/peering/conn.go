// Package peering connects the members of a replica group.
//
// A connection carries frames, big-endian:
//
//	payload length u32 | CRC32C of the kind and the payload u32 | kind u8 | payload
//
// It opens with each side's nonce, and then each side's [Card] under an HMAC of the cluster
// secret, the dialer's first, so a stranger learns nothing from a listener. Over TLS the HMAC also
// covers the session's key, so even a self-signed certificate leaves no room for a man in the middle.
//
// Then the dialer says what it wants. Raft's messages flow one way on a connection that stays, with
// the listener's card coming back twice a second as its sign of life. All else is one request.
package peering

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"
)

// Kinds of frame.
const (
	kindNonce   = 'N'
	kindProof   = 'P'
	kindRefusal = 'E' // text, in place of any answer
	kindStream  = 'S' // asks for a stream, and then keeps an idle one open
	kindRaft    = 'R'
	kindCard    = 'C'
	kindRequest = 'Q'
	kindPiece   = 'D'
)

const (
	headerSize = 9
	// greeting names the protocol and its version.
	greeting  = "contrail peer 1\n"
	nonceSize = 32
	// A frame may have openingLimit bytes until its sender is known, and then frameLimit, which is
	// above the largest entry that a client's frame can become.
	openingLimit = 64 << 10
	frameLimit   = 256 << 20
	keptBuffer   = 4 << 20

	openingTimeout = 3 * time.Second
	// requestTimeout is for each frame of a request. A disk may take its time, and so may a throttle.
	requestTimeout = time.Minute
)

// Conn is a connection to a peer that has proved itself. One goroutine may read while one writes.
type Conn struct {
	// Peer is what the other side said at first.
	Peer Card

	socket  net.Conn
	in      *bufio.Reader
	out     *bufio.Writer
	limit   uint32
	payload []byte
}

func newConn(socket net.Conn) *Conn {
	return &Conn{socket: socket, in: bufio.NewReaderSize(socket, 64<<10), out: bufio.NewWriterSize(socket, 64<<10), limit: openingLimit}
}

// Close may be called more than once, and ends a read or write under way.
func (c *Conn) Close() {
	if secure, ok := c.socket.(*tls.Conn); ok {
		_ = secure.NetConn().Close() // Saying goodbye could block.
	}
	_ = c.socket.Close()
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(kind, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(kind, castagnoli), castagnoli, payload)
}

// write leaves its errors to the next flush.
func (c *Conn) write(kind byte, payload []byte) {
	header := [headerSize]byte{8: kind}
	binary.BigEndian.PutUint32(header[:], uint32(len(payload)))
	binary.BigEndian.PutUint32(header[4:], checksum(header[8:], payload))
	_, _ = c.out.Write(header[:])
	_, _ = c.out.Write(payload)
}

func (c *Conn) send(kind byte, payload []byte, timeout time.Duration) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	c.write(kind, payload)
	return c.out.Flush()
}

var errNoPeer = errors.New("it does not speak the protocol of Contrail's replicas; check the port, and that both sides use TLS or neither")

// refusedError is a peer's own word on why it will not do something.
type refusedError string

func (e refusedError) Error() string { return "it refused: " + string(e) }

// read returns a payload that is valid until the next call.
func (c *Conn) read() (kind byte, payload []byte, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > c.limit {
		return 0, nil, errNoPeer
	}
	if cap(c.payload) > keptBuffer {
		c.payload = nil
	}
	c.payload = slices.Grow(c.payload[:0], int(size))[:size]
	if _, err := io.ReadFull(c.in, c.payload); err != nil {
		return 0, nil, err
	}
	switch {
	case checksum(header[8:], c.payload) != binary.BigEndian.Uint32(header[4:]):
		return 0, nil, errors.New("a frame does not match its checksum")
	case header[8] == kindRefusal:
		return 0, nil, refusedError(fmt.Sprintf("%.500s", c.payload))
	}
	return header[8], c.payload, nil
}

func (c *Conn) expect(want byte, timeout time.Duration) ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return nil, err
	}
	kind, payload, err := c.read()
	if err == nil && kind != want {
		err = errNoPeer
	}
	return payload, err
}

// SendPiece sends a part of the answer to a request.
func (c *Conn) SendPiece(piece []byte) error { return c.send(kindPiece, piece, requestTimeout) }

// NextPiece returns a part of the answer to a request, which is valid until the next call.
func (c *Conn) NextPiece() ([]byte, error) { return c.expect(kindPiece, requestTimeout) }

func (c *Conn) refuse(reason error) { _ = c.send(kindRefusal, []byte(reason.Error()), openingTimeout) }
