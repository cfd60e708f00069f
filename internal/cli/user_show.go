package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/protocol"
)

func newUserListCommand() *cobra.Command {
	return operate(&cobra.Command{Use: "list", Short: "List the accounts"}, func(o *operation) error {
		users, err := o.admin.Users(o.ctx)
		if err == nil && len(users) == 0 {
			notef(o.cmd, "there are no accounts, so everybody may do everything; to create the first, start the broker with %s and %s set",
				accessKeyVariable, secretKeyVariable)
		}
		list(o, users, newTable("NAME", "KIND", "RULES", "BROKERS"), func(u *admin.User) []any {
			return []any{u.Name, kindOfUser(&u.User), len(u.Rules), u.Brokers}
		})
		return err
	})
}

func newUserShowCommand() *cobra.Command {
	return operate(&cobra.Command{Use: "show NAME", Short: "Show an account and its rules"}, func(o *operation) error {
		versions, err := o.admin.User(o.ctx, o.args[0])
		for _, u := range versions {
			if o.json {
				o.out.writeJSON(u)
			} else {
				o.out.write(appendUser(o.out.buffer(), &u.User))
				o.out.linef("  on %s", strings.Join(u.Brokers, ", "))
			}
		}
		return err
	})
}

func kindOfUser(u *protocol.User) string {
	kind := "user"
	if u.Admin {
		kind = "administrator"
	}
	if u.Disabled {
		kind += ",disabled"
	}
	return kind
}

func appendUser(dst []byte, u *protocol.User) []byte {
	dst = append(appendSafe(dst, u.Name+": "+kindOfUser(u)), '\n')
	for _, r := range u.Rules {
		text := "  allow "
		if r.Deny {
			text = "  deny  "
		}
		text += strings.Join(r.Actions, ",") + " on " + r.Resource
		if len(r.Sources) > 0 {
			text += " from " + strings.Join(r.Sources, ", ")
		}
		if r.Default {
			text += ", where no other rule matches"
		}
		dst = append(appendSafe(dst, text), '\n')
	}
	return dst
}
