package access

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Actions is a set of actions. Where one is asked about, any of its members will do.
type Actions = control.Actions

// The actions. Their values are stored.
const (
	Pub Actions = 1 << iota
	Sub
	Create
	Update
	Delete
	Get
	List

	All = Pub | Sub | Create | Update | Delete | Get | List
	// Read is what lets a caller see a topic's messages, or a group's progress.
	Read = Sub | Get
)

const (
	topicKind   control.ResourceKind = "Topic"
	groupKind   control.ResourceKind = "Group"
	clusterKind control.ResourceKind = "Cluster"
)

// Resource is what an action is done to.
type Resource struct {
	kind control.ResourceKind
	name string
}

// Topic returns a topic as a resource.
func Topic(name string) Resource { return Resource{topicKind, name} }

// Group returns a consumer group as a resource.
func Group(name string) Resource { return Resource{groupKind, name} }

// Cluster returns the server's own cluster as a resource.
func Cluster() Resource { return Resource{kind: clusterKind} }

// Messages returns what it takes to see the messages in a topic. Get on a group shows its progress
// and not its retries, which are of topics that the caller may have no permission on.
func Messages(topic string) (Actions, Resource) {
	if strings.HasPrefix(topic, message.RetryPrefix) {
		return Sub, Topic(topic)
	}
	return Read, Topic(topic)
}

// allows keeps a denial of other actions from taking away a part of sending or consuming: a
// consumer that is denied Update must still commit its offsets.
func allows(rules []control.Rule, actions Actions, r Resource, from netip.Addr) bool {
	for _, alone := range [...]Actions{Pub, Sub} {
		if actions&alone != 0 && actions != alone && decide(rules, alone, r, from) {
			return true
		}
	}
	return decide(rules, actions, r, from)
}

// decide goes by the closest rule that matches, and denies if none does.
func decide(rules []control.Rule, actions Actions, r Resource, from netip.Addr) bool {
	best, allowed := -1, false
	for i := range rules {
		if rule := &rules[i]; matches(rule, actions, r, from) && rank(rule) > best {
			best, allowed = rank(rule), !rule.Deny
		}
	}
	return allowed
}

func matches(rule *control.Rule, actions Actions, r Resource, from netip.Addr) bool {
	return rule.Actions&actions != 0 &&
		(rule.Name == r.name || rule.Prefix && strings.HasPrefix(r.name, rule.Name)) && (rule.Kind == r.kind || rule.Kind == "") &&
		(len(rule.Sources) == 0 || slices.ContainsFunc(rule.Sources, func(p netip.Prefix) bool { return p.Contains(from) }))
}

// rank orders rules: custom before default, a whole name before a prefix, a longer prefix before
// a shorter, one kind before all, and at last a denial before a permission.
func rank(rule *control.Rule) int {
	bit := func(set bool) int {
		if set {
			return 1
		}
		return 0
	}
	return bit(!rule.Default)<<20 | bit(!rule.Prefix)<<19 | len(rule.Name)<<2 | bit(rule.Kind != "")<<1 | bit(rule.Deny)
}
