package cli

import (
	"context"
	"errors"
	"os"

	"golang.org/x/term"
)

// terminal returns the descriptor of a standard stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	if results, wrapped := stream.(resultWriter); wrapped {
		stream = results.Writer
	}
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// awaitInput leaves read behind if ctx ends first, since a read of standard input cannot be interrupted.
func awaitInput(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// readUnseen reads a line that the terminal does not echo. It echoes again afterwards, also if ctx ends.
func readUnseen(ctx context.Context, fd int) ([]byte, error) {
	before, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	text, err := awaitInput(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
	return text, errors.Join(err, term.Restore(fd, before))
}
