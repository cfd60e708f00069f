package cli

import (
	"context"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

// TestScripts runs the command in process. Each script has a name server of its own, at $NS.
func TestScripts(t *testing.T) {
	// Given the directory, testscript would take frozen.txt for a script too.
	scripts, err := filepath.Glob("testdata/*.txtar")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files: scripts,
		Setup: startScriptNameServer,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"contrail": scriptContrail, "broker": scriptBroker, "deadbroker": scriptDeadBroker, "capture": scriptCapture,
			"expire": scriptExpire, "consume": scriptConsume, "half": scriptHalf,
		},
	})
}

type tableKey struct{}

func startScriptNameServer(env *testscript.Env) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	log := slog.New(slog.DiscardHandler)
	table := namesrv.NewTable(log)
	srv := remoting.NewServer(table.Open, log)
	srv.Serve(l)
	env.Defer(func() {
		srv.Shutdown(context.Background())
		table.Close()
	})
	env.Values[tableKey{}] = table
	env.Setenv("NS", l.Addr().String())
	return nil
}

// contrail STATUS [<FILE | <"TEXT"] ARG...: text in double quotes may have Go's escapes. Every
// command gets -n $NS first, so that none can reach the default address.
func scriptContrail(ts *testscript.TestScript, _ bool, args []string) {
	want, args, stdin := args[0], args[1:], ""
	if file, ok := strings.CutPrefix(args[0], "<"); ok {
		var err error
		if stdin, err = strconv.Unquote(file); err != nil {
			stdin = ts.ReadFile(file)
		}
		args = args[1:]
	}
	name := 1
	if slices.Contains([]string{"dlq", "topic", "group", "cluster"}, args[0]) {
		name = 2
	}
	line := slices.Concat(args[:name], []string{"-n", ts.Getenv("NS")})
	for _, arg := range args[name:] {
		if text, err := strconv.Unquote(arg); err == nil && arg[0] == '"' {
			arg = text
		}
		line = append(line, arg)
	}
	if got := Run(context.Background(), line, strings.NewReader(stdin), ts.Stdout(), ts.Stderr()); strconv.Itoa(got) != want {
		ts.Fatalf("exit status %d, want %s", got, want)
	}
}

// broker NAME [KEY=VALUE]...
func scriptBroker(ts *testscript.TestScript, _ bool, args []string) {
	settings, _, err := config.Load("", append(args[1:],
		"brokerName="+args[0], "namesrvAddr="+ts.Getenv("NS"), "maxHashSlotNum=1000", "diskSpaceWarningLevelRatio=100"))
	ts.Check(err)
	settings.DataDir = ts.MkAbs(filepath.Join("data", args[0]))
	srv, err := server.Start(server.Config{Settings: settings, Role: server.RoleBroker, FreePorts: true, Log: slog.New(slog.DiscardHandler)})
	ts.Check(err)
	ts.Defer(func() { _ = srv.Close() })
}

// deadbroker NAME registers a broker at an address where nothing listens, which becomes $DEAD.
func scriptDeadBroker(ts *testscript.TestScript, _ bool, args []string) {
	addr, release, err := clientsuite.DeadAddr()
	ts.Check(err)
	ts.Defer(release)
	ts.Setenv("DEAD", addr)
	ts.Value(tableKey{}).(*namesrv.Table).RegisterLocal(namesrv.Broker{Cluster: "Other", Name: args[0], Addr: addr})
}

// expire ID fills the log of a broker with little retention until an offset id is no longer found.
func scriptExpire(ts *testscript.TestScript, _ bool, args []string) {
	run := func(args ...string) int {
		return Run(context.Background(), append(args, "-n", ts.Getenv("NS")), nil, io.Discard, io.Discard)
	}
	for run("find", args[0]) == 0 {
		if run("send", "filler", strings.Repeat("x", 1000)) != 0 {
			ts.Fatalf("a send failed")
		}
	}
}

// capture NAME PATTERN sets $NAME to the pattern's group in the last output.
func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}
