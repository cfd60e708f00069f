package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
)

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

// isUncertain reports whether a change that failed may still have been made somewhere.
func isUncertain(err error) bool {
	failed, ok := errors.AsType[*admin.BrokersError](err)
	return ok && slices.ContainsFunc(failed.Failures, admin.Failure.Silent) || errors.Is(err, context.Canceled)
}

func readSecret(cmd *cobra.Command) (string, error) {
	const longerThanAny = 4096
	var text []byte
	var err error
	if fd, ok := terminal(cmd.InOrStdin()); ok {
		notef(cmd, "type the secret key, which is not shown:")
		text, err = readUnseen(cmd.Context(), fd)
	} else {
		text, err = awaitInput(cmd.Context(), func() ([]byte, error) {
			return io.ReadAll(io.LimitReader(decodeByMark(cmd.InOrStdin()), longerThanAny))
		})
	}
	secret := strings.TrimSpace(strings.TrimPrefix(string(text), byteOrderMark))
	if err == nil && secret == "" {
		err = usagef("--secret-stdin found no secret key on standard input")
	}
	return secret, err
}

// warnOfPlainSecrets warns if others could have read the secret keys sent to or by some brokers.
func (o *operation) warnOfPlainSecrets(names []string) {
	if o.cluster.Config().Dialer.TLS != nil {
		return
	}
	brokers, _ := o.cluster.Brokers(o.ctx) // The change stands without the warning.
	if slices.ContainsFunc(brokers, func(b link.Broker) bool {
		addr, _ := netip.ParseAddrPort(b.Addr)
		return slices.Contains(names, b.Name) && !addr.Addr().IsLoopback()
	}) {
		notef(o.cmd, "warning: secret keys have crossed the network in plain text; use --tls")
	}
}
