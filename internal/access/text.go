package access

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// maxSources bounds the addresses of one rule.
const maxSources = 256

// actionNames are in the order of their bits.
var actionNames = [...]string{"Pub", "Sub", "Create", "Update", "Delete", "Get", "List"}

// ActionNames returns the names of some actions.
func ActionNames(actions Actions) (names []string) {
	if actions == All {
		return []string{"All"}
	}
	for bit, name := range actionNames {
		if actions&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// ParseRule reads a rule as people write it. Kinds and actions may be in any letter case.
func ParseRule(text protocol.Rule) (control.Rule, error) {
	rule, err := ParseResource(text.Resource)
	if err != nil {
		return rule, err
	}
	rule.Deny, rule.Default = text.Deny, text.Default
	for _, name := range text.Actions {
		name = strings.TrimSpace(name)
		if bit := slices.IndexFunc(actionNames[:], func(known string) bool { return strings.EqualFold(known, name) }); bit >= 0 {
			rule.Actions |= 1 << bit
		} else if strings.EqualFold(name, "All") {
			rule.Actions = All
		} else {
			return rule, fault.Invalid.Errorf("%.40q is not an action; use %s or All", name, strings.Join(actionNames[:], ", "))
		}
	}
	if rule.Actions == 0 {
		return rule, fault.Invalid.Errorf("the rule on %s has no action; name one, such as Pub or Sub", ResourceText(&rule))
	}
	if len(text.Sources) > maxSources {
		return rule, fault.Invalid.Errorf("a rule has %d source addresses, and the limit is %d; use ranges such as 10.0.0.0/8", len(text.Sources), maxSources)
	}
	for _, source := range text.Sources {
		prefix, err := parseSource(strings.TrimSpace(source))
		if err != nil {
			return rule, fault.Invalid.Errorf("%.60q is not an IP address, or a range such as 10.0.0.0/8", source)
		}
		rule.Sources = append(rule.Sources, prefix)
	}
	return rule, nil
}

func parseSource(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if mapped := 96; err == nil && prefix.Addr().Is4In6() && prefix.Bits() >= mapped {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mapped)
	}
	return prefix.Masked(), err
}

// ParseResource returns a rule without actions, for text such as "Topic:orders", "Group:pay-*" or "*".
func ParseResource(text string) (rule control.Rule, err error) {
	if text = strings.TrimSpace(text); text == "*" {
		return control.Rule{Prefix: true}, nil
	}
	kind, name, _ := strings.Cut(text, ":")
	for _, known := range []control.ResourceKind{topicKind, groupKind, clusterKind} {
		if strings.EqualFold(strings.TrimSpace(kind), string(known)) {
			rule.Kind = known
		}
	}
	if name = strings.TrimSpace(name); rule.Kind == "" || name == "" {
		return rule, fault.Invalid.Errorf("%.200q is not a resource; write Topic:NAME, Group:NAME or Cluster:NAME, where NAME may end in *", text)
	}
	if group, ok := strings.CutPrefix(name, message.RetryPrefix); ok && rule.Kind == topicKind {
		rule.Kind, name = groupKind, group
	}
	switch rule.Name, rule.Prefix = strings.CutSuffix(name, "*"); {
	case rule.Name == "" && rule.Prefix:
	case rule.Kind == topicKind:
		err = message.CheckTopic(rule.Name)
	case rule.Kind == groupKind:
		err = message.CheckGroup(rule.Name)
	case len(rule.Name) > message.MaxTopicLength || strings.ContainsAny(rule.Name, "* "):
		err = fault.Invalid.Errorf("%.200q is not a cluster's name", rule.Name)
	}
	return rule, fault.Invalid.Wrap(err)
}

// ResourceText is the reverse of [ParseResource].
func ResourceText(rule *control.Rule) string {
	text := rule.Name
	if rule.Kind != "" {
		text = string(rule.Kind) + ":" + text
	}
	if rule.Prefix {
		text += "*"
	}
	return text
}

// Describe returns an account without its secret.
func Describe(a *control.Account) protocol.User {
	user := protocol.User{Name: a.Name, Admin: a.Admin, Disabled: a.Disabled, Rules: []protocol.Rule{}}
	for _, rule := range a.Rules {
		text := protocol.Rule{Resource: ResourceText(&rule), Actions: ActionNames(rule.Actions), Deny: rule.Deny, Default: rule.Default}
		for _, source := range rule.Sources {
			if source.IsSingleIP() {
				text.Sources = append(text.Sources, source.Addr().String())
			} else {
				text.Sources = append(text.Sources, source.String())
			}
		}
		user.Rules = append(user.Rules, text)
	}
	return user
}
