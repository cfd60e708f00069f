package link

import (
	"context"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/remoting"
)

// pool keeps at most one connection to each address. The zero value is ready.
type pool struct {
	dialer remoting.Dialer
	mu     struct {
		sync.Mutex
		conns     map[string]*remoting.Client
		dials     map[string]*dial
		comebacks map[string]*comeback
		closed    bool
	}
	dialling sync.WaitGroup
}

// dial is shared by all who need its address, so that a thousand queues make one attempt.
type dial struct {
	cancel context.CancelFunc
	done   chan struct{} // closed once conn or err is set
	conn   *remoting.Client
	err    error
}

// get also returns how long it waited for the connection, which is at most timeout.
func (p *pool) get(ctx context.Context, addr string, timeout time.Duration) (*remoting.Client, time.Duration, error) {
	p.mu.Lock()
	if p.mu.closed {
		p.mu.Unlock()
		return nil, 0, &dialError{ErrClosed}
	}
	if conn := p.mu.conns[addr]; conn != nil && isOpen(conn) {
		p.mu.Unlock()
		return conn, 0, nil
	}
	d, began := p.mu.dials[addr], time.Now()
	if d == nil {
		d = p.startDialLocked(addr)
	}
	p.mu.Unlock()
	select {
	case <-d.done:
		return d.conn, time.Since(began), d.err
	case <-time.After(timeout):
		return nil, 0, &dialError{timeoutError(timeout)}
	case <-ctx.Done():
		return nil, 0, &dialError{ctx.Err()}
	}
}

// open returns nil unless there is a connection to addr.
func (p *pool) open(addr string) *remoting.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.mu.conns[addr]; conn != nil && isOpen(conn) {
		return conn
	}
	return nil
}

func (p *pool) startDialLocked(addr string) *dial {
	if p.mu.dials == nil {
		p.mu.dials, p.mu.conns = make(map[string]*dial), make(map[string]*remoting.Client)
	}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	d := &dial{cancel: cancel, done: make(chan struct{})}
	p.mu.dials[addr] = d
	p.dialling.Go(func() {
		defer close(d.done)
		defer cancel()
		conn, err := p.dialer.Dial(ctx, addr)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.mu.dials, addr)
		if err != nil {
			d.err = &dialError{rootCause(err)}
			return
		}
		d.conn, p.mu.conns[addr] = conn, conn
	})
	return d
}

func isOpen(conn *remoting.Client) bool {
	select {
	case <-conn.Done():
		return false
	default:
		return true
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.mu.closed = true
	for _, d := range p.mu.dials {
		d.cancel()
	}
	p.mu.Unlock()
	p.dialling.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, conn := range p.mu.conns { // Nothing writes the map any more.
		conn.Flush(ctx)
		conn.Close()
	}
}
