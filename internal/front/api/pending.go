package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// settleStep is how many messages are settled between two reports of progress.
const settleStep = 250

// pending is a kind of message that is in no queue yet.
type pending string

const (
	timers       pending = protocol.PendingTimers
	transactions pending = protocol.PendingTransactions
)

type pendingFilters struct {
	Term  string `json:"term" doc:"An offset id, a unique key or a business key"`
	Topic string `json:"topic"`
}

// check keeps a blank topic from meaning every topic.
func (f *pendingFilters) check() error {
	if f.Topic == "" {
		return nil
	}
	f.Topic = strings.TrimSpace(f.Topic)
	return message.CheckTopic(f.Topic)
}

// each delivers those that match, until deliver fails.
func (kind pending) each(c *call, f pendingFilters, deliver func([]admin.Pending) error) (count int, err error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	if f.Term != "" {
		found, _, err := c.admin.FindPending(c.ctx, string(kind), f.Term, f.Topic)
		if err = c.tolerate(err, len(found) > 0); err != nil {
			return 0, err
		}
		return len(found), deliver(found)
	}
	failure := c.admin.ListPending(c.ctx, string(kind), f.Topic, func(run []admin.Pending) bool {
		count, err = count+len(run), deliver(run)
		return err == nil
	})
	return count, cmp.Or(err, c.tolerate(failure, count > 0))
}

type pendingSearch struct {
	pendingFilters
	paging
}

type pendingPage struct {
	Items []admin.Pending `json:"items"`
	Next  string          `json:"next,omitempty" doc:"Absent on the last page"`
}

func (kind pending) list(c *call, in *pendingSearch) (out pendingPage, _ error) {
	size, err := in.size()
	if err := cmp.Or(err, in.check()); err != nil {
		return out, err
	}
	if in.Term == "" {
		page, next, err := c.admin.PendingPage(c.ctx, string(kind), in.Topic, in.Cursor, size)
		return pendingPage{list(page), next}, c.tolerate(err, len(page) > 0)
	}
	passed, err := strconv.ParseUint(cmp.Or(in.Cursor, "0"), 10, 31)
	if err != nil {
		return out, invalidf("that cursor was not given by this search; start again without one")
	}
	_, err = kind.each(c, in.pendingFilters, func(all []admin.Pending) error {
		if out.Items = list(all[min(int(passed), len(all)):]); len(out.Items) > size {
			out.Items, out.Next = out.Items[:size], strconv.Itoa(int(passed)+size)
		}
		return nil
	})
	return out, err
}

func (kind pending) export(c *call, in *pendingFilters, emit func(...admin.Pending) error) error {
	_, err := kind.each(c, *in, func(run []admin.Pending) error { return emit(run...) })
	return err
}

type settleOrder struct {
	pendingFilters
	selection
}

type settlementStep struct {
	Total  *int           `json:"total,omitempty" doc:"On the first line: how many results follow"`
	Result *admin.Settled `json:"result,omitempty"`
}

func (kind pending) settle(action string) func(*call, *settleOrder, func(...settlementStep) error) error {
	return func(c *call, in *settleOrder, emit func(...settlementStep) error) error {
		var found []admin.Pending
		seen := make(map[string]bool)
		absent, err := in.each(in.Term, func(term string) (bool, error) {
			count, err := kind.each(c, pendingFilters{term, in.Topic}, func(run []admin.Pending) error {
				for _, m := range run {
					if !seen[m.OffsetID] {
						seen[m.OffsetID], found = true, append(found, m)
					}
				}
				return checkBulk(len(found))
			})
			return count > 0, err
		})
		if err != nil {
			return err
		}
		steps := []settlementStep{{Total: new(len(found) + len(absent))}}
		for _, term := range absent {
			steps = append(steps, settlementStep{Result: &admin.Settled{
				Pending: admin.Pending{Keys: []string{term}}, Refusal: "no such message is among the pending " + string(kind),
			}})
		}
		if err := emit(steps...); err != nil {
			return err
		}
		for run := range slices.Chunk(found, settleStep) {
			results, err := c.admin.Settle(c.ctx, action, run)
			steps = steps[:0]
			for i := range results {
				steps = append(steps, settlementStep{Result: &results[i]})
			}
			if err := cmp.Or(emit(steps...), err); err != nil {
				return err
			}
		}
		return nil
	}
}
