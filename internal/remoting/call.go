package remoting

import (
	"context"
	"errors"
	"sync"
)

var errPeerGone = errors.New("its connection has ended, or it has stopped reading")

// calls is the requests that the server has sent on a connection and wants answered.
type calls struct {
	mu      sync.Mutex
	waiting map[int32]chan *Command
	ended   bool
}

// Call sends the peer a request, and returns the code of its response.
func (c *Conn) Call(ctx context.Context, req *Command) (Code, error) {
	resp, err := c.Ask(ctx, req)
	if err != nil {
		return 0, err
	}
	return resp.Code, nil
}

// Ask sends the peer a request, and returns its response.
func (c *Conn) Ask(ctx context.Context, req *Command) (*Command, error) {
	numbered, answer := *req, make(chan *Command, 1)
	numbered.Opaque = c.opaque.Add(1)
	defer c.calls.claim(numbered.Opaque)
	if !c.calls.add(numbered.Opaque, answer) || !c.ask(&numbered) {
		return nil, errPeerGone
	}
	select {
	case resp, ok := <-answer:
		if !ok {
			return nil, errPeerGone
		}
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Notify sends the peer a one-way request. It reports false if the peer has gone or stopped reading.
func (c *Conn) Notify(req *Command) bool {
	notice := *req
	notice.Opaque = c.opaque.Add(1)
	notice.Flags |= FlagOneWay
	return c.ask(&notice)
}

func (c *Conn) ask(req *Command) bool {
	c.mu.Lock()
	listening := !c.mu.closed && c.mu.backlog <= MaxFrameSize
	c.mu.Unlock()
	if listening {
		c.Write(req.AppendTo(nil))
	}
	return listening
}

func (c *calls) add(opaque int32, answer chan *Command) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting == nil {
		c.waiting = make(map[int32]chan *Command)
	}
	c.waiting[opaque] = answer
	return !c.ended
}

// claim returns nil if nobody waits for that response.
func (c *calls) claim(opaque int32) chan<- *Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.waiting[opaque]
	delete(c.waiting, opaque)
	return answer
}

// end says that no response will be read any more.
func (c *calls) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, answer := range c.waiting {
		close(answer)
	}
	c.waiting, c.ended = nil, true
}
