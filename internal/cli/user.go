package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plainacl"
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

// isUncertain reports whether a change that failed may still have been made somewhere.
func isUncertain(err error) bool {
	failed, ok := errors.AsType[*admin.BrokersError](err)
	return ok && slices.ContainsFunc(failed.Failures, admin.Failure.Silent) || errors.Is(err, context.Canceled)
}

// secretOptions say where an account's secret key comes from. No flag takes one, since other
// users of the machine can read a command line.
type secretOptions struct{ stdin, generate bool }

func (s *secretOptions) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.stdin, "secret-stdin", false, "read the secret key from standard input")
}

// apply prints a generated secret if any broker may have taken it: there is no later chance. It
// is then alone on standard output, for scripts.
func (s *secretOptions) apply(o *operation, result string, change *protocol.UserChange) (err error) {
	if s.stdin {
		if change.Secret, err = readSecret(o.cmd); err != nil {
			return err
		}
	}
	if s.stdin || !s.generate {
		return o.changeUser(result, change)
	}
	change.Secret = rand.Text()
	brokers, err := o.changeUsers(change)
	switch {
	case len(brokers) == 0 && !isUncertain(err):
		return err
	case o.json:
		o.out.writeJSON(map[string]any{"name": change.Name, "result": result, "brokers": append([]string{}, brokers...), "secret": change.Secret})
	default:
		if len(brokers) > 0 {
			notef(o.cmd, "%s %s on %s", result, change.Name, strings.Join(brokers, ", "))
		}
		notef(o.cmd, "this is the secret key of %s, which is shown only now:", change.Name)
		o.out.linef("%s", change.Secret)
	}
	if flushErr := o.out.flush(); flushErr != nil {
		o.out = newPrinter(o.cmd) // A closed output must not pass for success here.
		return fmt.Errorf("the secret key could not be printed (%s); make another with 'contrail user update --new-secret'", flushErr.Error())
	}
	return err
}

func readSecret(cmd *cobra.Command) (string, error) {
	const longerThanAny = 4096
	var text []byte
	var err error
	if fd, ok := terminal(cmd.InOrStdin()); ok {
		notef(cmd, "type the secret key, which is not shown:")
		text, err = term.ReadPassword(fd)
	} else {
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop)), longerThanAny))
	}
	secret := strings.TrimSpace(string(text))
	if err == nil && secret == "" {
		err = usagef("--secret-stdin found no secret key on standard input")
	}
	return secret, err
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

func newUserImportCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{Use: "import FILE", Short: "Create or replace the accounts in a plain_acl.yml; - is standard input"}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the accounts and their rules, and change nothing")
	operate(cmd, func(o *operation) error {
		file, err := readPlainACL(cmd, o.args[0])
		if err != nil {
			return err
		}
		for _, warning := range file.Warnings {
			notef(cmd, "warning: %s: %s", o.args[0], warning)
		}
		var brokers []string
		if !dryRun {
			brokers, err = o.changeUsers(&protocol.UserChange{Operation: protocol.ImportOp, Users: file.Users})
		}
		for _, u := range file.Users {
			switch u.Secret = ""; {
			case !dryRun:
				err = o.changed("imported", u.Name, brokers, err)
			case o.json:
				o.out.writeJSON(u)
			default:
				o.out.write(appendUser(o.out.buffer(), &u))
			}
		}
		return err
	})
	cmd.ValidArgsFunction = nil // The shell completes a file.
	return cmd
}

func readPlainACL(cmd *cobra.Command, path string) (*plainacl.File, error) {
	source := cmd.InOrStdin()
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	file, err := plainacl.Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}
