package stats

import (
	"sync"
	"time"
)

// Costly holds a result that takes a scan to make. It is made again only after fifty times as
// long as that took, so a small one is always fresh, and a large one costs 2% of a core. The zero
// value is ready, and safe for concurrent use.
type Costly[T any] struct {
	mu    sync.Mutex
	value T
	until time.Time
	made  bool
}

// Get returns the result. Without refresh it scans only if there is none yet.
func (c *Costly[T]) Get(refresh bool, scan func() (T, error)) (T, error) {
	const quick = 20 * time.Millisecond
	c.mu.Lock()
	defer c.mu.Unlock()
	began := time.Now()
	if c.made && (!refresh || began.Before(c.until)) {
		return c.value, nil
	}
	value, err := scan()
	if err == nil {
		c.value, c.made = value, true
		if took := time.Since(began); took > quick {
			c.until = began.Add(50 * took)
		}
	}
	return value, err
}
