package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/protocol"
)

// accountsPerRequest keeps the largest accounts within a frame.
const accountsPerRequest = 20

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
