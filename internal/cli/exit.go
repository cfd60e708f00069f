package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
)

const (
	exitDone       = 0
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
)

// usageError is a fault of the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// reportedError ends a command that has said everything already. Its value is the exit status.
type reportedError int

func (e reportedError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// errOutputClosed means that the reader of our results has had enough, as head does.
var errOutputClosed = errors.New("standard output was closed")

// resultWriter tells the failures of standard output from those of a connection.
type resultWriter struct{ io.Writer }

func (w resultWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if isBrokenPipe(err) {
		err = errOutputClosed
	}
	return n, err
}

// exitStatus reports how cmd ended.
func exitStatus(cmd *cobra.Command, err error) int {
	if err == nil || errors.Is(err, errOutputClosed) {
		return exitDone
	}
	if status, ok := errors.AsType[reportedError](err); ok {
		return int(status)
	}
	for line := range strings.Lines(explain(err)) {
		if line = strings.TrimSpace(line); line != "" {
			notef(cmd, "%s", line)
		}
	}
	if _, ok := errors.AsType[usageError](err); ok {
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// explain adds the fix to the errors whose fix is a command or a flag.
func explain(err error) string {
	// Causes from several name servers are joined as text.
	switch text := err.Error(); {
	case strings.Contains(text, "is not signed"):
		return text + "; this command reads them from " + accessKeyVariable + " and " + secretKeyVariable
	case strings.Contains(text, "x509: cannot validate certificate for"), strings.Contains(text, "x509: certificate is valid for"),
		strings.Contains(text, "x509: certificate is not valid for"):
		return text + "; the certificate must name the address that is dialled, and the one that a server makes for itself passes only with --tls-insecure"
	case strings.Contains(text, "x509:") && !strings.Contains(text, "has expired"):
		return text + "; name the server's authority with --tls-ca"
	case strings.Contains(text, "tls: certificate required"):
		return text + "; give yours with --tls-cert and --tls-key"
	case strings.Contains(text, "no name server answers") && (strings.Contains(text, "closed the connection") || strings.Contains(text, "reset by peer")):
		return text + "; if it takes only TLS, add --tls or --tls-ca"
	}
	if _, ok := errors.AsType[*link.NameServerError](err); ok {
		return err.Error() + "; start one with 'contrail serve', or point -n or " + nameServerVariable + " at yours"
	}
	if errors.Is(err, link.ErrNoBroker) {
		return err.Error() + "; start one with 'contrail serve --role broker -n HOST:PORT'"
	}
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return err.Error()
}
