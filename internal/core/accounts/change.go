package accounts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Apply carries out a change, and returns once it is on disk and in force.
func (s *Service) Apply(c *protocol.UserChange) error {
	rules, err := ParseRules(c.Name, c.Rules)
	if err != nil {
		return err
	}
	switch c.Operation {
	case protocol.CreateUserOp:
		return s.Edit(c.Name, func(a *control.Account, exists bool) error {
			if exists {
				return fault.Impossible.Errorf("the account %q exists already; update it instead", c.Name)
			}
			return set(a, c)
		})
	case protocol.UpdateUserOp:
		return s.Update(c.Name, func(a *control.Account) error { return set(a, c) })
	case protocol.DeleteUserOp:
		return s.Delete(c.Name)
	case protocol.GrantOp:
		return s.Update(c.Name, func(a *control.Account) error { return grant(a, rules) })
	case protocol.RevokeOp:
		return s.Update(c.Name, func(a *control.Account) error { return revoke(a, rules) })
	case protocol.ImportOp:
		return s.change(func(r *control.Accounts) error { return convert(r, c.Users) })
	}
	return fault.Unsupported.Errorf("%.40q is not an operation on accounts", c.Operation)
}

// ParseRules reads the rules that are meant for an account.
func ParseRules(account string, texts []protocol.Rule) ([]control.Rule, error) {
	if len(texts) > maxRules {
		return nil, errTooManyRules(account)
	}
	rules := make([]control.Rule, len(texts))
	for i, text := range texts {
		var err error
		if rules[i], err = access.ParseRule(text); err != nil {
			return nil, fmt.Errorf("for the account %.200q: %w", account, err)
		}
	}
	return rules, nil
}

func set(a *control.Account, c *protocol.UserChange) error {
	if c.Secret != "" {
		a.Secret = control.Secret(c.Secret)
	}
	if c.Admin != nil {
		a.Admin = *c.Admin
	}
	if c.Disabled != nil {
		a.Disabled = *c.Disabled
	}
	return nil
}

func convert(r *control.Accounts, users []protocol.User) error {
	for _, u := range users {
		rules, err := ParseRules(u.Name, u.Rules)
		if err != nil {
			return err
		}
		r.Put = append(r.Put, control.Account{Name: u.Name, Secret: control.Secret(u.Secret), Admin: u.Admin, Disabled: u.Disabled, Rules: rules})
	}
	return nil
}

// SameResource reports whether two rules are written for the same resource.
func SameResource(a, b *control.Rule) bool {
	return a.Name == b.Name && a.Kind == b.Kind && a.Prefix == b.Prefix
}

// grant adds to the rule with the same resource and sources, and takes from its opposite.
func grant(a *control.Account, rules []control.Rule) error {
	for _, rule := range rules {
		merged := false
		for i := range a.Rules {
			switch old := &a.Rules[i]; {
			case !SameResource(old, &rule) || old.Default != rule.Default || !slices.Equal(old.Sources, rule.Sources):
			case old.Deny == rule.Deny:
				old.Actions, merged = old.Actions|rule.Actions, true
			default:
				old.Actions &^= rule.Actions
			}
		}
		if !merged {
			a.Rules = append(a.Rules, rule)
		}
	}
	dropEmpty(a)
	return nil
}

// revoke fails where it would change nothing: the permission may come from a wider rule, and stay.
func revoke(a *control.Account, rules []control.Rule) error {
	for _, rule := range rules {
		found := false
		for i := range a.Rules {
			if old := &a.Rules[i]; SameResource(old, &rule) && old.Deny == rule.Deny && old.Actions&rule.Actions != 0 {
				old.Actions, found = old.Actions&^rule.Actions, true
			}
		}
		if !found {
			return fault.NotFound.Errorf("the account %q has no such rule for %s on exactly %s; 'contrail user show' lists its rules",
				a.Name, strings.Join(access.ActionNames(rule.Actions), " or "), access.ResourceText(&rule))
		}
	}
	dropEmpty(a)
	return nil
}

func dropEmpty(a *control.Account) {
	a.Rules = slices.DeleteFunc(a.Rules, func(r control.Rule) bool { return r.Actions == 0 })
}
