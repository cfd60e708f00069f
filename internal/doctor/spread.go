package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
)

// examineSpread finds what only shows when brokers are compared.
func (e *exam) examineSpread(ctx context.Context, groups []admin.Group) error {
	topics, err := e.admin.Topics(ctx)
	if err = e.failures(err); err != nil {
		return err
	}
	draining, joining, shares := make(map[string]int64), make(map[string]int64), make(map[string][]admin.TopicShare)
	for _, t := range topics {
		if !t.System {
			shares[t.Topic] = t.Brokers
		}
		for _, share := range t.Brokers {
			if share.Draining {
				draining[share.Broker]++
			} else if share.Joining {
				joining[share.Broker]++
			}
		}
		if i := slices.IndexFunc(t.Brokers, func(s admin.TopicShare) bool { return s.Draining }); i >= 0 && !slices.ContainsFunc(t.Brokers, e.takesSends) {
			e.found(Finding{Kind: Closed, Severity: Error, Topic: t.Topic, Broker: t.Brokers[i].Broker, Fix: "start or open its other brokers, or: " + undoDrain(t.Brokers[i].Broker)},
				"no broker takes sends for %s, since %s is being drained", t.Topic, t.Brokers[i].Broker)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(draining)) {
		fix := fmt.Sprintf("finish that with 'contrail cluster drain %s --wait' and stop it, or undo it: %s", name, undoDrain(name))
		e.found(Finding{Kind: Draining, Severity: Warning, Broker: name, Fix: fix},
			"%s is being drained, and has %s closed to sends", name, plural.Count(draining[name], "topic"))
	}
	for _, name := range slices.Sorted(maps.Keys(joining)) {
		e.found(Finding{Kind: UnevenBrokers, Severity: Warning, Broker: name, Fix: "unless it is still running: contrail cluster copy " + name},
			"a copy to %s is unfinished, and has left %s closed to sends", name, plural.Count(joining[name], "topic"))
	}
	if !e.Incomplete {
		e.examineMissingGroups(groups, shares)
	}
	return nil
}

func undoDrain(broker string) string { return "contrail cluster drain " + broker + " --undo" }

func (e *exam) takesSends(share admin.TopicShare) bool {
	b := e.brokers[share.Broker]
	return share.Writable && (b == nil || b.Writable)
}

// examineMissingGroups finds the backlog that no lag shows: that on a broker which lacks the group.
// A consumer that has just begun may not have reached every broker.
func (e *exam) examineMissingGroups(groups []admin.Group, shares map[string][]admin.TopicShare) {
	for _, g := range groups {
		if !e.haveSettled(g.Members) {
			continue
		}
		lacking := make(map[string][]string)
		for _, t := range g.Topics {
			for _, share := range shares[t.Topic] {
				if !t.Abandoned && e.takesSends(share) && !slices.Contains(g.Brokers, share.Broker) {
					lacking[share.Broker] = append(lacking[share.Broker], t.Topic)
				}
			}
		}
		for _, name := range slices.Sorted(maps.Keys(lacking)) {
			e.found(Finding{Kind: UnevenBrokers, Severity: Warning, Broker: name, Group: g.Group, Fix: "contrail cluster copy " + name},
				"%s takes sends for %s, and does not know the group %s, which may miss them", name, strings.Join(lacking[name], ", "), g.Group)
		}
	}
}
