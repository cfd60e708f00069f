package admin

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
)

// User is an account as some brokers have it, without its secret key.
type User struct {
	protocol.User
	Brokers []string `json:"brokers"`
}

// Users returns all accounts, by name. Each broker has its own, so an account on which they
// disagree comes once for each version.
func (s *Service) Users(ctx context.Context) ([]User, error) { return s.users(ctx, "") }

// User is [Service.Users] for one account, which some broker must have.
func (s *Service) User(ctx context.Context, name string) (versions []User, err error) {
	if name != "" {
		versions, err = s.users(ctx, name)
	}
	if err == nil && len(versions) == 0 {
		err = fmt.Errorf("there is no account %q; letter case matters", name)
	}
	return versions, err
}

func (s *Service) users(ctx context.Context, only string) (all []User, err error) {
	answers, err := ask(ctx, s, nil, func(b link.Broker) (users []protocol.User, err error) {
		err = s.get(ctx, b, protocol.DescribeUsers, field("name", only), &users)
		return users, err
	})
	byName := make(map[string][]User)
	for _, a := range answers {
		for _, u := range a.value {
			versions := byName[u.Name]
			if i := slices.IndexFunc(versions, func(known User) bool { return reflect.DeepEqual(known.User, u) }); i >= 0 {
				versions[i].Brokers = append(versions[i].Brokers, a.broker.Name)
			} else {
				byName[u.Name] = append(versions, User{u, []string{a.broker.Name}})
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name]...)
	}
	return all, err
}

// ChangeUsers returns the brokers that took a change of accounts. Each takes it whole or not at all.
func (s *Service) ChangeUsers(ctx context.Context, change *protocol.UserChange) ([]string, error) {
	return s.change(ctx, nil, func(b link.Broker) error { return s.call(ctx, b, protocol.ChangeUsers, change, nil) })
}
