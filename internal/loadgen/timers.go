package loadgen

import (
	"context"
	"math/rand/v2"
	"time"
)

// Schedule says when a run's message i is due. Connections call it side by side.
type Schedule func(i int64) time.Time

// Scattered returns random times, in no order, within a positive span that begins at from.
func Scattered(from time.Time, span time.Duration) Schedule {
	return func(int64) time.Time { return from.Add(rand.N(span)) }
}

// SendTimers is [Topic.Send] with a due time on each message. Until the last is due, the topic
// cannot settle, and so serves only further sends.
func (t *Topic) SendTimers(ctx context.Context, shape Shape, limit Limit, schedule Schedule) (Result, error) {
	return t.send(ctx, kind{schedule: schedule}, shape, limit)
}
