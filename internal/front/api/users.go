package api

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/protocol"
)

type userName struct {
	Name string `path:"name" json:"-"`
}

type userPage struct {
	Items []admin.User `json:"items"`
	Total int          `json:"total"`
}

func listUsers(c *call, in *listing) (out userPage, _ error) {
	all, err := c.admin.Users(c.ctx)
	if err := c.tolerate(err, len(all) > 0); err != nil {
		return out, err
	}
	out.Items, out.Total, err = choose(in, all, func(u *admin.User) string { return u.Name })
	return out, err
}

type changedUser struct {
	changed
	Secret string `json:"secret,omitempty" doc:"A generated secret key, which is shown only now"`
}

// changeSecretly gives a generated secret if any broker may have taken it: there is no later chance.
func changeSecretly(c *call, change *protocol.UserChange, generate bool) (out changedUser, _ error) {
	if generate {
		change.Secret = rand.Text()
		out.Secret = change.Secret
	}
	brokers, err := c.admin.ChangeUsers(c.ctx, change)
	failed, _ := errors.AsType[*admin.BrokersError](err)
	out.Brokers = list(brokers)
	return out, c.tolerate(err, len(brokers) > 0 || generate && failed != nil && slices.ContainsFunc(failed.Failures, admin.Failure.Silent))
}

type newUser struct {
	Name   string `json:"name" required:"true" doc:"Its access key"`
	Secret string `json:"secret" doc:"Its secret key; by default one is generated"`
	Admin  bool   `json:"admin"`
}

func createUser(c *call, in *newUser) (changedUser, error) {
	return changeSecretly(c, &protocol.UserChange{Operation: protocol.CreateUserOp, Name: in.Name, Secret: in.Secret, Admin: &in.Admin}, in.Secret == "")
}

type userChange struct {
	userName
	Secret    string `json:"secret"`
	NewSecret bool   `json:"newSecret" doc:"Replace its secret key with a generated one"`
	Admin     *bool  `json:"admin"`
	Disabled  *bool  `json:"disabled"`
}

func updateUser(c *call, in *userChange) (changedUser, error) {
	if in.NewSecret && in.Secret != "" || *in == (userChange{userName: in.userName}) {
		return changedUser{}, invalidf("give what to change: admin, disabled, and secret or newSecret")
	}
	return changeSecretly(c, &protocol.UserChange{Operation: protocol.UpdateUserOp, Name: in.Name, Secret: in.Secret, Admin: in.Admin, Disabled: in.Disabled}, in.NewSecret)
}

func deleteUser(c *call, in *userName) (changed, error) {
	return c.changed(c.admin.ChangeUsers(c.ctx, &protocol.UserChange{Operation: protocol.DeleteUserOp, Name: in.Name}))
}

type ruleChange struct {
	userName
	Rules []protocol.Rule `json:"rules" required:"true"`
}

func changeRules(op protocol.UserOperation) func(*call, *ruleChange) (changed, error) {
	return func(c *call, in *ruleChange) (changed, error) {
		if len(in.Rules) == 0 {
			return changed{}, invalidf(`give rules, such as [{"resource": "Topic:orders", "actions": ["Pub"]}]`)
		}
		return c.changed(c.admin.ChangeUsers(c.ctx, &protocol.UserChange{Operation: op, Name: in.Name, Rules: in.Rules}))
	}
}
