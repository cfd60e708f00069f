package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/plainacl"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// apachePlainAccounts asks for plain_acl.yml. Later releases of 4.9 do not serve it.
const apachePlainAccounts remoting.Code = 54

// errHiddenAccounts says that a broker has accounts, and does not give them out.
var errHiddenAccounts = errors.New("it does not give out its accounts")

// apacheList reads a list that comes without a body if it is empty. Its error quotes no secret key.
func (s *Service) apacheList(ctx context.Context, b link.Broker, code remoting.Code, into any) error {
	resp, err := s.cluster.Call(ctx, b, remoting.NewRequest(code, nil, nil))
	switch {
	case link.HasCode(err, protocol.NotSupported):
		return errHiddenAccounts
	case err == nil && len(resp.Body) > 0 && protocol.Unmarshal(resp.Body, into) != nil:
		return fmt.Errorf("%w: its answer cannot be read", errAccounts)
	}
	return err
}

func (s *Service) apacheUsers(ctx context.Context, u *setup) (users []protocol.User, _ error) {
	var accounts []struct{ Username, Password, UserType, UserStatus string }
	if err := s.apacheList(ctx, u.broker, protocol.ListUsers, &accounts); err != nil {
		return nil, err
	}
	rulesOf := func(string) []protocol.Rule { return []protocol.Rule{{Resource: "*", Actions: []string{"All"}}} }
	if u.settings["authorizationEnabled"] == "true" {
		rules, err := s.apacheRules(ctx, u.broker)
		if err != nil {
			return nil, err
		}
		rulesOf = func(name string) []protocol.Rule { return rules["User:"+name] }
	}
	for _, a := range accounts {
		if a.Password == "" {
			return nil, fmt.Errorf("%w: it withholds the secret key of %.200q; use an administrator's keys, or create them with 'contrail user create' and add --skip-accounts", errAccounts, a.Username)
		}
		users = append(users, protocol.User{
			Name: a.Username, Secret: a.Password, Rules: rulesOf(a.Username),
			Admin: strings.EqualFold(a.UserType, "Super"), Disabled: strings.EqualFold(a.UserStatus, "disable"),
		})
	}
	return users, nil
}

// apacheRules returns them by subject. An entry that does not say Allow denies.
func (s *Service) apacheRules(ctx context.Context, b link.Broker) (map[string][]protocol.Rule, error) {
	var acls []struct {
		Subject  string
		Policies []struct {
			PolicyType string
			Entries    []struct {
				Resource, Decision string
				Actions, SourceIps []string
			}
		}
	}
	err := s.apacheList(ctx, b, protocol.ListACLs, &acls)
	rules := make(map[string][]protocol.Rule)
	for _, acl := range acls {
		for _, p := range acl.Policies {
			for _, e := range p.Entries {
				rules[acl.Subject] = append(rules[acl.Subject], protocol.Rule{
					Resource: e.Resource, Actions: e.Actions, Sources: e.SourceIps,
					Deny: !strings.EqualFold(e.Decision, "Allow"), Default: strings.EqualFold(p.PolicyType, "Default"),
				})
			}
		}
	}
	return rules, err
}

// apachePlainUsers puts the answer back into the shape of its file, of which JSON is one spelling.
func (s *Service) apachePlainUsers(ctx context.Context, b link.Broker) (_ []protocol.User, risks []string, _ error) {
	var answer struct{ GlobalWhiteAddrs, PlainAccessConfigs []any }
	if err := s.apacheList(ctx, b, apachePlainAccounts, &answer); err != nil {
		return nil, nil, err
	}
	text, err := json.Marshal(map[string][]any{"globalWhiteRemoteAddresses": answer.GlobalWhiteAddrs, "accounts": answer.PlainAccessConfigs})
	if err != nil {
		return nil, nil, err
	}
	const position = "line 1: " // It would mislead, since the file has other lines.
	file, err := plainacl.Read(bytes.NewReader(text))
	if err != nil {
		return nil, nil, fmt.Errorf("%w: in plain_acl.yml, %s", errAccounts, strings.TrimPrefix(err.Error(), position))
	}
	for _, warning := range file.Warnings {
		risks = append(risks, "on "+b.Name+", "+strings.TrimPrefix(warning, position))
	}
	return file.Users, risks, nil
}
