package loadgen

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Why asks Contrail what became of random business keys, with no topic and one at a time, and
// times the answers. Every topic must have messages, and [Fleet.Consume] must have taken them.
// It fails unless each answer is one trail, with the right outcome for just the topic's groups.
func (f *Fleet) Why(ctx context.Context, limit Limit) (Result, error) {
	if slices.ContainsFunc(f.Topics, func(t *Topic) bool { return t.Stored() == 0 }) {
		return Result{}, errNothingStored
	}
	return f.broker.timeCalls(ctx, limit, func(c *caller) error {
		for c.worker.budget.claimOne() {
			topic := rand.N(len(f.Topics))
			key := f.Topics[topic].series.key(f.Topics[topic].randomStored())
			err := c.call(protocol.Why, protocol.WhyRequest{Term: string(key[:])})
			if err == nil {
				err = f.checkTrail(c.resp.Body, topic, string(key[:]))
			}
			if err != nil {
				return fmt.Errorf("ask why of key %s: %w", key, err)
			}
			c.worker.done++
		}
		return nil
	})
}

func (f *Fleet) checkTrail(body []byte, topic int, key string) error {
	var answer protocol.WhyResponse
	if err := json.Unmarshal(body, &answer); err != nil {
		return err
	}
	if len(answer.Trails) != 1 {
		return fmt.Errorf("%d trails came back", len(answer.Trails))
	}
	trail := answer.Trails[0]
	record, err := message.ParseRecord(trail.Record)
	if err != nil {
		return err
	}
	labels := record.Properties().Labels()
	if !labels.HasKey(key) {
		return fmt.Errorf("the trail is that of key %s", record.Properties().Get(message.PropertyKeys))
	}
	got, want := make(map[string]string), f.outcomes(topic, string(labels.Tag))
	for _, g := range trail.Groups {
		got[g.Group] = g.Outcome
	}
	if len(trail.Groups) != len(want) || !maps.Equal(got, want) {
		return fmt.Errorf("the trail has the %d outcomes %v in place of %v", len(trail.Groups), got, want)
	}
	return nil
}

// outcomes returns, by group, what became of a topic's messages that have the tag.
func (f *Fleet) outcomes(topic int, tag string) map[string]string {
	outcomes := make(map[string]string)
	for _, g := range f.groups {
		switch {
		case !g.reads(topic), g.Name == ToolsGroup:
		case g.Tag == "", g.Tag == tag:
			outcomes[g.Name] = protocol.OutcomeConsumed
		default:
			outcomes[g.Name] = protocol.OutcomeFiltered
		}
	}
	return outcomes
}
