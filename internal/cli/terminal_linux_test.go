package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestAnInterruptedPromptForASecretLeavesTheTerminalEchoing(t *testing.T) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer keyboard.Close() // It ends the read that was left behind.
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	stdin, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	fd := int(stdin.Fd())
	echoes := func() bool {
		state, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return err == nil && state.Lflag&unix.ECHO != 0
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() {
		for echoes() && ctx.Err() == nil { // A terminal tells nobody of a change.
			time.Sleep(time.Millisecond)
		}
		interrupt()
	}()
	var out strings.Builder
	status := Run(ctx, []string{"user", "create", "shop", "--secret-stdin", "-n", "127.0.0.1:1"}, stdin, &out, &out)
	if status != exitFailed || !strings.Contains(out.String(), "interrupted") || !echoes() {
		t.Errorf("it ended with %d and echo %v:\n%s", status, echoes(), &out)
	}
}
