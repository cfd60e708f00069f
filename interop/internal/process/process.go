// Package process runs a server as a child process, waits until its output
// says that it is ready, and ends it by its id.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"
)

// stopPatience is how long a server may take to leave after SIGTERM.
const stopPatience = time.Minute

// A Process is a running or finished child. It is safe for concurrent use.
type Process struct {
	cmd    *exec.Cmd
	done   chan struct{}
	killed atomic.Bool
}

// Start runs cmd with its output appended to the file logPath, and returns
// once the new output matches ready. ctx bounds the start only.
func Start(ctx context.Context, cmd *exec.Cmd, logPath string, ready *regexp.Regexp) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // only the child writes, through its own copy
	earlier, err := log.Stat()
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	DieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(p.done)
	}()
	if err := p.awaitOutput(ctx, logPath, earlier.Size(), ready); err != nil {
		return nil, errors.Join(fmt.Errorf("%w; its output ends:\n%s", err, Tail(logPath)), p.Kill())
	}
	return p, nil
}

// awaitOutput polls a file instead of reading a pipe, so that a server under
// measurement never waits for its parent to drain its output.
func (p *Process) awaitOutput(ctx context.Context, logPath string, from int64, ready *regexp.Regexp) error {
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for {
		output, err := os.ReadFile(logPath)
		if err != nil {
			return err
		}
		if ready.Match(output[min(from, int64(len(output))):]) {
			return nil
		}
		select {
		case <-tick.C:
		case <-p.done:
			return fmt.Errorf("ended before it was ready (%v)", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("not ready: %w", ctx.Err())
		}
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// ExitCode waits for the process to end and returns its status, which is -1
// if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and waits. A process that does not leave is killed, and
// that is an error.
func (p *Process) Stop() error {
	if err := p.signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.done:
		return nil
	case <-time.After(stopPatience):
		return errors.Join(fmt.Errorf("process %d still ran %v after SIGTERM", p.PID(), stopPatience), p.Kill())
	}
}

// Kill sends SIGKILL and waits. It is harmless on a process that has ended.
func (p *Process) Kill() error {
	p.killed.Store(true)
	if err := p.signal(os.Kill); err != nil {
		return err
	}
	<-p.done
	return nil
}

// Killed reports whether Kill has been called.
func (p *Process) Killed() bool { return p.killed.Load() }

func (p *Process) signal(sig os.Signal) error {
	if err := p.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("signal process %d: %w", p.PID(), err)
	}
	return nil
}

// Tail returns the last lines of a log, or why it cannot, for error messages.
func Tail(logPath string) string {
	output, err := os.ReadFile(logPath)
	if err != nil {
		return err.Error()
	}
	lines := bytes.SplitAfter(output, []byte("\n"))
	return string(bytes.Join(lines[max(0, len(lines)-30):], nil))
}
