//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this binary on the PATH as contrail.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"contrail": main}) }

// node is a data directory and a set of free ports.
type node struct {
	*testing.T
	dir    string
	offset int
}

// newNode picks ports below those that the system hands out by itself.
func newNode(t *testing.T) *node {
	for {
		if n := (&node{t, t.TempDir(), 2000 + rand.IntN(6000)}); isFree(8080+n.offset) && isFree(8081+n.offset) && isFree(9876+n.offset) && isFree(10909+n.offset) && isFree(10911+n.offset) {
			return n
		}
	}
}

func isFree(port int) bool {
	l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && l.Close() == nil
}

type process struct {
	*testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdoutPipe     io.Closer
	stdout, stderr *bufio.Reader
}

func (n *node) start(program string, args ...string) *process {
	n.Helper()
	ctx, cancel := context.WithTimeout(n.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = n.dir, append(os.Environ(), fmt.Sprint("NAMESRV_ADDR=127.0.0.1:", 9876+n.offset))
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	stderr, _ := cmd.StderrPipe()
	n.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	if err := cmd.Start(); err != nil {
		n.Fatal(err)
	}
	return &process{n.T, cmd, stdin, stdout, bufio.NewReader(stdout), bufio.NewReader(stderr)}
}

func (n *node) launch(flags ...string) *process {
	return n.start("contrail", append([]string{"serve", "--port-offset", strconv.Itoa(n.offset),
		"--set", "maxHashSlotNum=1000", "--set", "diskSpaceWarningLevelRatio=100"}, flags...)...)
}

func (n *node) serve(flags ...string) *process {
	n.Helper()
	p := n.launch(flags...)
	p.await(p.stdout, "Try:")
	return p
}

// await returns the next line that contains part.
func (p *process) await(from *bufio.Reader, part string) string {
	p.Helper()
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			stderr, _ := io.ReadAll(p.stderr)
			p.Fatalf("%v ended without %q:\n%s", p.cmd.Args, part, stderr)
		}
		if strings.Contains(line, part) {
			return line
		}
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.Fatal(err)
	}
}

// exit waits for the process, and returns the rest of its output.
func (p *process) exit(want int) (stdout, stderr string) {
	p.Helper()
	out, _ := io.ReadAll(p.stdout)
	notes, _ := io.ReadAll(p.stderr)
	if _ = p.cmd.Wait(); p.cmd.ProcessState.ExitCode() != want {
		p.Fatalf("%v: %v, want %d:\n%s", p.cmd.Args, p.cmd.ProcessState, want, notes)
	}
	return string(out), string(notes)
}

// feed writes numbered lines until the process stops reading.
func (p *process) feed() {
	w := bufio.NewWriter(p.stdin)
	for i := 1; ; i++ {
		if _, err := fmt.Fprintln(w, i); err != nil {
			return
		}
	}
}

func (p *process) refuses(parts ...string) {
	p.Helper()
	stdout, stderr := p.exit(1)
	if stdout != "" || strings.Count(stderr, "\n") != 1 {
		p.Errorf("want one line of error, got:\n%s%s", stdout, stderr)
	}
	for _, part := range parts {
		if !strings.Contains(stderr, part) {
			p.Errorf("%q is missing from: %s", part, stderr)
		}
	}
}

func TestTheSuggestedCommandsWork(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	if err := os.WriteFile(filepath.Join(n.dir, "broker.conf"), []byte("storePathRootDir=loses\nflushDiskType=SYNC_FLUSH\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	srv := n.launch("-c", "broker.conf", "--data", "wins", "--bind", "localhost", "--pprof", "127.0.0.1:0")
	srv.await(srv.stdout, "wins")
	srv.await(srv.stdout, "SYNC_FLUSH")
	try := strings.TrimPrefix(srv.await(srv.stdout, "Try: contrail "), "Try: ")
	if stdout, _ := n.start("sh", "-c", "unset NAMESRV_ADDR; "+try).exit(0); !strings.Contains(stdout, "hello") {
		t.Errorf("%s printed %q", try, stdout)
	}
	srv.signal(syscall.SIGINT)
	if stdout, _ := srv.exit(0); stdout != "" {
		t.Errorf("%q follows the last line", stdout)
	}
}

func TestTheDemoRunsAloneAndAuditsOnlyWhatOthersDo(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	srv := n.serve("--demo", "--set", fmt.Sprintf("replicaPeers=127.0.0.1:%d,127.0.0.1:%d", 10912+n.offset, 10913+n.offset))
	n.start("contrail", "topic", "create", "mine").exit(0)
	if first := srv.await(srv.stderr, "level=INFO"); !strings.Contains(first, "topic=mine") {
		t.Errorf("the log begins with %s", first)
	}
	srv.signal(syscall.SIGINT)
	srv.exit(0)
}

func TestABrokerFindsItsNameServerInTheEnvironment(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.serve("--role", "namesrv")
	n.serve("--role", "broker")
	n.start("contrail", "send", "T", "x").exit(0)
}

func TestServeRefusesInOneLine(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	srv := n.serve()
	data := filepath.Join(n.dir, "contrail-data")
	n.launch("--data", "other").refuses("in use", "--port-offset")
	newNode(t).launch("--data", data).refuses(data, "--data")
	srv.signal(syscall.SIGTERM)
	srv.exit(0)

	format := filepath.Join(data, "FORMAT")
	if err := os.WriteFile(format, []byte("contrail 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	n.launch().refuses("newer")
	n.launch("--data", filepath.Join(format, "inside")).refuses(format, "--data")
	if os.Geteuid() != 0 { // Root may write anywhere.
		if err := os.Mkdir(filepath.Join(n.dir, "read-only"), 0o500); err != nil {
			t.Fatal(err)
		}
		n.launch("--data", "read-only").refuses("read-only", "--data")
	}
}

func TestNothingBindsBeyondLoopbackUnasked(t *testing.T) {
	t.Parallel()
	// An address reserved for documentation: were a guard broken, binding it would still fail.
	const outside = "192.0.2.1"
	n := newNode(t)
	n.launch("--bind", outside).refuses("--allow-anonymous")
	if _, stderr := n.launch("--pprof", outside+":0").exit(2); !strings.Contains(stderr, "only on loopback") {
		t.Error(stderr)
	}
}

func TestAcknowledgedMessagesOutliveTheServer(t *testing.T) {
	t.Parallel()
	for sig, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		t.Run(sig.String(), func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			srv := n.serve()
			send := n.start("contrail", "send", "T", "--key", "k")
			go send.feed()
			first := strings.Fields(send.await(send.stdout, "unique key"))
			srv.signal(sig)
			receipts, stderr := send.exit(1)
			srv.exit(status)
			stored := strings.Count(receipts, "\n") + 1
			if !regexp.MustCompile(fmt.Sprintf(`: %d messages? stored`, stored)).MatchString(stderr) {
				t.Errorf("after %d receipts: %s", stored, stderr)
			}

			n.serve()
			for _, id := range []string{first[2], strings.ToLower(first[5])} {
				if found, _ := n.start("contrail", "find", id, "--json").exit(0); !strings.Contains(found, `"body":"1"`) {
					t.Errorf("%s found %s", id, found)
				}
			}
			found, _ := n.start("contrail", "find", "k", "--json").exit(0)
			// A planned stop answers all that it stores; a kill may leave one batch unanswered.
			if count := strings.Count(found, "\n"); count < stored || sig == syscall.SIGTERM && count > stored {
				t.Errorf("found %d of %d", count, stored)
			}
		})
	}
}

func TestTypedLinesAreSentAndTailedAtOnce(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	srv := n.serve()
	tail := n.start("contrail", "tail", "T")
	tail.await(tail.stderr, "waiting")
	send := n.start("contrail", "send", "T")
	say := func(text string) {
		t.Helper()
		_, _ = fmt.Fprintln(send.stdin, text)
		send.await(send.stdout, "unique key")
		tail.await(tail.stdout, "  "+text+"\n")
	}
	say("a")
	srv.signal(syscall.SIGKILL)
	srv.exit(-1)
	n.serve()
	say("b")

	send.signal(syscall.SIGINT)
	if _, stderr := send.exit(1); !strings.Contains(stderr, "2 messages stored") {
		t.Error(stderr)
	}
	tail.signal(syscall.SIGINT)
	if again, _ := tail.exit(0); again != "" {
		t.Errorf("tail repeated %q", again)
	}
}

func TestAClosedPipe(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.serve()
	closed := func(p *process, part string) *process {
		t.Helper()
		p.await(p.stdout, part)
		_ = p.stdoutPipe.Close()
		return p
	}
	// Input that stays unsent is the one thing worth a word.
	send := n.start("contrail", "send", "T")
	go send.feed()
	for range 3000 { // The others must have more to print than a pipe holds.
		send.await(send.stdout, "unique key")
	}
	if _, stderr := closed(send, "unique key").exit(1); !strings.Contains(stderr, "nothing from line") {
		t.Error(stderr)
	}
	if _, stderr := closed(n.start("contrail", "find", "--topic", "T"), "stored").exit(0); stderr != "" {
		t.Error(stderr)
	}
	tail := n.start("contrail", "tail", "T", "--from-start", "--json")
	tail.await(tail.stderr, "following")
	if _, stderr := closed(tail, "stored").exit(0); stderr != "" {
		t.Error(stderr)
	}
}

func TestASecondSignalEndsAtOnce(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.serve()
	// Nobody reads the receipt, which is larger than a pipe, so the first signal cannot end send.
	send := n.start("contrail", "send", "T", "--json")
	_, _ = fmt.Fprintln(send.stdin, strings.Repeat("x", 1<<20))
	_, _ = send.stdout.Peek(1)
	send.signal(syscall.SIGTERM)
	send.signal(syscall.SIGINT)
	if _ = send.cmd.Wait(); send.cmd.ProcessState.ExitCode() != 1 {
		t.Error(send.cmd.ProcessState)
	}
}

func TestAnEchoOfTheFirstSignalIsNotASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, start := make(chan os.Signal, 2), time.Now()
		signals <- syscall.SIGTERM
		time.AfterFunc(time.Second, func() { signals <- syscall.SIGTERM })
		if awaitSecond(syscall.SIGTERM, signals); time.Since(start) != time.Second {
			t.Errorf("it gave up after %v", time.Since(start))
		}
	})
}
