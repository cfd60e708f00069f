package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
)

func (e *exam) examineMembers(g *admin.Group) {
	for _, m := range g.Members {
		if len(m.Addresses) > 1 && !m.Broadcasts {
			e.found(Finding{Kind: SharedClientID, Severity: Error, Group: g.Group, Fix: "give each process an instance name of its own"},
				"%d consumers in %s have the client id %q, at %s: they take the same queues, and leave others unread",
				len(m.Addresses), g.Group, m.Client, strings.Join(m.Addresses, " and "))
		}
	}
	for i := range g.Topics {
		t := &g.Topics[i]
		if strings.HasPrefix(t.Topic, message.RetryPrefix) || t.Broadcasts {
			continue // A retry topic has one queue, and a member that broadcasts reads them all.
		}
		if t.Conflict {
			e.found(Finding{Kind: Conflict, Severity: Error, Group: g.Group, Topic: t.Topic, Fix: fmt.Sprintf(
				"give all members the same subscriptions, or each application a group of its own; what was dropped: contrail dlq list %s --topic %s --outcome filtered",
				g.Group, t.Topic)},
				"the members of %s disagree on %s, so each misses messages: %s", g.Group, t.Topic, describeFilters(g, t.Topic))
		}
		if readers := int64(len(g.Subscribers(t.Topic))); !t.Leases && len(t.Queues) > 0 && readers > int64(len(t.Queues)) {
			// The queues are in the order of their brokers, each of which gets that many.
			brokers := int64(len(slices.CompactFunc(slices.Clone(t.Queues), func(a, b admin.GroupQueue) bool { return a.Broker == b.Broker })))
			e.found(Finding{Kind: IdleConsumers, Severity: Warning, Group: g.Group, Topic: t.Topic, Fix: fmt.Sprintf(
				"run fewer, or add queues: contrail topic update %s --queues %d", t.Topic, (readers+brokers-1)/brokers)},
				"%s has %s for the %s of %s, so some get nothing", g.Group, plural.Count(readers, "consumer"), plural.Count(len(t.Queues), "queue"), t.Topic)
		}
	}
}

// describeFilters names one member for each of the first few filters.
func describeFilters(g *admin.Group, topic string) string {
	const most = 4
	var seen []admin.Filter
	var parts []string
	for _, m := range g.Members {
		f, ok := m.Subscriptions[topic]
		if slices.Contains(seen, f) || len(seen) == most {
			continue
		}
		if seen = append(seen, f); ok {
			parts = append(parts, fmt.Sprintf("%q takes %.80q", m.Client, f.Expression))
		} else {
			parts = append(parts, fmt.Sprintf("%q does not subscribe", m.Client))
		}
	}
	return strings.Join(parts, ", ")
}
