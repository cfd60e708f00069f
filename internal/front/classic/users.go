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

func (s *session) describeUsers(req *request) (response, error) {
	users := []protocol.User{}
	name := req.OptionalText("name")
	for _, a := range s.Accounts.List(name) {
		if name == "" || a.Name == name {
			users = append(users, access.Describe(a))
		}
	}
	return withJSON(users)
}

func (s *session) changeUsers(req *request) (response, error) {
	var change protocol.UserChange
	if err := parseSecretBody(req.Body, &change); err != nil {
		return response{}, err
	}
	err := s.Accounts.Apply(&change)
	if fault.KindOf(err) == fault.NotFound { // Its code would be that of a broker that has failed.
		err = fault.Impossible.Wrap(err)
	}
	return response{}, err
}

// parseSecretBody does not say what is wrong with a body, since that could quote a secret.
func parseSecretBody(body []byte, into any) error {
	if protocol.UnmarshalRequest(body, into) != nil {
		return fault.Invalid.Errorf("the request's body is not the JSON that it should be")
	}
	return nil
}

// userBody is an account as mqadmin 5 knows it.
type userBody struct {
	Name     string `json:"username"`
	Password string `json:"password,omitempty"`
	Type     string `json:"userType"`
	Status   string `json:"userStatus"`
}

func describeUser(a *control.Account) userBody {
	return userBody{Name: a.Name, Type: pick(a.Admin, "Super", "Normal"), Status: pick(a.Disabled, "disable", "enable")}
}

func pick(set bool, yes, no string) string {
	if set {
		return yes
	}
	return no
}

// either returns nil for a word that is absent.
func either(field, word, yes, no string) (*bool, error) {
	switch {
	case word == "":
		return nil, nil
	case strings.EqualFold(word, yes), strings.EqualFold(word, no):
		return new(strings.EqualFold(word, yes)), nil
	}
	return nil, fault.Invalid.Errorf("%s is %.40q; use %s or %s", field, word, yes, no)
}

func (s *session) putUser(req *request) (_ response, err error) {
	var body userBody
	if err := parseSecretBody(req.Body, &body); err != nil {
		return response{}, err
	}
	change := protocol.UserChange{Operation: protocol.UpdateUserOp, Name: req.Text("username"), Secret: body.Password}
	if err := req.Err(); err != nil {
		return response{}, err
	}
	if req.Code == protocol.CreateUser {
		change.Operation = protocol.CreateUserOp
	}
	if change.Admin, err = either("userType", body.Type, "Super", "Normal"); err != nil {
		return response{}, err
	}
	if change.Disabled, err = either("userStatus", body.Status, "disable", "enable"); err != nil {
		return response{}, err
	}
	return response{}, s.Accounts.Apply(&change)
}

func deleteUser(field string) handler {
	return func(s *session, req *request) (response, error) {
		return response{}, s.Accounts.Delete(req.OptionalText(field))
	}
}

// getUser, like getACL, tells mqadmin of an unknown account by an empty body.
func (s *session) getUser(req *request) (response, error) {
	if a := s.Accounts.State.Account(req.Text("username")); a != nil {
		return withJSON(describeUser(a))
	}
	return response{}, req.Err()
}

func (s *session) listUsers(req *request) (response, error) {
	users := []userBody{}
	for _, a := range s.Accounts.List(req.OptionalText("filter")) {
		users = append(users, describeUser(a))
	}
	return withJSON(users)
}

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
