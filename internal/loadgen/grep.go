package loadgen

import (
	"context"
	"fmt"

	"github.com/contrailmq/contrail/internal/protocol"
)

// Grep has Contrail search the topic's bodies for a text that none holds, over and over until the
// limit is reached. It counts pages.
func (t *Topic) Grep(ctx context.Context, limit Limit) (Result, error) {
	return t.broker.timeCalls(ctx, limit, func(c *caller) error {
		request := protocol.FindRequest{Topic: t.name, Grep: "a text that chance does not write"}
		for c.worker.budget.claimOne() {
			if err := c.call(protocol.Find, request); err != nil {
				return fmt.Errorf("search the bodies of %s: %w", t.name, err)
			}
			request.Cursor = string(c.resp.Fields.Get(protocol.FindCursorField))
			c.worker.done++
		}
		return nil
	})
}
