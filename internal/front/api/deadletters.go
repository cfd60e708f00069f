package api

import (
	"cmp"
	"slices"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// misses are the messages that a group did not consume, and will not by itself.
type misses struct {
	groupName
	Outcome string `json:"outcome" doc:"dead-lettered, which is the default; or with a topic, skipped, filtered or unknown"`
	filters
}

// check completes the outcome.
func (m *misses) check() (lookup.Query, error) {
	q, err := m.query()
	switch m.Outcome = cmp.Or(m.Outcome, protocol.OutcomeDeadLettered); {
	case err != nil:
		return q, err
	case !slices.Contains([]string{protocol.OutcomeDeadLettered, protocol.OutcomeSkipped, protocol.OutcomeFiltered, protocol.OutcomeUnknown}, m.Outcome):
		return q, invalidf("the outcome %.60q is not dead-lettered, skipped, filtered or unknown", m.Outcome)
	case m.Outcome != protocol.OutcomeDeadLettered && q.Topic == "":
		return q, invalidf("the outcome %s needs a topic to look through", m.Outcome)
	}
	if q.Topic != "" {
		err = message.CheckTopic(q.Topic)
	}
	return q, cmp.Or(err, message.CheckGroup(m.Group))
}

type missSearch struct {
	misses
	paging
}

type missPage struct {
	Items []*lookup.Miss `json:"items"`
	Next  string         `json:"next,omitempty" doc:"Absent on the last page"`
}

func listDeadLetters(c *call, in *missSearch) (out missPage, _ error) {
	q, err := in.check()
	if err == nil {
		q.Limit, err = in.size()
	}
	if err != nil {
		return out, err
	}
	page, err := c.lookup.MissedPage(c.ctx, q, in.Group, in.Outcome, in.Cursor)
	return missPage{list(page.Items), page.Next}, c.searched(&page.Report, err)
}

func exportDeadLetters(c *call, in *misses, emit func(...*lookup.Miss) error) error {
	q, err := in.check()
	if err != nil {
		return err
	}
	report, err := c.lookup.Missed(c.ctx, q, in.Group, in.Outcome, func(run []*lookup.Miss) error {
		if len(run) == 0 {
			return nil
		}
		return emit(run...)
	})
	return c.searched(&report, err)
}

type redriveOrder struct {
	misses
	selection
	manner
	Again bool `json:"again" doc:"Also send those that have been sent again before"`
}

type redriveStep struct {
	Total  *int           `json:"total,omitempty" doc:"On the first line: how many results follow"`
	Result *lookup.Result `json:"result,omitempty"`
}

func redrive(c *call, in *redriveOrder, emit func(...redriveStep) error) error {
	q, err := in.check()
	if err != nil {
		return err
	}
	type target struct {
		lookup.Target
		stored lookup.Timestamp
	}
	var found []target
	seen := make(map[string]bool)
	absent, err := in.each(q.Term, func(term string) (bool, error) {
		q.Term = term
		report, err := c.lookup.Missed(c.ctx, q, in.Group, in.Outcome, func(run []*lookup.Miss) error {
			for _, m := range run {
				if !seen[m.OffsetID] {
					seen[m.OffsetID], found = true, append(found, target{m.Target(), m.StoreTime})
				}
			}
			return checkBulk(len(found))
		})
		return report.Found > 0, c.searched(&report, err)
	})
	if err != nil {
		return err
	}
	slices.Reverse(found)
	slices.SortStableFunc(found, func(a, b target) int { return cmp.Compare(a.stored, b.stored) })
	targets := make([]lookup.Target, len(found))
	for i := range found {
		targets[i] = found[i].Target
	}
	steps := []redriveStep{{Total: new(len(targets) + len(absent))}}
	for _, term := range absent {
		steps = append(steps, redriveStep{Result: &lookup.Result{
			Target: lookup.Target{Keys: []string{term}}, Group: in.Group, Result: protocol.Refused, Reason: "no such message is " + in.Outcome + " in this group",
		}})
	}
	if err := emit(steps...); err != nil {
		return err
	}
	how := protocol.RedeliverRequest{Group: in.Group, Republish: in.Republish, DryRun: in.DryRun, Once: !in.Again}
	return c.lookup.Redeliver(c.ctx, targets, how, func(results []lookup.Result) error {
		steps = steps[:0]
		for i := range results {
			steps = append(steps, redriveStep{Result: &results[i]})
		}
		return emit(steps...)
	})
}
