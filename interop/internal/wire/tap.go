package wire

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
)

// A Port is one of the three places at which clients connect.
type Port int

// The ports, by their standard numbers.
const (
	NameServerPort Port = apache.NameServerPort
	BrokerPort     Port = apache.BrokerPort
	VIPPort        Port = apache.BrokerPort - 2
)

// An Exchange is a request, from either end, and what has come of it so far.
type Exchange struct {
	Port Port
	// Conn numbers the connection.
	Conn     int
	Request  *Frame
	Response *Frame // the server's own, before any hook; nil until it comes
	Sent     time.Time
	Answered time.Time
}

// Is reports whether the request has one of the codes.
func (e Exchange) Is(codes ...int16) bool { return slices.Contains(codes, e.Request.Code) }

// Hooks let a scenario cause what otherwise takes bad luck. Each returns nil
// to leave the traffic alone. They run one at a time, and must not call the Tap.
type Hooks struct {
	// Answer responds to a client's request, which the server then never sees.
	Answer func(request *Frame) *Frame
	// Rewrite gives the server another request than the client's.
	Rewrite func(request *Frame) *Frame
	// Replace gives the client another response than the server's.
	Replace func(request, response *Frame) *Frame
}

// A Tap stands between clients and one name server and broker, and records
// their traffic. It puts its own address into routes, so a client that is
// given its name server address sends everything through it.
type Tap struct {
	offset int
	broker string
	close  context.CancelFunc
	wg     sync.WaitGroup

	mu struct {
		sync.Mutex
		hooks     Hooks
		exchanges []Exchange
		conns     int
		malformed error
	}
}

// NewTap starts a tap on loopback.
func NewTap(nameServer, broker string) (t *Tap, err error) {
	// A port that was just found free can be held for a moment by a child process that is starting.
	for range 5 {
		if t, err = openTap(nameServer, broker); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return t, err
}

func openTap(nameServer, broker string) (*Tap, error) {
	vip, err := net.ResolveTCPAddr("tcp", broker)
	if err != nil {
		return nil, err
	}
	vip.Port -= 2
	offset, err := apache.FreePortOffset()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	t := &Tap{offset: offset, broker: broker, close: cancel}
	for port, server := range map[Port]string{NameServerPort: nameServer, BrokerPort: broker, VIPPort: vip.String()} {
		listener, err := net.Listen("tcp", t.addr(port))
		if err != nil {
			return nil, errors.Join(err, t.Close())
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		t.wg.Go(func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				t.wg.Go(func() { t.relay(ctx, port, client, server) })
			}
		})
	}
	return t, nil
}

func (t *Tap) addr(port Port) string { return "127.0.0.1:" + strconv.Itoa(int(port)+t.offset) }

// NameServer returns the address to give to clients.
func (t *Tap) NameServer() string { return t.addr(NameServerPort) }

// SetHooks replaces the hooks.
func (t *Tap) SetHooks(hooks Hooks) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.hooks = hooks
}

// Exchanges returns the traffic so far that matches, oldest first.
func (t *Tap) Exchanges(match func(Exchange) bool) []Exchange {
	t.mu.Lock()
	all := slices.Clone(t.mu.exchanges)
	t.mu.Unlock()
	return slices.DeleteFunc(all, func(e Exchange) bool { return !match(e) })
}

// Close ends every connection, and reports any frame that did not decode.
func (t *Tap) Close() error {
	t.close()
	t.wg.Wait()
	return t.mu.malformed
}

// A link is one client connection and its twin to the server.
type link struct {
	tap            *Tap
	port           Port
	number         int
	client, server net.Conn
	pending        map[int32]int // index into exchanges by opaque; guarded by tap.mu
}

func (t *Tap) relay(ctx context.Context, port Port, client net.Conn, serverAddr string) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	server, err := net.Dial("tcp", serverAddr)
	if err != nil {
		return // the client sees a closed connection, as near a refusal as a tap can come
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })

	t.mu.Lock()
	t.mu.conns++
	l := &link{tap: t, port: port, number: t.mu.conns, client: client, server: server, pending: map[int32]int{}}
	t.mu.Unlock()
	t.wg.Go(func() {
		defer hangUp()
		l.pump(server, l.fromServer)
	})
	l.pump(client, l.fromClient)
}

// pump passes frames on until either connection fails.
func (l *link) pump(from net.Conn, route func(*Frame) (*Frame, net.Conn)) {
	for {
		f, err := readFrame(from)
		var to net.Conn
		l.tap.mu.Lock()
		if err == nil {
			f, to = route(f)
		} else if errors.Is(err, ErrMalformed) {
			l.tap.mu.malformed = errors.Join(l.tap.mu.malformed, err)
		}
		l.tap.mu.Unlock()
		if err != nil || f.writeTo(to) != nil {
			return
		}
	}
}

func (l *link) record(request *Frame) int {
	state := &l.tap.mu
	state.exchanges = append(state.exchanges, Exchange{Port: l.port, Conn: l.number, Request: request, Sent: time.Now()})
	return len(state.exchanges) - 1
}

func (l *link) fromClient(f *Frame) (*Frame, net.Conn) {
	if f.isResponse() {
		return f, l.server
	}
	if answer := l.tap.mu.hooks.Answer; answer != nil {
		if response := answer(f); response != nil {
			return response, l.client
		}
	}
	if rewrite := l.tap.mu.hooks.Rewrite; rewrite != nil {
		f = cmp.Or(rewrite(f), f)
	}
	l.pending[f.Opaque] = l.record(f)
	return f, l.server
}

func (l *link) fromServer(f *Frame) (*Frame, net.Conn) {
	if !f.isResponse() {
		l.record(f)
		return f, l.client
	}
	i, known := l.pending[f.Opaque]
	if !known {
		return f, l.client
	}
	delete(l.pending, f.Opaque)
	e := &l.tap.mu.exchanges[i]
	e.Response, e.Answered = f, time.Now()
	if replace := l.tap.mu.hooks.Replace; replace != nil {
		if response := replace(e.Request, f); response != nil {
			return response, l.client
		}
	}
	if l.port == NameServerPort {
		redirected := *f
		redirected.Body = bytes.ReplaceAll(f.Body, []byte(l.tap.broker), []byte(l.tap.addr(BrokerPort)))
		return &redirected, l.client
	}
	return f, l.client
}
