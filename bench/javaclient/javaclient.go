// Package javaclient loads a broker with the official Java client, in a JVM that stays up between
// turns so that it stays compiled.
package javaclient

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/interop/apache"
)

//go:embed Load.java
var source []byte

// Client is a producer and a consumer group on one topic. It takes one turn at a time.
type Client struct {
	cmd     *exec.Cmd
	orders  io.Writer
	answers *bufio.Reader
	log     string
}

// Start runs the client until ctx ends or it is closed. Its files go to dir.
func Start(ctx context.Context, dir, nameServer, topic string) (*Client, error) {
	in, err := apache.Install(ctx)
	if err != nil {
		return nil, err
	}
	program := filepath.Join(dir, "Load.java")
	if err := os.WriteFile(program, source, 0o644); err != nil {
		return nil, err
	}
	c := &Client{cmd: in.Java(ctx, dir, "-Xmx1g", program, nameServer, topic), log: filepath.Join(dir, topic+".out")}
	log, err := os.Create(c.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // Only the child writes, through its own copy.
	c.cmd.Stderr = log
	if c.orders, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = bufio.NewReader(answers)
	return c, c.cmd.Start()
}

// Flow has 32 threads send messages of 1 KiB for that long, and a push consumer take them.
// The result's time runs until the last is consumed.
func (c *Client) Flow(length time.Duration) (loadgen.Result, error) {
	return c.ask(fmt.Sprint("flow ", length.Milliseconds()))
}

// Rebalance stops one of four consumers. The result's time runs until a message sent to each
// queue has been consumed by the others.
func (c *Client) Rebalance() (loadgen.Result, error) { return c.ask("rebalance") }

func (c *Client) ask(order string) (result loadgen.Result, err error) {
	if _, err = fmt.Fprintln(c.orders, order); err == nil {
		_, err = fmt.Fscanln(c.answers, &result.Done, &result.Elapsed)
	}
	if err != nil {
		text, readErr := os.ReadFile(c.log)
		return result, errors.Join(fmt.Errorf("the Java client failed at %q: %w\n%s", order, err, text), readErr)
	}
	return result, nil
}

// Close ends the JVM.
func (c *Client) Close() {
	_ = c.cmd.Process.Kill() // It fails only if the process has ended.
	_ = c.cmd.Wait()         // It reports the kill.
}
