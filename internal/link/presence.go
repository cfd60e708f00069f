package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const heartbeatPeriod = 30 * time.Second

// Presence keeps a producer or consumer known to brokers. A broker ties it to a connection, so
// each new connection needs a heartbeat. It is safe for concurrent use.
type Presence struct {
	client    *Client
	heartbeat []byte

	mu struct {
		sync.Mutex
		greeted map[Broker]greeting
	}
}

type greeting struct {
	conn *remoting.Client
	at   time.Time
}

// Presence returns one that sends the given body as its heartbeat.
func (c *Client) Presence(heartbeat []byte) *Presence {
	p := &Presence{client: c, heartbeat: heartbeat}
	p.mu.greeted = make(map[Broker]greeting)
	return p
}

// Announce sends b a heartbeat if one is due, and reports whether it is the connection's first.
func (p *Presence) Announce(ctx context.Context, b Broker) (first bool, err error) {
	p.mu.Lock()
	last := p.mu.greeted[b]
	p.mu.Unlock()
	conn, _, err := p.client.pool.get(ctx, b.Addr, connectTimeout)
	if err != nil || conn == last.conn && time.Since(last.at) < heartbeatPeriod {
		return false, err
	}
	if _, err := p.client.Call(ctx, b, remoting.NewRequest(protocol.Heartbeat, nil, p.heartbeat)); err != nil {
		return false, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mu.greeted[b] = greeting{conn, time.Now()}
	return conn != last.conn, nil
}

// Everywhere announces to every broker that the name servers know, until ctx ends. It asks for
// them again each period, and sooner while something fails. report takes the outcome of each round.
func (p *Presence) Everywhere(ctx context.Context, period time.Duration, report func(error)) {
	var brokers []Broker
	var listed time.Time
	for ok := true; ok; ok = Pause(ctx, min(period, time.Second)) {
		var listErr error
		if time.Since(listed) >= period {
			var fresh []Broker
			if fresh, listErr = p.client.Brokers(ctx); len(fresh) > 0 {
				brokers, listed = fresh, time.Now()
			}
		}
		errs := make([]error, len(brokers))
		var greeting sync.WaitGroup
		for i, b := range brokers {
			greeting.Go(func() {
				if _, err := p.Announce(ctx, b); err != nil {
					errs[i] = fmt.Errorf("broker %v: %w", b, err)
				}
			})
		}
		greeting.Wait()
		err := errors.Join(listErr, errors.Join(errs...))
		if err != nil {
			listed = time.Time{}
		}
		if ctx.Err() == nil {
			report(err)
		}
	}
}

// Forget makes a heartbeat to b due.
func (p *Presence) Forget(b Broker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last, ok := p.mu.greeted[b]; ok {
		p.mu.greeted[b] = greeting{conn: last.conn}
	}
}

// Leave tells the brokers that are still connected. The fields name the client and its group.
func (p *Presence) Leave(ctx context.Context, fields remoting.Fields) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	var leaving sync.WaitGroup
	errs := make([]error, 0, len(p.mu.greeted))
	for b := range p.mu.greeted {
		if p.client.pool.open(b.Addr) == nil {
			continue
		}
		errs = append(errs, nil)
		failure := &errs[len(errs)-1]
		leaving.Go(func() {
			if _, err := p.client.Call(ctx, b, remoting.NewRequest(protocol.UnregisterClient, fields, nil)); err != nil {
				*failure = fmt.Errorf("leave %v: %w", b, err)
			}
		})
	}
	leaving.Wait()
	clear(p.mu.greeted)
	return errors.Join(errs...)
}
