package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
)

// operation is one run of an operator's command.
type operation struct {
	cmd     *cobra.Command
	ctx     context.Context
	args    []string
	cluster *link.Client
	admin   *admin.Service
	out     *printer
	json    bool
}

// operate completes cmd with the flags that all operators' commands have. Its arguments are those
// that its Use names, and the ones called TOPIC, SOURCE or GROUP are completed by the shell.
func operate(cmd *cobra.Command, run func(*operation) error) *cobra.Command {
	var asJSON bool
	var broker string
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	cmd.Flags().StringVar(&broker, "broker", "", "only on the broker of this `NAME`")
	addNameServerFlag(cmd)
	params := strings.Fields(cmd.Use)[1:]
	if at := slices.IndexFunc(params, func(word string) bool { return word[0] == '-' }); at >= 0 {
		params = params[:at]
	}
	cmd.Args = func(_ *cobra.Command, args []string) error { return checkArguments(params, args) }
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(params) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, strings.Trim(params[len(args)], "[]"))
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "broker"); err != nil {
			return err
		}
		cluster, err := connect(cmd)
		if err != nil {
			return err
		}
		defer cluster.Close()
		o := &operation{cmd, cmd.Context(), args, cluster, admin.New(cluster).On(broker), newPrinter(cmd), asJSON}
		err = run(o)
		unwritten := o.out.flush()
		return cmp.Or(reportFailures(cmd, err), unwritten) // A closed output passes for success, and must hide no failure.
	}
	return cmd
}

func checkArguments(params, args []string) error {
	for i, param := range params {
		if i >= len(args) && param[0] != '[' {
			return fmt.Errorf("give the %s", strings.TrimSuffix(param, "..."))
		}
		if i < len(args) && args[i] == "" {
			return fmt.Errorf("%s is empty", strings.Trim(param, "[]."))
		}
	}
	if len(args) > len(params) && (len(params) == 0 || !strings.HasSuffix(params[len(params)-1], "...")) {
		return fmt.Errorf("%q is one argument too many", args[len(params)])
	}
	return nil
}

// reportFailures names the brokers that failed, and returns any other error as it is.
func reportFailures(cmd *cobra.Command, err error) error {
	failed, ok := errors.AsType[*admin.BrokersError](err)
	if !ok {
		return err
	}
	status := exitFailed
	for _, f := range failed.Failures {
		switch {
		case f.Silent():
			status = exitIncomplete
			notef(cmd, "%v did not answer: %s", f.Broker, explain(f.Err))
		case errors.Is(f.Err, admin.ErrExists):
			notef(cmd, "%v: %v; change them with '%s update'", f.Broker, f.Err, cmd.Parent().CommandPath())
		default:
			notef(cmd, "%v: %s", f.Broker, explain(f.Err))
		}
	}
	return reportedError(status)
}

// noteAfterf is [notef] for a remark on the results so far, which a terminal must show first.
func (o *operation) noteAfterf(format string, args ...any) {
	_ = o.out.flush() // The last flush fails likewise.
	notef(o.cmd, format, args...)
}

func (o *operation) print(t *table, indent string) { o.out.write(t.appendTo(o.out.buffer(), indent)) }

// list prints a line of JSON for each item, or else a table with row's cells for each.
func list[T any](o *operation, items []T, t *table, row func(*T) []any) {
	for i := range items {
		if o.json {
			o.out.writeJSON(&items[i])
		} else {
			t.add(row(&items[i])...)
		}
	}
	if !o.json && len(items) > 0 {
		o.print(t, "")
	}
}

// changed prints what was done to which brokers, if to any.
func (o *operation) changed(result, name string, brokers []string, err error) error {
	switch {
	case len(brokers) == 0:
	case o.json:
		o.out.writeJSON(struct {
			Name    string   `json:"name"`
			Result  string   `json:"result"`
			Brokers []string `json:"brokers"`
		}{name, result, brokers})
	default:
		o.out.linef("%s %s on %s", result, name, strings.Join(brokers, ", "))
	}
	return err
}
