// Package proxyproto learns a client's address from the header that a balancer puts before its
// bytes, in version 2 of the PROXY protocol. It reads no byte beyond the header and leaves the
// socket's own methods in reach, so a connection costs nothing afterwards.
package proxyproto

import (
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// signature opens a header. No request of any of our protocols begins with its first byte.
	signature = "\r\n\r\n\x00\r\nQUIT\n"
	// headerTimeout is how long a connection has for its first byte, and for the rest of a header.
	headerTimeout = 30 * time.Second
)

var (
	errMalformed = errors.New("the balancer's header is not of version 2 of the PROXY protocol")
	errRefused   = errors.New("the client has too many connections")
)

// Listener returns l, on which connections from the trusted networks may begin with a header.
// Their RemoteAddr waits for the first bytes. admit is asked about each address that a header gives.
func Listener(l net.Listener, trusted []netip.Prefix, admit func(net.Conn, netip.Addr) bool, log *slog.Logger) net.Listener {
	if len(trusted) == 0 {
		return l
	}
	return &listener{Listener: l, trusted: trusted, admit: admit, log: log}
}

type listener struct {
	net.Listener
	trusted []netip.Prefix
	admit   func(net.Conn, netip.Addr) bool
	log     *slog.Logger
	warned  atomic.Int64 // in Unix seconds
}

// warn logs at most one bad header a minute.
func (l *listener) warn(peer net.Addr) {
	if last, now := l.warned.Load(), time.Now().Unix(); now-last >= 60 && l.warned.CompareAndSwap(last, now) {
		l.log.Warn("closing a connection; others within a minute are not logged", "peer", peer, "reason", errMalformed)
	}
}

// socket is what servers use of a TCP connection.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	tcp, ok := accepted.(socket)
	if !ok {
		return accepted, err
	}
	from, _ := tcp.RemoteAddr().(*net.TCPAddr)
	if !slices.ContainsFunc(l.trusted, func(p netip.Prefix) bool { return p.Contains(from.AddrPort().Addr().Unmap().WithZone("")) }) {
		return accepted, nil
	}
	return &conn{socket: tcp, via: l, from: from}, nil
}

type conn struct {
	socket
	via *listener

	opening sync.Once
	from    net.Addr
	unread  []byte // the first byte of a connection without a header
	err     error
}

// open uses a timer, since the deadlines are the server's.
func (c *conn) open() {
	defer time.AfterFunc(headerTimeout, func() { _ = c.Close() }).Stop()
	var client netip.AddrPort
	if client, c.unread, c.err = readHeader(c.socket); client.IsValid() {
		if c.from = net.TCPAddrFromAddrPort(client); !c.via.admit(c.socket, client.Addr()) {
			c.err = errRefused
		}
	}
	if c.err != nil {
		_ = c.Close()
		if errors.Is(c.err, errMalformed) {
			c.via.warn(c.from)
		} else if errors.Is(c.err, os.ErrDeadlineExceeded) {
			c.err = net.ErrClosed // A part of the header may be gone, so it is final.
		}
	}
}

func (c *conn) RemoteAddr() net.Addr {
	c.opening.Do(c.open)
	return c.from
}

func (c *conn) Read(p []byte) (int, error) {
	if c.opening.Do(c.open); c.err != nil {
		return 0, c.err
	}
	if len(c.unread) == 0 {
		return c.socket.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// readHeader returns no address for a balancer's own connection, such as a health check. If there is
// no header, it returns the byte that showed it.
func readHeader(r io.Reader) (client netip.AddrPort, unread []byte, err error) {
	const local, proxied, tcp4, tcp6 = 0x20, 0x21, 0x11, 0x21
	head := make([]byte, len(signature)+4)
	if _, err := io.ReadFull(r, head[:1]); err != nil {
		return client, nil, err
	}
	if head[0] != signature[0] {
		return client, head[:1], nil
	}
	if _, err := io.ReadFull(r, head[1:]); err != nil {
		return client, nil, err
	}
	command, family := head[12], head[13]
	if string(head[:12]) != signature || command != local && command != proxied {
		return client, nil, errMalformed
	}
	// The source and destination addresses, then their ports, then extensions, which are not kept.
	length := int(binary.BigEndian.Uint16(head[14:]))
	rest := make([]byte, min(length, 2*net.IPv6len+4))
	if _, err := io.ReadFull(r, rest); err != nil {
		return client, nil, err
	}
	if _, err := io.CopyN(io.Discard, r, int64(length-len(rest))); err != nil {
		return client, nil, err
	}
	size := map[byte]int{tcp4: net.IPv4len, tcp6: net.IPv6len}[family]
	if command == local || size == 0 {
		return client, nil, nil
	}
	if len(rest) < 2*size+4 {
		return client, nil, errMalformed
	}
	ip, _ := netip.AddrFromSlice(rest[:size])
	return netip.AddrPortFrom(ip.Unmap(), binary.BigEndian.Uint16(rest[2*size:])), nil, nil
}
