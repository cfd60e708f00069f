package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/protocol"
)

func newUserCommand() *cobra.Command {
	cmd := newParentCommand("user", "Manage accounts and their permissions", `  contrail user create billing
  contrail user grant billing sub topic:orders group:billing
  contrail user import plain_acl.yml`,
		newUserListCommand(), newUserShowCommand(), newUserCreateCommand(), newUserUpdateCommand(), newUserDeleteCommand(),
		newUserRuleCommand(protocol.GrantOp), newUserRuleCommand(protocol.RevokeOp), newUserImportCommand())
	cmd.Long = `Manage the accounts of every broker that the name server knows.

An account's name is its access key. Changes need an administrator, whose keys are
read from CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY, and take effect at once.`
	return cmd
}

// changeUsers returns the brokers that took a change, and warns if others could read its secret keys.
func (o *operation) changeUsers(change *protocol.UserChange) ([]string, error) {
	done, err := o.admin.ChangeUsers(o.ctx, change)
	if len(done) > 0 && (change.Secret != "" || len(change.Users) > 0) {
		o.warnOfPlainSecrets(done)
	}
	return done, err
}

func (o *operation) changeUser(result string, change *protocol.UserChange) error {
	brokers, err := o.changeUsers(change)
	return o.changed(result, change.Name, brokers, err)
}

func newUserCreateCommand() *cobra.Command {
	secret, isAdmin := secretOptions{generate: true}, false
	cmd := &cobra.Command{Use: "create NAME", Short: "Create an account with no permissions, and print its new secret key"}
	secret.addFlag(cmd)
	cmd.Flags().BoolVar(&isAdmin, "admin", false, "let it do everything, and manage accounts")
	return operate(cmd, func(o *operation) error {
		return secret.apply(o, "created", &protocol.UserChange{Operation: protocol.CreateUserOp, Name: o.args[0], Admin: &isAdmin})
	})
}

func newUserUpdateCommand() *cobra.Command {
	var secret secretOptions
	var isAdmin, disable, enable bool
	cmd := &cobra.Command{Use: "update NAME", Short: "Change an account's secret key, status or rank"}
	secret.addFlag(cmd)
	cmd.Flags().BoolVar(&secret.generate, "new-secret", false, "replace its secret key with a generated one, and print that")
	cmd.Flags().BoolVar(&isAdmin, "admin", false, "make it an administrator, or with =false no longer one")
	cmd.Flags().BoolVar(&disable, "disable", false, "refuse its requests, and keep its rules")
	cmd.Flags().BoolVar(&enable, "enable", false, "undo --disable")
	cmd.MarkFlagsMutuallyExclusive("disable", "enable")
	cmd.MarkFlagsMutuallyExclusive("new-secret", "secret-stdin")
	return operate(cmd, func(o *operation) error {
		change := protocol.UserChange{Operation: protocol.UpdateUserOp, Name: o.args[0], Admin: given(cmd, "admin", &isAdmin)}
		if disable || enable {
			change.Disabled = &disable
		}
		if change.Admin == nil && change.Disabled == nil && !secret.stdin && !secret.generate {
			return usagef("say what to change: --new-secret, --secret-stdin, --disable, --enable, --admin or --admin=false")
		}
		return secret.apply(o, "updated", &change)
	})
}

// newUserDeleteCommand looks nothing up first, so that a broker which is down delays no other.
func newUserDeleteCommand() *cobra.Command {
	return operate(addYesFlag(&cobra.Command{Use: "delete NAME", Short: "Delete an account and its rules"}), func(o *operation) error {
		if err := o.confirm("this deletes the account %s with its secret key and rules, and cuts off its clients at once", o.args[0]); err != nil {
			return err
		}
		return o.changeUser("deleted", &protocol.UserChange{Operation: protocol.DeleteUserOp, Name: o.args[0]})
	})
}

func newUserRuleCommand(op protocol.UserOperation) *cobra.Command {
	var rule protocol.Rule
	cmd := &cobra.Command{Use: string(op) + " NAME ACTIONS RESOURCE...", Short: "Take actions out of an account's rules on exactly these resources"}
	denial := "take away a denial, and not a permission"
	if op == protocol.GrantOp {
		cmd.Short, denial = "Allow, or deny, actions on resources", "deny the actions, whatever a wider rule allows"
		cmd.Flags().StringSliceVar(&rule.Sources, "from", nil, "only from this `ADDRESS` or CIDR range; may be repeated")
	}
	cmd.Flags().BoolVar(&rule.Deny, "deny", false, denial)
	cmd.Long = cmd.Short + `.

ACTIONS are pub, sub, get, list, create, update, delete or all, with commas between.
RESOURCE is topic:NAME, group:NAME, cluster:NAME or *; a NAME may end in *.
A producer needs pub on its topic, and a consumer sub on its topic and its group.`
	cmd.Example = fmt.Sprintf("  contrail user %[1]s shop pub topic:orders\n  contrail user %[1]s support get 'topic:*' 'group:*'", op)
	return operate(cmd, func(o *operation) error {
		if cmd.Flags().Changed("from") && len(rule.Sources) == 0 {
			return usagef("--from is empty; give it an address or leave it out")
		}
		change := protocol.UserChange{Operation: op, Name: o.args[0]}
		rule.Actions = strings.Split(o.args[1], ",")
		for _, rule.Resource = range o.args[2:] {
			if _, err := access.ParseRule(rule); err != nil {
				return usageError{err}
			}
			change.Rules = append(change.Rules, rule)
		}
		return o.changeUser("updated", &change)
	})
}
