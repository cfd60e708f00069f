//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// spawn runs a program as the process of s, and returns when all of s's addresses accept.
func (s *server) spawn(ctx context.Context, dir, program string, args ...string) error {
	// A file and not a pipe, so that the server never waits for us to read.
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }() // Only the child writes, through its own copy.
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, append(os.Environ(), s.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	alive, ended := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		ended()
	}()
	s.pids = []int{cmd.Process.Pid}
	s.respawn = func(ctx context.Context) error { return s.spawn(ctx, dir, program, args...) }
	s.kill = func() error {
		_ = cmd.Process.Kill() // It fails only if the process has ended.
		<-alive.Done()
		// An interrupt from the terminal reaches the child too.
		if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() == syscall.SIGKILL ||
			status.Signal() == syscall.SIGINT || cmd.ProcessState.Success() {
			return nil
		}
		text, _ := os.ReadFile(output.Name())
		return fmt.Errorf("%s ended by itself (%v):\n%s", filepath.Base(program), cmd.ProcessState, text)
	}
	s.stop = func(ctx context.Context) error {
		_ = cmd.Process.Signal(syscall.SIGTERM) // As above.
		select {
		case <-alive.Done():
			return s.kill() // It says whether the end was clean.
		case <-ctx.Done():
			return fmt.Errorf("stop %s: %w", filepath.Base(program), ctx.Err())
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(alive, cancel)()
	for _, addr := range []string{s.broker.Addr, s.nameServer, s.pprof} {
		if addr != "" && !awaitListener(ctx, addr) {
			return errors.Join(fmt.Errorf("nothing listens at %s", addr), s.kill())
		}
	}
	return nil
}

func awaitListener(ctx context.Context, addr string) bool {
	for poll := time.Tick(time.Millisecond); ctx.Err() == nil; <-poll {
		if socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr); err == nil {
			_ = socket.Close()
			return true
		}
	}
	return false
}
