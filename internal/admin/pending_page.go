package admin

import (
	"context"
	"errors"
	"strings"

	"github.com/contrailmq/contrail/internal/protocol"
)

// PendingPage is [Service.ListPending] for a caller who comes back for more. It goes through the
// brokers by name, and next is empty after the last page.
func (s *Service) PendingPage(ctx context.Context, kind, topic, cursor string, limit int) (page []Pending, next string, _ error) {
	brokers, err := s.brokers(ctx)
	if err != nil {
		return nil, "", err
	}
	from, within, ok := strings.Cut(cursor, " ")
	if !ok && cursor != "" {
		return nil, "", errors.New("that cursor was not given by this list; start again without one")
	}
	var failed BrokersError
	for _, b := range brokers {
		if b.Name < from || next != "" {
			continue
		}
		req := protocol.PendingRequest{Kind: kind, Topic: topic}
		if b.Name == from {
			req.Cursor = within
		}
		for more := true; more && next == ""; {
			if req.Limit = limit - len(page); req.Limit <= 0 {
				next = b.Name + " " + req.Cursor
				break
			}
			var part []Pending
			if part, more, err = s.nextPending(ctx, b, &req); err != nil && !isAbsent(err) {
				failed.Failures = append(failed.Failures, Failure{b, err})
			}
			page = append(page, part...)
		}
	}
	if len(failed.Failures) > 0 {
		return page, next, &failed
	}
	return page, next, nil
}
