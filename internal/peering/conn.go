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
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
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

// State says whether a node takes part in a group.
type State string

// The states.
const (
	Member State = "member"
	// Empty and Damaged have a new id, and wait to be let in. Only empty nodes found a group.
	Empty   State = "empty"
	Damaged State = "damaged"
	// Copying has a place, and is fetching the data.
	Copying State = "copying"
)

// Card is what a node says of itself.
type Card struct {
	State State  `json:"state"`
	Node  uint64 `json:"node"`
	// Addr is where its peers reach it.
	Addr       string `json:"addr"`
	BrokerName string `json:"brokerName"`
	// Level is the highest feature level that it can apply.
	Level uint32 `json:"level"`
	// Peers is the members that it was started with.
	Peers []string `json:"peers,omitempty"`
	// Slave is its brokerId if it was started as a SLAVE, and Sync is set for a SYNC_MASTER.
	Slave int64 `json:"slave,omitempty"`
	Sync  bool  `json:"sync,omitempty"`

	// The rest is a member's.
	Group   uint64         `json:"group,omitempty"`
	Roster  control.Roster `json:"roster,omitzero"`
	Leading bool           `json:"leading,omitempty"`
	// LastTerm and LastIndex are those of the last entry in its log.
	LastTerm  uint64 `json:"lastTerm,omitempty"`
	LastIndex uint64 `json:"lastIndex,omitempty"`
	// Broker is where clients reach it, and NameServer its process's name server, if it has one.
	Broker     string `json:"broker,omitempty"`
	NameServer string `json:"nameServer,omitempty"`
	// Trouble says why it may not lead at present.
	Trouble string `json:"trouble,omitempty"`
}

// SharesLog reports whether both are members whose committed entries are the same.
func (c *Card) SharesLog(other *Card) bool {
	return c.State == Member && other.State == Member && c.Group == other.Group && c.Roster.Promotion == other.Roster.Promotion
}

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

// RefusedError is a peer's own word on why it will not do something.
type RefusedError string

func (e RefusedError) Error() string { return "it refused: " + string(e) }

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
		return 0, nil, RefusedError(fmt.Sprintf("%.500s", c.payload))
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

// opening is one side's part in the opening of a connection.
type opening struct {
	*Conn
	secret []byte
	// bound is what the proofs cover: both nonces, the dialer's first, and the key of a TLS session.
	bound []byte
}

func (o *opening) sendNonce() error {
	nonce := append([]byte(greeting), make([]byte, nonceSize)...)
	_, _ = rand.Read(nonce[len(greeting):]) // It never fails.
	o.bound = append(o.bound, nonce...)
	return o.send(kindNonce, nonce, openingTimeout)
}

func (o *opening) readNonce() error {
	nonce, err := o.expect(kindNonce, openingTimeout)
	if err != nil {
		return err
	}
	if len(nonce) != len(greeting)+nonceSize || string(nonce[:len(greeting)]) != greeting {
		return errNoPeer
	}
	o.bound = append(o.bound, nonce...)
	return nil
}

func (o *opening) bindToTLS() error {
	secure, ok := o.socket.(*tls.Conn)
	if !ok {
		return nil
	}
	state := secure.ConnectionState()
	key, err := state.ExportKeyingMaterial("EXPORTER-contrail-peer", nil, nonceSize)
	o.bound = append(o.bound, key...)
	return err
}

func (o *opening) proof(side byte, card []byte) []byte {
	mac := hmac.New(sha256.New, o.secret)
	mac.Write(slices.Concat([]byte{side}, o.bound, card))
	return mac.Sum(nil)
}

func (o *opening) sendProof(side byte, own Card) error {
	card, err := json.Marshal(own)
	if err != nil {
		return err
	}
	return o.send(kindProof, append(o.proof(side, card), card...), openingTimeout)
}

var errSecret = errors.New("the two do not have the same CONTRAIL_CLUSTER_SECRET")

func (o *opening) readProof(side byte) error {
	payload, err := o.expect(kindProof, openingTimeout)
	if err != nil {
		return err
	}
	if len(payload) < sha256.Size || !hmac.Equal(payload[:sha256.Size], o.proof(side, payload[sha256.Size:])) {
		return errSecret
	}
	o.limit = frameLimit
	return json.Unmarshal(payload[sha256.Size:], &o.Peer)
}

const dialerSide, listenerSide = 'd', 'l'

func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Conn) openAsDialer(secret []byte, own Card) error {
	o := &opening{Conn: c, secret: secret}
	return inTurn(o.sendNonce, o.readNonce, o.bindToTLS,
		func() error { return o.sendProof(dialerSide, own) }, func() error { return o.readProof(listenerSide) })
}

func (c *Conn) openAsListener(secret []byte, own func() Card, admit func() error) error {
	o := &opening{Conn: c, secret: secret}
	return inTurn(o.readNonce, o.sendNonce, o.bindToTLS,
		func() error { return o.readProof(dialerSide) }, admit, func() error { return o.sendProof(listenerSide, own()) })
}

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
