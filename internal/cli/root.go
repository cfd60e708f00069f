// Package cli is the contrail command. It turns arguments into calls of the server, the client and
// the lookup service, and their results into text; it holds no rules of its own.
//
// Results go to standard output and everything else to standard error. Text that came from a
// message or a server is escaped before it reaches either, so that it cannot drive a terminal.
package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/version"
)

// Run carries out one command line, without the program's name, and returns its exit status.
// Ending ctx asks the command to finish what it has begun, and stop.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // Cobra takes nil to mean os.Args.
	root.SetIn(stdin)
	root.SetOut(resultWriter{stdout})
	root.SetErr(stderr)
	// Whatever cobra refuses before a command runs is wrong usage.
	started := false
	whenRun(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = usageError{err}
	}
	return exitStatus(cmd, err)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "contrail",
		Short: "A message broker for Apache RocketMQ's clients that can say what became of every message",
		Long: `Contrail is a message broker that Apache RocketMQ's clients use unchanged.

CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY sign its requests.

Exit status: 0 done, 1 failed or nothing found, 2 wrong usage,
3 incomplete (a broker did not answer).`,
		Example: `  contrail serve
  contrail send orders 'close order 1042' --key order-1042
  contrail find order-1042
  contrail why order-1042
  contrail tail orders
  contrail doctor`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newServeCommand(), newSendCommand(), newTailCommand(), newFindCommand(), newBenchCommand())
	root.AddCommand(newWhyCommand(), newRedeliverCommand(), newDLQCommand(), newUserCommand())
	root.AddCommand(newTopicCommand(), newGroupCommand(), newClusterCommand(), newStoreCommand(), newDoctorCommand(), newVersionCommand())
	addCompletions(root)
	return root
}

// whenRun makes cmd and the commands below it call hook just before their own work.
func whenRun(cmd *cobra.Command, hook func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			hook()
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		whenRun(sub, hook)
	}
}

// newParentCommand returns a command that only holds others.
func newParentCommand(use, short, example string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: example, RunE: func(*cobra.Command, []string) error { return nil }}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, child := range cmd.Commands() {
			names = append(names, child.Name())
		}
		if len(args) > 0 {
			return fmt.Errorf("%q is not one of %s", args[0], strings.Join(names, ", "))
		}
		return fmt.Errorf("give one of %s", strings.Join(names, ", "))
	}
	cmd.FParseErrWhitelist.UnknownFlags = true // They are those of a child whose name is mistyped.
	cmd.AddCommand(children...)
	return cmd
}
