package admin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// pendingPage is the most messages that a request lists or settles.
const pendingPage = 1000

// Pending is a timer or a half message.
type Pending struct {
	Topic         string           `json:"topic"`
	UniqueKey     string           `json:"uniqueKey"`
	OffsetID      string           `json:"offsetId"`
	Keys          []string         `json:"keys"`
	State         string           `json:"state"`
	Broker        string           `json:"broker"`
	StoreTime     lookup.Timestamp `json:"storeTime"`
	DueTime       lookup.Timestamp `json:"dueTime,omitempty"`
	ProducerGroup string           `json:"producerGroup,omitempty"`
	Checks        int32            `json:"checks,omitempty"`

	position message.Position
}

// ListPending delivers the timers or the transactions of a topic, or with "" of all, in pages of
// one broker each. deliver is called by one goroutine at a time, and returns whether to go on.
func (s *Service) ListPending(ctx context.Context, kind, topic string, deliver func([]Pending) bool) error {
	var mu sync.Mutex
	more := true
	take := func(page []Pending) bool {
		mu.Lock()
		defer mu.Unlock()
		more = more && (len(page) == 0 || deliver(page))
		return more
	}
	_, err := s.change(ctx, noTopic(topic), func(b link.Broker) error {
		for req := (protocol.PendingRequest{Kind: kind, Topic: topic, Limit: pendingPage}); ; {
			if page, more, err := s.nextPending(ctx, b, &req); err != nil || !take(page) || !more {
				return err
			}
		}
	})
	return err
}

// nextPending moves req's cursor on.
func (s *Service) nextPending(ctx context.Context, b link.Broker, req *protocol.PendingRequest) (page []Pending, more bool, _ error) {
	var resp protocol.PendingResponse
	if err := s.call(ctx, b, protocol.ListPending, req, &resp); err != nil {
		return nil, false, err
	}
	for _, m := range resp.Messages {
		page = append(page, Pending{
			m.Topic, m.UniqueKey, m.OffsetID, append([]string{}, strings.Fields(m.Keys)...), m.State, b.Name,
			lookup.Timestamp(m.StoreMillis), lookup.Timestamp(m.DueMillis), m.ProducerGroup, m.Checks, m.Position,
		})
	}
	more, req.Cursor = resp.Cursor != "" && resp.Cursor != req.Cursor, resp.Cursor
	return page, more, nil
}

// FindPending returns the timers or the transactions that have an id or a key, oldest first, and
// the state of a message that has it and is neither, if there is one.
func (s *Service) FindPending(ctx context.Context, kind, term, topic string) (found []Pending, otherState string, err error) {
	states := []string{protocol.StateScheduled}
	if kind == protocol.PendingTransactions {
		states = []string{protocol.StateUncommitted, protocol.StateUnresolved}
	}
	report, err := lookup.New(s.cluster).Find(ctx, lookup.Query{Term: term, Topic: topic}, func(run []link.Delivery) error {
		for _, d := range run {
			switch m := lookup.Describe(d); {
			case s.only != "" && d.Broker != s.only:
			case !slices.Contains(states, m.State):
				otherState = cmp.Or(otherState, m.State)
			default:
				found = append(found, Pending{
					m.Topic, m.UniqueKey, m.OffsetID, m.Keys, m.State, m.Broker, m.StoreTime, m.DueTime,
					m.Properties[message.PropertyProducerGroup], m.Checks, d.Record.Position(),
				})
			}
		}
		return nil
	})
	var failed BrokersError
	for _, b := range report.Brokers {
		if b.Err != nil {
			failed.Failures = append(failed.Failures, Failure{b.Broker, b.Err})
		}
	}
	if slices.Reverse(found); err == nil && len(failed.Failures) > 0 {
		err = &failed
	}
	return found, otherState, err
}

// Settled is what an operator's decision did with one message.
type Settled struct {
	Pending
	// Refusal says why State is still the old one.
	Refusal string `json:"refusal,omitempty"`
}

// Settle cancels timers, or commits or rolls back transactions. Those of a broker that fails have
// no result.
func (s *Service) Settle(ctx context.Context, action string, messages []Pending) (results []Settled, err error) {
	state := map[string]string{
		protocol.SettleCancel: protocol.StateRecalled, protocol.SettleCommit: protocol.StateStored, protocol.SettleRollBack: protocol.StateRolledBack,
	}[action]
	var mu sync.Mutex
	_, err = s.change(ctx, nil, func(b link.Broker) error {
		for run := range slices.Chunk(slices.DeleteFunc(slices.Clone(messages), func(m Pending) bool { return m.Broker != b.Name }), pendingPage) {
			req := protocol.SettleRequest{Action: action}
			for _, m := range run {
				req.Positions = append(req.Positions, m.position)
			}
			var resp protocol.SettleResponse
			if err := s.call(ctx, b, protocol.Settle, &req, &resp); err != nil {
				return err
			}
			if len(resp.Results) != len(run) {
				return errors.New("its answer lacks results")
			}
			mu.Lock()
			for i, r := range resp.Results {
				if r.Refusal == "" {
					run[i].State, run[i].DueTime = state, 0
				}
				results = append(results, Settled{run[i], r.Refusal})
			}
			mu.Unlock()
		}
		return nil
	})
	return results, err
}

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
