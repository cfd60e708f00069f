package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/plainacl"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// apachePlainAccounts asks for plain_acl.yml. Later releases of 4.9 do not serve it.
	apachePlainAccounts remoting.Code = 54
	// accountsPerRequest keeps the largest accounts within a frame.
	accountsPerRequest = 20
)

// errHiddenAccounts says that a broker has accounts, and does not give them out.
var errHiddenAccounts = errors.New("it does not give out its accounts")

// accountBatch is some accounts of one source. Only those of Apache's brokers have their secret keys.
type accountBatch struct {
	from  *setup
	users []protocol.User
}

// planAccounts refuses to let clients meet a broker that would let in more of them, or none.
func (s *Service) planAccounts(ctx context.Context, c *SetupCopy, sources []source) error {
	known, _, err := s.accountsOf(ctx, c.target)
	if errors.Is(err, errHiddenAccounts) {
		c.warn("the accounts of %s cannot be read; make sure with mqadmin that it has those of %s", c.Target, strings.Join(c.Sources, ", "))
		return nil
	} else if err != nil {
		return failedOn(ctx, c.target.broker, err)
	}
	c.exposes = c.target.apache && len(known) > 0
	has := make(map[string]bool)
	for _, u := range known {
		has[u.Name] = true
	}
	var missing []string
	for _, from := range sources {
		name := from.broker.Name
		users, risks, err := s.accountsOf(ctx, from.setup)
		c.exposes = c.exposes || from.apache && len(users) > 0
		switch {
		case errors.Is(err, errHiddenAccounts):
			return fmt.Errorf("%s does not give out its accounts; run 'contrail user import plain_acl.yml --broker %s', and then add --skip-accounts", name, c.Target)
		case err != nil:
			return failedOn(ctx, from.broker, err)
		case len(users) > 0 && len(known) == 0:
			return fmt.Errorf("%s has accounts, and %s would let everybody in; start it with an administrator (for Contrail, CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY), or add --skip-accounts", name, c.Target)
		case len(users) == 0 && len(known) > 0:
			return fmt.Errorf("%s lets everybody in, and %s would refuse the clients that do not sign; start it without accounts (--allow-anonymous), or add --skip-accounts once every client has one there", name, c.Target)
		}
		users = slices.DeleteFunc(users, func(u protocol.User) bool { return has[u.Name] })
		for _, u := range users {
			has[u.Name], missing = true, append(missing, u.Name)
		}
		if !c.target.apache {
			c.Risks = append(c.Risks, risks...)
			for batch := range slices.Chunk(users, accountsPerRequest) {
				c.accounts = append(c.accounts, accountBatch{from.setup, batch})
			}
		}
	}
	if slices.Sort(missing); !c.target.apache {
		c.Accounts = append(c.Accounts, missing...)
	} else if len(missing) > 0 {
		c.Risks = append(c.Risks, fmt.Sprintf("%s is Apache's, and refuses these accounts until you create them with mqadmin: %s", c.Target, listed(missing)))
	}
	return nil
}

func (s *Service) copyAccounts(ctx context.Context, c *SetupCopy) error {
	for _, batch := range c.accounts {
		code, req := protocol.ChangeUsers, any(&protocol.UserChange{Operation: protocol.ImportOp, Users: batch.users})
		if !batch.from.apache {
			var names protocol.AccountNames
			for _, u := range batch.users {
				names.Names = append(names.Names, u.Name)
			}
			code, req = protocol.AdoptAccounts, new(protocol.SealedAccounts)
			if err := s.call(ctx, batch.from.broker, protocol.SealAccounts, &names, req); err != nil {
				return failedOn(ctx, batch.from.broker, err)
			}
		}
		if err := s.call(ctx, c.target.broker, code, req, nil); err != nil {
			return failedOn(ctx, c.target.broker, err)
		}
	}
	return nil
}

// ExposesSecrets reports whether the plan has read secret keys, which Apache's brokers do not seal.
func (c *SetupCopy) ExposesSecrets() bool { return c.exposes }

// accountsOf returns none for a broker that lets everybody in. risks name what of them Contrail
// cannot take over.
func (s *Service) accountsOf(ctx context.Context, u *setup) (users []protocol.User, risks []string, err error) {
	switch {
	case !u.apache:
		err = s.get(ctx, u.broker, protocol.DescribeUsers, nil, &users)
	case u.settings["authenticationEnabled"] == "true":
		users, err = s.apacheUsers(ctx, u)
	case u.settings["aclEnable"] == "true":
		users, risks, err = s.apachePlainUsers(ctx, u.broker)
	}
	return users, risks, err
}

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
