package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// askBrokers puts a request to each broker, since each has accounts of its own, and gives visit the
// successes. One that fails does not stop the others; unsure counts those that gave no answer.
func askBrokers(cmd *cobra.Command, req *remoting.Command, visit func(link.Broker, *remoting.Command) error) (unsure int, err error) {
	if err := refuseEmpty(cmd, "broker"); err != nil {
		return 0, err
	}
	cluster, err := connect(cmd)
	if err != nil {
		return 0, err
	}
	defer cluster.Close()
	brokers, err := cluster.Brokers(cmd.Context())
	if err != nil || len(brokers) == 0 {
		return 0, cmp.Or(err, link.ErrNoBroker)
	}
	if only := cmd.Flags().Lookup("broker").Value.String(); only != "" {
		if brokers = slices.DeleteFunc(brokers, func(b link.Broker) bool { return b.Name != only }); len(brokers) == 0 {
			return 0, usagef("the name server knows no broker %q", only)
		}
	}
	status := exitDone
	for _, b := range brokers {
		resp, err := cluster.Call(cmd.Context(), b, req)
		if _, refused := errors.AsType[*link.ResponseError](err); err == nil {
			err = visit(b, resp)
		} else if !refused {
			unsure, status = unsure+1, exitIncomplete
		}
		if err != nil {
			notef(cmd, "%v: %s", b, explain(err))
			status = max(status, exitFailed)
		}
	}
	if status != exitDone {
		return unsure, reportedError(status)
	}
	return 0, nil
}

// changeUsers reports whether any broker may have taken the change.
func changeUsers(cmd *cobra.Command, change *protocol.UserChange, done string) (taken bool, err error) {
	body, err := json.Marshal(change)
	if err != nil {
		return false, err
	}
	var names []string
	exposed := false
	unsure, err := askBrokers(cmd, remoting.NewRequest(protocol.ChangeUsers, nil, body), func(b link.Broker, _ *remoting.Command) error {
		addr, _ := netip.ParseAddrPort(b.Addr)
		names, exposed = append(names, b.Name), exposed || !addr.Addr().IsLoopback()
		return nil
	})
	if len(names) > 0 {
		notef(cmd, "%s on %s", done, strings.Join(names, ", "))
	}
	if dialer, _ := givenDialer(cmd); exposed && dialer.TLS == nil && (change.Secret != "" || len(change.Users) > 0) {
		notef(cmd, "warning: secret keys have crossed the network in plain text; use --tls")
	}
	return len(names)+unsure > 0, err
}

// userLine is an account as some brokers have it. Brokers that disagree give several.
type userLine struct {
	protocol.User
	Brokers []string `json:"brokers"`
}

// printUsers prints one account, or with "" all.
func printUsers(cmd *cobra.Command, name string, asJSON bool, layout func(dst []byte, line *userLine, first bool) []byte) error {
	byName := make(map[string][]*userLine)
	req := remoting.NewRequest(protocol.DescribeUsers, remoting.Fields{}.With("name", name), nil)
	_, err := askBrokers(cmd, req, func(b link.Broker, resp *remoting.Command) error {
		var users []protocol.User
		err := json.Unmarshal(resp.Body, &users)
		for _, u := range users {
			lines := byName[u.Name]
			if i := slices.IndexFunc(lines, func(l *userLine) bool { return reflect.DeepEqual(l.User, u) }); i >= 0 {
				lines[i].Brokers = append(lines[i].Brokers, b.Name)
			} else {
				byName[u.Name] = append(lines, &userLine{u, []string{b.Name}})
			}
		}
		return err
	})
	switch {
	case err != nil || len(byName) > 0:
	case name != "":
		return fmt.Errorf("there is no account %q; letter case matters", name)
	default:
		notef(cmd, "there are no accounts, so everybody may do everything; to create the first, start the broker with %s and %s set", accessKeyVariable, secretKeyVariable)
	}
	out, first := newPrinter(cmd), true
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, line := range byName[name] {
			if asJSON {
				out.writeJSON(line)
			} else {
				out.write(layout(out.buffer(), line, first))
			}
			first = false
		}
	}
	return cmp.Or(out.flush(), err)
}

func newUserListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the accounts",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printUsers(cmd, "", asJSON, func(dst []byte, l *userLine, first bool) []byte {
				const layout = "%-24s  %-23s  %5v  %s"
				if first {
					dst = fmt.Appendf(dst, layout+"\n", "NAME", "KIND", "RULES", "BROKERS")
				}
				return append(appendSafe(dst, fmt.Sprintf(layout, l.Name, kindOfUser(&l.User), len(l.Rules), strings.Join(l.Brokers, ", "))), '\n')
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each account")
	return cmd
}

func newUserShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show an account and its rules",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usagef("NAME is empty")
			}
			return printUsers(cmd, args[0], asJSON, func(dst []byte, l *userLine, _ bool) []byte {
				return append(appendSafe(appendUser(dst, &l.User), "  on "+strings.Join(l.Brokers, ", ")), '\n')
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as a line of JSON")
	return cmd
}

func kindOfUser(u *protocol.User) string {
	kind := "user"
	if u.Admin {
		kind = "administrator"
	}
	if u.Disabled {
		kind += ", disabled"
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
