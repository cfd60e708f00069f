package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

func addYesFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	return cmd
}

// confirm asks at a terminal. Anywhere else it needs --yes, so that no script destroys by accident.
func (o *operation) confirm(format string, args ...any) error {
	if yes, _ := o.cmd.Flags().GetBool("yes"); yes {
		return nil
	}
	consequence := fmt.Sprintf(format, args...)
	if err := o.out.flush(); err != nil {
		return fmt.Errorf("nothing was changed: %v", err) //nolint:errorlint // A closed output must not pass for success here.
	}
	if _, ok := terminal(o.cmd.InOrStdin()); !ok {
		return usagef("%s; add --yes to go ahead", consequence)
	}
	_, _ = o.cmd.ErrOrStderr().Write(append(appendSafe(nil, consequence), ". Go ahead? [y/N] "...))
	if !saysYes(o.ctx, o.cmd.InOrStdin()) {
		return errors.New("nothing was changed")
	}
	return nil
}

// saysYes leaves its reader behind if ctx ends first, since a terminal cannot be interrupted.
func saysYes(ctx context.Context, in io.Reader) bool {
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}

// acceptRisks prints them, and asks unless nothing is to be changed.
func (o *operation) acceptRisks(risks []string, dryRun bool) error {
	for _, risk := range risks {
		notef(o.cmd, "risk: %s", risk)
	}
	if len(risks) == 0 || dryRun {
		return nil
	}
	return o.confirm("clients may be affected by the risks above")
}
