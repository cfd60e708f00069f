package api

import (
	"net/http"
	"time"

	"github.com/contrailmq/contrail/internal/budget"
)

const (
	// freeBody is the largest request that needs no room. A larger one is there bodyCopies times: as
	// it came, in the decoder, decoded, and on its way to the broker.
	freeBody, bodyCopies = 16 << 10, 4
	// showingBytes is what an answer with messages is taken to need.
	showingBytes = 16 << 20
	// shownBodies is how many bytes of bodies an answer with trails has.
	shownBodies = 8 << 20
)

// What a call waits for its client to do.
const (
	toNothing int32 = iota
	toSend
	toRead
)

// reserve waits for room. It is given back when the request has been answered.
func (c *call) reserve(size int) error {
	if err := c.room.Await(c.ctx, size); err != nil {
		return statusf(http.StatusServiceUnavailable, "the request was not served: %w", err)
	}
	return nil
}

// reclaim ends a wait for a client that has stalled. A long search is left alone.
func (c *call) reclaim() {
	c.awaiting.Lock()
	defer c.awaiting.Unlock()
	switch control := http.NewResponseController(c.w); c.awaiting.what {
	case toSend:
		c.awaiting.reclaimed = true
		_ = control.SetReadDeadline(time.Now()) // It fails only if the client has gone.
	case toRead:
		_ = control.SetWriteDeadline(time.Now())
	}
}

func (c *call) reclaimed() bool {
	c.awaiting.Lock()
	defer c.awaiting.Unlock()
	return c.awaiting.reclaimed
}

func (c *call) await(what int32) {
	c.awaiting.Lock()
	defer c.awaiting.Unlock()
	c.awaiting.what = what
}

// Read reads the request's body.
func (c *call) Read(p []byte) (int, error) {
	c.await(toSend)
	defer c.await(toNothing)
	n, err := c.req.Body.Read(p)
	if c.room.Moved(n); err != nil && c.reclaimed() {
		err = budget.ErrStalled
	}
	return n, err
}

// Write writes the answer in steps, each of which is progress.
func (c *call) Write(p []byte) (written int, err error) {
	defer c.await(toNothing)
	for written < len(p) && err == nil {
		c.room.Moved(budget.Small)
		c.await(toRead)
		var n int
		n, err = c.w.Write(p[written:min(len(p), written+budget.Small)])
		written += n
	}
	return written, err
}

// roomFor returns what a request needs, or why it is too large. One of unknown length may have the most.
func (r *route) roomFor(req *http.Request) (size int, _ error) {
	switch length := req.ContentLength; {
	case length > r.maxBody:
		return 0, tooLarge(r.maxBody)
	case length < 0:
		size = int(r.maxBody) * bodyCopies
	case length > freeBody:
		size = int(length) * bodyCopies
	}
	if r.shows {
		size += showingBytes
	}
	return size, nil
}

func tooLarge(limit int64) error {
	return statusf(http.StatusRequestEntityTooLarge, "the body is over %d MiB, which is the limit here", limit>>20)
}
