package gateway

import (
	"context"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// writeLimit ends a tunnel whose leader reads nothing, and still leads.
	writeLimit = time.Minute
	// A client has askLimit to answer the leader, and at most maxAsks such questions at a time.
	askLimit = 30 * time.Second
	maxAsks  = 4096
	// keptBuffer is the most that a tunnel holds on to between writes.
	keptBuffer = 256 << 10
)

// tunnel is the near end of one client's connection to a leader. Requests get numbers of its own,
// and all ask for an answer, so that it knows of each whether it arrived.
type tunnel struct {
	gateway *Gateway
	socket  net.Conn
	client  *remoting.Conn
	out     []byte // the line's
	asks    chan struct{}
	done    chan struct{}

	mu struct {
		sync.Mutex
		last    int32
		pending map[int32]*request
		urgent  int // those that are no pulls
		// taken is the last number that the leader may have taken up.
		taken   int32
		closing bool
	}
}

func (g *Gateway) newTunnel(way *Way, socket net.Conn, client *remoting.Conn) *tunnel {
	t := &tunnel{gateway: g, socket: socket, client: client, asks: make(chan struct{}, maxAsks), done: make(chan struct{})}
	t.mu.pending, t.mu.taken = make(map[int32]*request), math.MaxInt32
	g.counts.tunnels.Add(1)
	unwatch := context.AfterFunc(way, func() { t.closeWithin(Grace) })
	go func() {
		life, end := context.WithCancel(context.Background())
		t.read(life)
		end()
		unwatch()
		_ = socket.Close()
		t.mu.Lock()
		t.mu.closing = true
		t.mu.Unlock()
		g.counts.tunnels.Add(-1)
		close(t.done)
		client.Wake()
	}()
	return t
}

func (t *tunnel) closeWithin(limit time.Duration) {
	select {
	case <-t.done:
	case <-time.After(limit):
		_ = t.socket.Close()
	}
}

// send reports false if the tunnel takes no more, and then has sent nothing.
func (t *tunnel) send(queue []*request) bool {
	t.mu.Lock()
	number, closing := t.mu.last, t.mu.closing
	for i := 0; i < len(queue) && !closing; i++ {
		t.mu.last++
		if t.mu.pending[t.mu.last] = queue[i]; !queue[i].isPull() {
			t.mu.urgent++
		}
	}
	worn := t.mu.last > math.MaxInt32/2
	t.mu.Unlock()
	if closing {
		return false
	}
	for _, r := range queue {
		number++
		numbered := *r.Command
		numbered.Opaque, numbered.Flags = number, r.Flags&^remoting.FlagOneWay
		t.out = numbered.AppendTo(t.out)
	}
	if t.write(t.out); cap(t.out) > keptBuffer {
		t.out = nil
	}
	if t.out = t.out[:0]; worn {
		t.end(false) // The next one counts from 1 again.
	}
	return true
}

// write leaves a failure to the reader, which may still find answers.
func (t *tunnel) write(frames []byte) {
	_ = t.socket.SetWriteDeadline(time.Now().Add(writeLimit))
	if _, err := t.socket.Write(frames); err != nil {
		go t.closeWithin(Grace)
	}
}

// end has the leader answer all that it has got, and close.
func (t *tunnel) end(clientGone bool) {
	t.mu.Lock()
	t.mu.closing = true
	t.mu.Unlock()
	go t.closeWithin(HoldLimit)
	done := remoting.NewRequest(protocol.TunnelDone, remoting.Fields{}.With(protocol.GoneField, strconv.FormatBool(clientGone)), nil)
	done.Flags = remoting.FlagOneWay
	t.write(done.AppendTo(nil))
}

func (t *tunnel) closing() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.closing
}

func (t *tunnel) busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mu.urgent > 0
}

// wait returns, once the tunnel has ended, the requests that the leader may have carried out and
// those that it has not, each in the order of their sending.
func (t *tunnel) wait() (doubtful, untouched []*request) {
	<-t.done
	for _, number := range slices.Sorted(maps.Keys(t.mu.pending)) {
		if number <= t.mu.taken {
			doubtful = append(doubtful, t.mu.pending[number])
		} else {
			untouched = append(untouched, t.mu.pending[number])
		}
	}
	return doubtful, untouched
}

// read passes on what the leader says, each read's worth in one write, as fast as the client takes it.
func (t *tunnel) read(life context.Context) {
	reader := remoting.NewReader(t.socket)
	var out []byte
	for reader.Fill() == nil {
		var frame remoting.Command
		ok, err := reader.Next(&frame)
		for ; ok; ok, err = reader.Next(&frame) {
			if !frame.IsResponse() {
				t.push(life, &frame)
			} else if r := t.claim(frame.Opaque); r != nil && !r.IsOneWay() {
				frame.Opaque = r.Opaque
				out = frame.AppendTo(out)
			}
		}
		if len(out) > 0 {
			t.client.Write(out)
			t.client.AwaitRoom()
		}
		if out = out[:0]; cap(out) > keptBuffer {
			out = nil
		}
		if err != nil {
			return
		}
	}
}

func (t *tunnel) claim(number int32) *request {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.mu.pending[number]
	if r == nil {
		return nil
	}
	if delete(t.mu.pending, number); !r.isPull() {
		t.mu.urgent--
	}
	t.gateway.Release(r.size)
	return r
}

// push takes a request of the leader's. One that cannot be passed on times out there.
func (t *tunnel) push(life context.Context, req *remoting.Command) {
	switch {
	case req.Code == protocol.TunnelRefused:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.mu.closing, t.mu.taken = true, int32((&remoting.FieldReader{Fields: req.Fields}).Int64Or(protocol.LastField, math.MaxInt32))
	case req.IsOneWay():
		t.client.Notify(req)
	default:
		select {
		case t.asks <- struct{}{}:
			go t.ask(life, req.Clone())
		default:
		}
	}
}

func (t *tunnel) ask(life context.Context, req *remoting.Command) {
	defer func() { <-t.asks }()
	ctx, cancel := context.WithTimeout(life, askLimit)
	defer cancel()
	if resp, err := t.client.Ask(ctx, req); err == nil {
		resp.Opaque = req.Opaque
		t.write(resp.AppendTo(nil))
	}
}
