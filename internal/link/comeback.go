package link

import (
	"context"
	"time"
)

// redialPeriod is the pause between the dials of a broker that is waited for.
const redialPeriod = 50 * time.Millisecond

// comeback is shared by all who wait for one address, so that a thousand sends make one series of dials.
type comeback struct {
	connected chan struct{}
	until     time.Time // guarded by [pool.mu]
}

// Comeback dials b again and again for at least d, and returns a channel that is closed if it gets a
// connection. A lone broker that restarts changes no route, so nothing else would show its return.
func (c *Client) Comeback(b Broker, d time.Duration) <-chan struct{} {
	p := &c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mu.closed {
		return nil
	}
	back := p.mu.comebacks[b.Addr]
	if back == nil {
		if p.mu.comebacks == nil {
			p.mu.comebacks = make(map[string]*comeback)
		}
		back = &comeback{connected: make(chan struct{})}
		p.mu.comebacks[b.Addr] = back
		p.dialling.Go(func() {
			for p.redial(b.Addr, back) {
			}
		})
	}
	if until := time.Now().Add(d); until.After(back.until) {
		back.until = until
	}
	return back.connected
}

// redial reports whether to try once more.
func (p *pool) redial(addr string, back *comeback) bool {
	time.Sleep(redialPeriod)
	_, _, err := p.get(context.Background(), addr, connectTimeout)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		close(back.connected)
	} else if !p.mu.closed && time.Now().Before(back.until) {
		return true
	}
	delete(p.mu.comebacks, addr)
	return false
}
