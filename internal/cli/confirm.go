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

// yes reports whether --yes was given.
func (o *operation) yes() bool {
	yes, _ := o.cmd.Flags().GetBool("yes")
	return yes
}

// confirm asks at a terminal. Anywhere else it needs --yes, so that no script destroys by accident.
func (o *operation) confirm(format string, args ...any) error {
	if o.yes() {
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

// confirmCount is confirm for a consequence that was counted on the brokers, with the error of that count.
func (o *operation) confirmCount(countErr error, format string, args ...any) error {
	if countErr != nil {
		format += "; a broker did not answer, and what it holds is not counted"
	}
	return o.confirm(format, args...)
}

func saysYes(ctx context.Context, in io.Reader) bool {
	answer, _ := awaitInput(ctx, func() ([]byte, error) { return bufio.NewReader(in).ReadBytes('\n') })
	word := strings.ToLower(strings.TrimSpace(string(answer)))
	return word == "y" || word == "yes"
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
