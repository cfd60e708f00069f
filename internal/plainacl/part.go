package plainacl

import (
	"fmt"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Part is one of the four fields that give an account its permissions.
type Part struct {
	Field string
	// Kind is "Topic" or "Group".
	Kind    string
	Default bool
}

// Parts returns all four.
func Parts() []Part {
	return []Part{{"topicPerms", "Topic", false}, {"groupPerms", "Group", false}, {"defaultTopicPerm", "Topic", true}, {"defaultGroupPerm", "Group", true}}
}

// Rules converts the field's text: a permission if it is a default, else "name=PERMISSION" items
// with commas between them.
func (p Part) Rules(text string) (rules []protocol.Rule, err error) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, permission := "*", item
		if !p.Default {
			var ok bool
			if name, permission, ok = strings.Cut(item, "="); !ok || strings.Contains(name, "*") {
				return nil, fmt.Errorf("%.200q in %s is not name=PERMISSION, with a whole name", item, p.Field)
			}
		}
		resource, err := access.ParseResource(p.Kind + ":" + name)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", p.Field, err)
		}
		allowed, ok := parsePermission(permission)
		if !ok {
			return nil, fmt.Errorf("%.40q in %s is not DENY, PUB, SUB or PUB|SUB", strings.TrimSpace(permission), p.Field)
		}
		possible := access.Pub | access.Sub
		if resource.Kind == "Group" {
			possible = access.Sub
		}
		rule := protocol.Rule{Resource: access.ResourceText(&resource), Default: p.Default}
		if rule.Actions = access.ActionNames(allowed & possible); len(rule.Actions) > 0 {
			rules = append(rules, rule)
		}
		// A named permission hides the default entirely, so it denies what it leaves out.
		if rule.Actions, rule.Deny = access.ActionNames(possible&^allowed), true; len(rule.Actions) > 0 && !p.Default {
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func parsePermission(text string) (allowed access.Actions, ok bool) {
	switch strings.ToUpper(strings.Join(strings.Fields(text), "")) {
	case "DENY":
		return 0, true
	case "PUB":
		return access.Pub, true
	case "SUB":
		return access.Sub, true
	case "PUB|SUB", "SUB|PUB":
		return access.Pub | access.Sub, true
	}
	return 0, false
}
