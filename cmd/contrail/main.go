// Contrail is a message broker that Apache RocketMQ's clients use unchanged, and the command line
// that goes with it. Run "contrail --help" for the commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/contrailmq/contrail/internal/cli"
)

func main() {
	// A closed pipe becomes a failed write, so that a server does not die with its log's reader.
	signal.Ignore(syscall.SIGPIPE)

	ctx, stop := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		stop()
		<-signals
		os.Exit(1)
	}()
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
