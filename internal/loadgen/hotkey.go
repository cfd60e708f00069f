package loadgen

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// HotKey is a topic whose messages all have the same business key.
type HotKey struct {
	// Topic takes the sends. It cannot look its messages up.
	Topic *Topic
}

// OpenHotKey is [Open] for a [HotKey].
func OpenHotKey(ctx context.Context, broker Broker, name string) (*HotKey, error) {
	t, err := Open(ctx, broker, name)
	if err != nil {
		return nil, err
	}
	t.labels = oneKey
	return &HotKey{t}, nil
}

// Find asks Contrail for the key, with no topic, follows the cursor to the end, and times the
// pages. It fails unless every message comes once, newest first, and all within the time.
func (h *HotKey) Find(ctx context.Context, within time.Duration) (Result, error) {
	t := h.Topic
	if t.Stored() == 0 {
		return Result{}, errNothingStored
	}
	key := t.series.key(0)
	return t.broker.timeCalls(ctx, Limit{Count: MaxCount, Time: within}, func(c *caller) error {
		w, request, previous := c.worker, protocol.FindRequest{Term: string(key[:])}, message.Position(math.MaxInt64)
		for w.budget.claimOne() {
			if err := c.call(protocol.Find, request); err != nil {
				return fmt.Errorf("find key %s: %w", key, err)
			}
			for record, err := range message.Records(c.resp.Body) {
				if err != nil {
					return err
				}
				if got := record.Properties().Get(message.PropertyKeys); !bytes.Equal(got, key[:]) || record.Position() >= previous {
					return fmt.Errorf("hit %d for key %s has key %s and position %d, after position %d", w.done, key, got, record.Position(), previous)
				}
				previous = record.Position()
				w.done++
			}
			if request.Cursor = string(c.resp.Fields.Get(protocol.FindCursorField)); request.Cursor == "" {
				break
			}
		}
		if w.done != t.Stored() {
			return fmt.Errorf("found %d of the %d messages with key %s", w.done, t.Stored(), key)
		}
		return nil
	})
}
