package peering

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/secure"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// node is a mesh with a host that echoes requests.
type node struct {
	*Mesh
	card     Card
	received chan *pb.Message
	lost     chan uint64
}

func (n *node) Card() Card           { return n.card }
func (n *node) Admit(net.Addr) error { return nil }
func (n *node) Unreachable(uint64)   {}
func (n *node) Lost(peer uint64)     { n.lost <- peer }

func (n *node) Answer(_ context.Context, c *Conn, request []byte) error {
	if string(request) == `"no"` {
		return errors.New("not that")
	}
	return c.SendPiece(request)
}

func (n *node) Receive(messages ...*pb.Message) {
	for _, m := range messages {
		n.received <- m
	}
}

// listen takes TLS, with a certificate of its own making, and plain text.
func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	secured, err := secure.NewServer(secure.Config{}, quiet)
	must(t, err)
	return secured.Listener(l)
}

var anyCertificate = &tls.Config{InsecureSkipVerify: true}

func newNode(t *testing.T, id, group uint64, secret string, secured *tls.Config) *node {
	l := listen(t)
	n := &node{
		Mesh: New(Config{Secret: []byte(secret), Dial: NewDialer(secured), Log: quiet}), received: make(chan *pb.Message, 100), lost: make(chan uint64, 100),
		card: Card{State: Member, Node: id, Group: group, Addr: l.Addr().String()},
	}
	n.Start(l, n, n)
	t.Cleanup(n.Close)
	return n
}

func (n *node) sight(other *node) Sighting {
	for {
		if s, ok := n.Sightings()[other.card.Addr]; ok {
			return s
		}
		<-n.Changed()
	}
}

func (n *node) tell(other *node, size int) {
	n.Send(&pb.Message{From: &n.card.Node, To: &other.card.Node, Context: make([]byte, size)})
}

func TestMessagesFlowBothWaysThoughOnlyOneSideKnowsTheOther(t *testing.T) {
	for name, secured := range map[string]*tls.Config{"plain": nil, "TLS": anyCertificate} {
		t.Run(name, func(t *testing.T) {
			a, b := newNode(t, 1, 7, "s", secured), newNode(t, 2, 7, "s", secured)
			a.Keep([]string{b.card.Addr})
			must(t, errors.Join(a.sight(b).Err, b.sight(a).Err))
			sizes := []int{1, 5 << 20, 2}
			for _, size := range sizes {
				a.tell(b, size)
			}
			for _, size := range sizes {
				if got := len((<-b.received).GetContext()); got != size {
					t.Errorf("got %d bytes, want %d", got, size)
				}
			}
			b.tell(a, 1)
			<-a.received
			a.Close()
			if peer := <-b.lost; peer != 1 {
				t.Errorf("lost %d", peer)
			}
		})
	}
}

func TestAnotherGroupIsSeenAndNotHeard(t *testing.T) {
	a, b := newNode(t, 1, 7, "s", nil), newNode(t, 2, 8, "s", nil)
	c, err := a.Dial(t.Context(), b.card.Addr)
	must(t, err)
	must(t, errors.Join(c.send(kindStream, nil, time.Minute), c.send(kindRaft, []byte{0x18, 1}, time.Minute))) // From 1.
	for err == nil {
		_, err = c.expect(kindCard, time.Minute)
	}
	if c.Peer.Group != 8 || len(b.received) > 0 {
		t.Errorf("saw %+v, which took %d messages", c.Peer, len(b.received))
	}
}

func TestRequests(t *testing.T) {
	a, b := newNode(t, 1, 7, "s", nil), newNode(t, 2, 7, "s", nil)
	for request, want := range map[string]string{"yes": `"yes"`, "no": "it refused: not that"} {
		c, err := a.Ask(t.Context(), b.card.Addr, request)
		must(t, err)
		piece, err := c.NextPiece()
		if err != nil {
			piece = []byte(err.Error())
		}
		if string(piece) != want {
			t.Errorf("got %s, want %s", piece, want)
		}
	}
}

func expectSecretRefused(t *testing.T, from *node, addr string) {
	t.Helper()
	if _, err := from.Dial(t.Context(), addr); err == nil || !strings.Contains(err.Error(), "CONTRAIL_CLUSTER_SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestBothSidesNeedTheSecret(t *testing.T) {
	b := newNode(t, 2, 7, "right", nil)
	expectSecretRefused(t, newNode(t, 1, 7, "wrong", nil), b.card.Addr)
	expectSecretRefused(t, newNode(t, 1, 7, "", nil), b.card.Addr)

	// A listener that lets anybody in, and gives the dialer's own proof back.
	l := listen(t)
	defer l.Close()
	go func() {
		if socket, err := l.Accept(); err == nil {
			defer socket.Close()
			o := &opening{Conn: newConn(socket)}
			_ = inTurn(o.readNonce, o.sendNonce)
			proof, _ := o.expect(kindProof, time.Minute)
			_ = o.send(kindProof, proof, time.Minute)
		}
	}()
	expectSecretRefused(t, b, l.Addr().String())
}

func TestAProofDoesNotPassThroughAProxyThatEndsTLS(t *testing.T) {
	a, b, l := newNode(t, 1, 7, "s", anyCertificate), newNode(t, 2, 7, "s", anyCertificate), listen(t)
	defer l.Close()
	go func() {
		near, err := l.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		if far, err := tls.Dial("tcp", b.card.Addr, anyCertificate); err == nil {
			defer far.Close()
			go func() { _, _ = io.Copy(far, near) }()
			_, _ = io.Copy(near, far)
		}
	}()
	expectSecretRefused(t, a, l.Addr().String())
}

// script is a connection that says what it was given.
type script struct {
	net.Conn
	says io.Reader
	told bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)       { return s.says.Read(p) }
func (s *script) Write(p []byte) (int, error)      { return s.told.Write(p) }
func (s *script) SetReadDeadline(time.Time) error  { return nil }
func (s *script) SetWriteDeadline(time.Time) error { return nil }

func FuzzOpening(f *testing.F) {
	recorded := new(script)
	o := &opening{Conn: newConn(recorded), secret: []byte("s")}
	_ = inTurn(o.sendNonce, func() error { return o.sendProof(dialerSide, Card{Node: 1}) })
	f.Add(recorded.told.Bytes())
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, said []byte) {
		stranger := &script{says: bytes.NewReader(said)}
		c := newConn(stranger)
		err := c.openAsListener([]byte("s"), func() Card { return Card{Addr: "private"} }, func() error { return nil })
		if err == nil || bytes.Contains(stranger.told.Bytes(), []byte("private")) || cap(c.payload) > 2*openingLimit {
			t.Errorf("a stranger got %q, with %v and a buffer of %d bytes", stranger.told.Bytes(), err, cap(c.payload))
		}
	})
}

// FuzzProofs frames any payloads rightly, since the checksums keep FuzzOpening from what they cover.
func FuzzProofs(f *testing.F) {
	f.Add(byte(kindNonce), append([]byte(greeting), make([]byte, nonceSize)...), byte(kindProof), append(make([]byte, 32), `{"node":1}`...))
	f.Fuzz(func(t *testing.T, firstKind byte, first []byte, secondKind byte, second []byte) {
		recorded := new(script)
		c := newConn(recorded)
		_, _ = c.send(firstKind, first, 0), c.send(secondKind, second, 0) // A script takes all.
		stranger := &script{says: bytes.NewReader(recorded.told.Bytes())}
		err := newConn(stranger).openAsListener([]byte("s"), func() Card { return Card{Addr: "private"} }, func() error { return nil })
		if err == nil || bytes.Contains(stranger.told.Bytes(), []byte("private")) {
			t.Errorf("a stranger got %q, with %v", stranger.told.Bytes(), err)
		}
		if newConn(&script{says: &recorded.told}).openAsDialer([]byte("s"), Card{}) == nil {
			t.Error("a stranger passed for a listener")
		}
	})
}
