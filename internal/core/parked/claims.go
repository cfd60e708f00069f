package parked

import (
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/message"
)

// claims is the messages on which a step is being taken.
type claims struct {
	// releases counts the times that claims were given up. A status that was read without a claim
	// still holds if this has not moved by the time that the claim is made.
	releases atomic.Uint64

	mu    sync.Mutex
	held  map[message.Position]struct{}
	freed sync.Cond
}

func (c *claims) init() { c.held, c.freed.L = make(map[message.Position]struct{}), &c.mu }

// take reports false if the message is claimed and wait is not set.
func (c *claims) take(position message.Position, wait bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if _, held := c.held[position]; !held {
			c.held[position] = struct{}{}
			return true
		}
		if !wait {
			return false
		}
		c.freed.Wait()
	}
}

func (c *claims) release(positions []message.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, position := range positions {
		delete(c.held, position)
	}
	c.releases.Add(1)
	c.freed.Broadcast()
}
