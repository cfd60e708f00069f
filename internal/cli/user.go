package cli

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/plainacl"
	"github.com/contrailmq/contrail/internal/protocol"
)

func newUserCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "user",
		Short: "Manage accounts and their permissions",
		Long: `Manage the accounts of every broker that the name server knows.

An account's name is its access key. Changes need an administrator, whose keys are
read from CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY, and take effect at once.`,
		Example: `  contrail user create billing
  contrail user grant billing sub topic:orders group:billing
  contrail user import plain_acl.yml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newUserListCommand(), newUserShowCommand(), newUserCreateCommand(), newUserUpdateCommand(), newUserDeleteCommand(),
		newUserRuleCommand(protocol.GrantOp), newUserRuleCommand(protocol.RevokeOp), newUserImportCommand())
	for _, sub := range cmd.Commands() {
		addNameServerFlag(sub)
		sub.Flags().String("broker", "", "ask only the broker of this `NAME`")
	}
	return cmd
}

// secretOptions say where an account's secret key comes from. No flag takes one, since other
// users of the machine can read a command line.
type secretOptions struct{ stdin, generate, json bool }

func (o *secretOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.stdin, "secret-stdin", false, "read the secret key from standard input")
	cmd.Flags().BoolVar(&o.json, "json", false, "print a generated secret key as JSON, with the name")
}

// apply prints a generated secret if any broker may have taken it: there is no later chance.
func (o *secretOptions) apply(cmd *cobra.Command, change *protocol.UserChange, done string) (err error) {
	if o.stdin {
		if change.Secret, err = readSecret(cmd); err != nil {
			return err
		}
	} else if o.generate {
		change.Secret = rand.Text()
	}
	taken, err := changeUsers(cmd, change, done)
	if !taken || o.stdin || !o.generate {
		return err
	}
	notef(cmd, "this is its secret key, which is shown only now:")
	out := newPrinter(cmd)
	if o.json {
		out.writeJSON(map[string]string{"name": change.Name, "secret": change.Secret})
	} else {
		out.write([]byte(change.Secret + "\n"))
	}
	if flushErr := out.flush(); flushErr != nil {
		return fmt.Errorf("the secret key could not be printed (%s); make another with 'contrail user update --new-secret'", flushErr.Error())
	}
	return err
}

func readSecret(cmd *cobra.Command) (string, error) {
	const longerThanAny = 4096
	var text []byte
	var err error
	if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		notef(cmd, "type the secret key, which is not shown:")
		text, err = term.ReadPassword(int(file.Fd()))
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
	secret, admin := secretOptions{generate: true}, false
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create an account with no permissions, and print its new secret key",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return secret.apply(cmd, &protocol.UserChange{Operation: protocol.CreateUserOp, Name: args[0], Admin: &admin}, "created "+args[0])
		},
	}
	secret.addFlags(cmd)
	cmd.Flags().BoolVar(&admin, "admin", false, "let it do everything, and manage accounts")
	return cmd
}

func newUserUpdateCommand() *cobra.Command {
	var secret secretOptions
	var admin, disable, enable bool
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change an account's secret key, status or rank",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			change := protocol.UserChange{Operation: protocol.UpdateUserOp, Name: args[0]}
			if cmd.Flags().Changed("admin") {
				change.Admin = &admin
			}
			if disable || enable {
				change.Disabled = &disable
			}
			if change.Admin == nil && change.Disabled == nil && !secret.stdin && !secret.generate {
				return usagef("say what to change: --new-secret, --secret-stdin, --disable, --enable, --admin or --admin=false")
			}
			return secret.apply(cmd, &change, "updated "+args[0])
		},
	}
	secret.addFlags(cmd)
	cmd.Flags().BoolVar(&secret.generate, "new-secret", false, "replace its secret key with a generated one, and print that")
	cmd.Flags().BoolVar(&admin, "admin", false, "make it an administrator, or with =false no longer one")
	cmd.Flags().BoolVar(&disable, "disable", false, "refuse its requests, and keep its rules")
	cmd.Flags().BoolVar(&enable, "enable", false, "undo --disable")
	cmd.MarkFlagsMutuallyExclusive("disable", "enable")
	cmd.MarkFlagsMutuallyExclusive("new-secret", "secret-stdin")
	return cmd
}

func newUserDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an account and its rules",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := changeUsers(cmd, &protocol.UserChange{Operation: protocol.DeleteUserOp, Name: args[0]}, "deleted "+args[0])
			return err
		},
	}
}

func newUserRuleCommand(op protocol.UserOperation) *cobra.Command {
	var rule protocol.Rule
	cmd := &cobra.Command{
		Use:   string(op) + " NAME ACTION[,ACTION]... RESOURCE...",
		Short: "Take actions out of an account's rules on exactly these resources",
		Args:  cobra.MinimumNArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("from") && len(rule.Sources) == 0 {
				return usagef("--from is empty; give it an address or leave it out")
			}
			change := protocol.UserChange{Operation: op, Name: args[0]}
			rule.Actions = strings.Split(args[1], ",")
			for _, rule.Resource = range args[2:] {
				if _, err := access.ParseRule(rule); err != nil {
					return usageError{err}
				}
				change.Rules = append(change.Rules, rule)
			}
			_, err := changeUsers(cmd, &change, "changed the rules of "+args[0])
			return err
		},
	}
	denial := "take away a denial, and not a permission"
	if op == protocol.GrantOp {
		cmd.Short, denial = "Allow, or deny, actions on resources", "deny the actions, whatever a wider rule allows"
		cmd.Flags().StringSliceVar(&rule.Sources, "from", nil, "only from this `ADDRESS` or CIDR range; may be repeated")
	}
	cmd.Flags().BoolVar(&rule.Deny, "deny", false, denial)
	cmd.Long = cmd.Short + `.

ACTION is pub, sub, get, list, create, update, delete or all.
RESOURCE is topic:NAME, group:NAME, cluster:NAME or *; a NAME may end in *.
A producer needs pub on its topic, and a consumer sub on its topic and its group.`
	cmd.Example = fmt.Sprintf("  contrail user %[1]s shop pub topic:orders\n  contrail user %[1]s support get 'topic:*' 'group:*'", op)
	return cmd
}

func newUserImportCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Create or replace the accounts in a plain_acl.yml; - is standard input",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := readPlainACL(cmd, args[0])
			if err != nil {
				return err
			}
			for _, warning := range file.Warnings {
				notef(cmd, "warning: %s: %s", args[0], warning)
			}
			if !dryRun {
				_, err = changeUsers(cmd, &protocol.UserChange{Operation: protocol.ImportOp, Users: file.Users}, "imported "+counted(len(file.Users), "account"))
				return err
			}
			out := newPrinter(cmd)
			for _, u := range file.Users {
				out.write(appendUser(out.buffer(), &u))
			}
			return out.flush()
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the accounts and their rules, and change nothing")
	return cmd
}

func readPlainACL(cmd *cobra.Command, path string) (*plainacl.File, error) {
	source := cmd.InOrStdin()
	if path != "-" {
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
