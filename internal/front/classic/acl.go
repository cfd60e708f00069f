package classic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/accounts"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// aclBody is an account's rules as mqadmin 5 knows them.
type aclBody struct {
	Subject  string       `json:"subject"`
	Policies []policyBody `json:"policies"`
}

type policyBody struct {
	Type    string      `json:"policyType"`
	Entries []entryBody `json:"entries"`
}

type entryBody struct {
	Resource string   `json:"resource"`
	Actions  []string `json:"actions"`
	Sources  []string `json:"sourceIps,omitempty"`
	Decision string   `json:"decision"`
}

// describeACL keeps the rules whose resources contain some text.
func describeACL(a *control.Account, containing string) aclBody {
	policies := []policyBody{{Type: "Custom"}, {Type: "Default"}}
	for _, rule := range access.Describe(a).Rules {
		p := &policies[0]
		if rule.Default {
			p = &policies[1]
		}
		if strings.Contains(rule.Resource, containing) {
			p.Entries = append(p.Entries, entryBody{rule.Resource, rule.Actions, rule.Sources, pick(rule.Deny, "Deny", "Allow")})
		}
	}
	return aclBody{"User:" + a.Name, slices.DeleteFunc(policies, func(p policyBody) bool { return p.Entries == nil })}
}

func parseSubject(subject string) (string, error) {
	kind, name, _ := strings.Cut(subject, ":")
	if !strings.EqualFold(kind, "User") || name == "" {
		return "", fault.Invalid.Errorf("the subject is %.200q; write it as User:NAME", subject)
	}
	return name, nil
}

func (b *aclBody) rules() (all []protocol.Rule, err error) {
	for _, p := range b.Policies {
		isDefault, err := either("policyType", p.Type, "Default", "Custom")
		if err != nil {
			return nil, err
		}
		for _, e := range p.Entries {
			deny, err := either("decision", e.Decision, "Deny", "Allow")
			if deny == nil {
				return nil, cmp.Or(err, fault.Invalid.Errorf("the entry on %.200q has no decision; use Allow or Deny", e.Resource))
			}
			all = append(all, protocol.Rule{Resource: e.Resource, Actions: e.Actions, Sources: e.Sources, Deny: *deny, Default: isDefault != nil && *isDefault})
		}
	}
	return all, nil
}

// putACL replaces all that an account has on the resources named, as Apache does.
func (s *session) putACL(req *request) (response, error) {
	var body aclBody
	if err := parseBody(req.Body, &body); err != nil {
		return response{}, err
	}
	name, err := parseSubject(cmp.Or(req.OptionalText("subject"), body.Subject))
	if err != nil {
		return response{}, err
	}
	texts, err := body.rules()
	if err != nil {
		return response{}, err
	}
	rules, err := accounts.ParseRules(name, texts)
	if err != nil {
		return response{}, err
	}
	return response{}, s.Accounts.Update(name, func(a *control.Account) error {
		a.Rules = append(slices.DeleteFunc(a.Rules, func(old control.Rule) bool {
			return slices.ContainsFunc(rules, func(r control.Rule) bool { return r.Default == old.Default && accounts.SameResource(&r, &old) })
		}), rules...)
		return nil
	})
}

// deleteACL deletes all rules unless a resource is named.
func (s *session) deleteACL(req *request) (response, error) {
	name, err := parseSubject(req.OptionalText("subject"))
	if err != nil {
		return response{}, err
	}
	isDefault, err := either("policyType", req.OptionalText("policyType"), "Default", "Custom")
	if err != nil {
		return response{}, err
	}
	return response{}, s.Accounts.Update(name, func(a *control.Account) error {
		text, had := req.OptionalText("resource"), len(a.Rules)
		if text == "" {
			a.Rules = nil
			return nil
		}
		resource, err := access.ParseResource(text)
		if err != nil {
			return err
		}
		a.Rules = slices.DeleteFunc(a.Rules, func(r control.Rule) bool {
			return accounts.SameResource(&r, &resource) && (isDefault == nil || *isDefault == r.Default)
		})
		if len(a.Rules) == had {
			return fault.NotFound.Errorf("the account %q has no rule on exactly %s", name, access.ResourceText(&resource))
		}
		return nil
	})
}

func (s *session) getACL(req *request) (response, error) {
	name, err := parseSubject(req.OptionalText("subject"))
	if a := s.Accounts.State.Account(name); a != nil && len(a.Rules) > 0 {
		return withJSON(describeACL(a, ""))
	}
	return response{}, err
}

func (s *session) listACLs(req *request) (response, error) {
	all := []aclBody{}
	for _, a := range s.Accounts.List("") {
		if acl := describeACL(a, req.OptionalText("resourceFilter")); len(acl.Policies) > 0 && strings.Contains(acl.Subject, req.OptionalText("subjectFilter")) {
			all = append(all, acl)
		}
	}
	return withJSON(all)
}
