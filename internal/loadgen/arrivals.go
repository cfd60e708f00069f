package loadgen

import (
	"context"
	"fmt"
	"time"
)

// awaitArrivals watches the queues until they have gained want messages since before, or stand
// still for t.stall. It returns how many they gained, and when the last was seen.
//
// Asking takes the broker's time, so the pauses grow to a hundredth of the time since began,
// which is then about the error of a rate.
func (t *Topic) awaitArrivals(ctx context.Context, before offsets, want int64, began time.Time) (arrived int64, last time.Time, err error) {
	client, err := t.broker.Dialer.Dial(ctx, t.broker.Addr)
	if err != nil {
		return 0, last, err
	}
	defer client.Close()
	for last = time.Now(); ; time.Sleep(max(time.Millisecond, time.Since(began)/100)) {
		asking, cancel := context.WithTimeout(ctx, patience)
		ends, err := t.ends(asking, client)
		cancel()
		if err != nil {
			return 0, last, fmt.Errorf("watch the queues of %s: %w", t.name, err)
		}
		if gained := ends.since(before); gained > arrived {
			arrived, last = gained, time.Now()
		}
		if arrived > want {
			return 0, last, fmt.Errorf("the queues of %s gained %d messages, though %d were sent", t.name, arrived, want)
		}
		if arrived == want || time.Since(last) > t.stall {
			return arrived, last, nil
		}
	}
}
