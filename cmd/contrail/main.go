// Contrail is a message broker that Apache RocketMQ's clients use unchanged, and the command line
// that goes with it. Run "contrail --help" for the commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/cli"
)

func main() {
	// A closed pipe becomes a failed write, so that a server does not die with its log's reader.
	signal.Ignore(syscall.SIGPIPE)

	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		stop()
		awaitSecond(first, signals)
		os.Exit(1)
	}()
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// awaitSecond ignores echoes of the first signal: timeout(1) sends its one both to us and to our
// process group, and a wrapper may pass on a Ctrl-C that we got too.
func awaitSecond(first os.Signal, signals <-chan os.Signal) {
	echoesUntil := time.Now().Add(250 * time.Millisecond)
	for next := range signals {
		if next != first || time.Now().After(echoesUntil) {
			return
		}
	}
}
