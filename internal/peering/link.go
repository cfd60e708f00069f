package peering

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

const (
	// queueLength is far above what Raft lets be in flight, which also bounds the bytes.
	queueLength = 4096
	redialPause = 100 * time.Millisecond
	// refusedPause is for a peer that answers, and will say the same again.
	refusedPause = time.Second
)

// link keeps a stream to one address.
type link struct {
	mesh     *Mesh
	addr     string
	stop     context.CancelFunc
	queue    chan *pb.Message
	sighting atomic.Pointer[Sighting]
}

func (l *link) see(s Sighting) {
	l.sighting.Store(&s)
	select {
	case l.mesh.changed <- struct{}{}:
	default:
	}
}

func (l *link) run(ctx context.Context) {
	for {
		err := l.connect(ctx)
		if old := l.sighting.Load(); old == nil || old.Err == nil || old.Err.Error() != err.Error() {
			l.see(Sighting{Err: err})
		}
		pause := redialPause
		if _, refused := errors.AsType[refusedError](err); refused {
			pause = refusedPause
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// connect serves one connection, and returns what ended it.
func (l *link) connect(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	m := l.mesh
	c, err := m.Dial(ctx, l.addr)
	if err != nil {
		return err
	}
	if err := c.send(kindStream, nil, silenceLimit); err != nil {
		return err
	}
	if m.isFellow(&c.Peer) {
		defer l.route(c.Peer.Node)()
	}
	l.see(Sighting{Card: c.Peer})
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		fail(l.readCards(c))
	}()
	fail(l.writeMessages(ctx, c))
	<-heard
	return context.Cause(ctx)
}

// route has the messages for a node come to this link, until the function that it returns is called.
func (l *link) route(node uint64) func() {
	m := l.mesh
	for len(l.queue) > 0 {
		<-l.queue
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.routes[node] = append(m.mu.routes[node], l)
	return func() {
		m.mu.Lock()
		if m.mu.routes[node] = slices.DeleteFunc(m.mu.routes[node], func(other *link) bool { return other == l }); len(m.mu.routes[node]) == 0 {
			delete(m.mu.routes, node)
		}
		m.mu.Unlock()
		m.raft.Unreachable(node)
	}
}

func (l *link) readCards(c *Conn) error {
	for {
		text, err := c.expect(kindCard, silenceLimit)
		var card Card
		if err == nil {
			err = json.Unmarshal(text, &card)
		}
		if err != nil {
			return err
		}
		l.see(Sighting{Card: card})
	}
}

func (l *link) writeMessages(ctx context.Context, c *Conn) (err error) {
	// The deadline moves with each idle frame. A peer that stops answering is found out by readCards.
	idle := time.NewTicker(cardInterval)
	defer idle.Stop()
	var encoded []byte
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-idle.C:
			err = c.send(kindStream, nil, 2*silenceLimit)
		case message := <-l.queue:
			if cap(encoded) > keptBuffer {
				encoded = nil
			}
			if encoded, err = (proto.MarshalOptions{}).MarshalAppend(encoded[:0], message); err != nil {
				break
			}
			if c.write(kindRaft, encoded); len(l.queue) == 0 {
				err = c.out.Flush()
			}
		}
	}
	return err
}
