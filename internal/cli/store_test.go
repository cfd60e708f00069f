package cli

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/server"
)

// operator runs commands on one machine, whose broker may be running.
type operator struct {
	t      *testing.T
	server *server.Server
	stdin  string
}

func (o *operator) try(dir string) (err error) {
	settings, _, err := config.Load("", []string{"maxHashSlotNum=1000", "diskSpaceWarningLevelRatio=100", "defaultTopicQueueNums=1"})
	if settings.DataDir = dir; err == nil {
		o.server, err = server.Start(server.Config{Settings: settings, FreePorts: true, Log: slog.New(slog.DiscardHandler)})
	}
	return err
}

func (o *operator) start(dir string) {
	o.t.Helper()
	o.check(o.try(dir))
	running := o.server
	o.t.Cleanup(func() { _ = running.Close() })
}

func (o *operator) check(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

// run returns a command's output, and checks its status and that it says all that the patterns match.
func (o *operator) run(status int, args []string, patterns ...string) string {
	o.t.Helper()
	if args[0] != "store" {
		args = append(args, "-n", o.server.NameServerAddr().String())
	}
	var stdout, stderr bytes.Buffer
	got := Run(o.t.Context(), args, strings.NewReader(o.stdin), &stdout, &stderr)
	for _, pattern := range append(patterns, "") {
		if said := stdout.String() + stderr.String(); got != status || !regexp.MustCompile(pattern).MatchString(said) {
			o.t.Fatalf("%q exits with %d, want %d and %q:\n%s", args, got, status, pattern, said)
		}
	}
	return stdout.String()
}

func words(text string, more ...string) []string { return append(strings.Fields(text), more...) }

func TestAnOperatorBacksUpRestoresAndSalvages(t *testing.T) {
	t.Parallel()
	o, root := &operator{t: t}, t.TempDir()
	data, copied, backup := filepath.Join(root, "data"), filepath.Join(root, "copied"), filepath.Join(root, "mq.backup")
	o.start(data)
	o.run(0, words("topic create orders --queues 1"))
	o.run(0, words("send orders first --key order-1"))
	o.run(0, words("send orders second-of-three --key order-2"))
	o.run(0, words("send orders", "third\x1b[2J\nline", "--key", "order-3"))

	o.run(0, words("store verify --data", data), "nothing is damaged: checked 3 whole messages")
	o.run(0, words("store backup --json", backup, "--data", data), `"logBytes":`, "secret keys")
	if info, err := os.Stat(backup); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v: %v", info, err)
	}
	o.run(1, words("store backup", backup, "--data", data), "exists")
	o.run(1, words("store salvage --data", data), "stop its broker first")
	o.run(1, words("store restore", backup, "--data", data), "is not empty")
	o.run(0, words("store dump --data", data), `control  PutTopic .*"name":"orders"`, `key=order-3  third\\x1b\[2J\\nline\n`)
	var second struct {
		OffsetID, Body string
		Position       int64
	}
	lines := strings.Split(o.run(0, words("store dump --json --topic orders --limit 2 --data", data)), "\n")
	if o.check(json.Unmarshal([]byte(lines[1]), &second)); len(lines) != 3 || second.Body != "second-of-three" {
		t.Fatalf("dumped %q", lines)
	}
	o.run(0, words("store dump --from", second.OffsetID, "--data", data), `^\d+  message  orders, queue 0, offset 1 `)
	o.run(1, words("store dump --topic other --data", data), "nothing matches")
	o.check(o.server.Close())
	o.run(0, words("store dump --state --data", data), `(?m)^t  orders  \{"id"`)

	segment := filepath.Join(data, "commitlog", "00000000000000000000")
	content, err := os.ReadFile(segment)
	o.check(err)
	o.check(os.WriteFile(segment, bytes.Replace(content, []byte("second-of"), []byte("sec0nd-of"), 1), 0o600))
	touched := "topic orders, queue 0, offset 1, offset id " + second.OffsetID + `, unique key \w+, key order-2\n`
	o.run(1, words("store verify --data", data), "touches  "+touched, "fix .*contrail store salvage")
	o.run(1, words("store verify --json --data", data), `"kind":"damage","part":"commitlog"`, `"kind":"message","topic":"orders","queueId":0,"queueOffset":1,`)
	o.run(1, words("store dump --topic orders --data", data), `(?s)order-1.*order-3.*is damaged at byte`)
	o.run(1, words("store backup - --data", data), "no backup is made of damage")
	o.start(data)
	o.run(3, words("why order-2"), "is damaged .*'contrail doctor' has the fix")
	o.check(o.server.Close())
	o.check(os.Rename(filepath.Join(data, "consumequeue"), filepath.Join(root, "queues")))
	if err := o.try(data); err == nil || !strings.Contains(err.Error(), "'contrail store salvage'") {
		t.Fatalf("a start that meets the damage gives %v", err)
	}

	o.run(0, words("store salvage --data", data), "lost     "+touched, "the damaged files are in .*salvaged")
	o.run(0, words("store salvage --data", data), "nothing is damaged")
	o.start(data)
	for _, term := range []string{"order-2", second.OffsetID} {
		for _, command := range []string{"why", "find"} {
			o.run(1, words(command, term), second.OffsetID+" was stored in orders, but it was lost to damage", "found no message that is still stored")
		}
		if line := o.run(1, words("why --json", term)); !regexp.MustCompile(second.OffsetID + `.*"state":"lost",.*"reason":"it was lost.*"groups":\[\]`).MatchString(line) {
			t.Errorf("a script is told %q", line)
		}
	}
	o.run(0, words("tail orders --from-start --limit 2"), `(?s)order-1.*order-3`)
	o.run(0, words("find --topic orders"), `(?s)order-3.*order-1`)
	o.run(0, words("why order-3"), "queue 0 at offset 2")
	o.run(0, words("send orders again --key order-2"))
	o.run(0, words("find order-2"), "body +again", second.OffsetID+" was stored in orders, but it was lost to damage")
	o.check(o.server.Close())

	whole, err := os.ReadFile(backup)
	o.check(err)
	o.stdin = string(whole[:len(whole)-1])
	o.run(1, words("store restore - --data", copied), "partial")
	o.run(0, words("store restore --dry-run", backup), "the backup is whole")
	o.stdin = string(whole)
	o.run(0, words("store restore - --data", copied), "restored")
	o.start(copied)
	o.run(0, words("find order-2"), "second-of-three", second.OffsetID)
}

func TestStoreCommandsNameTheFix(t *testing.T) {
	o, empty := &operator{t: t}, t.TempDir()
	for _, command := range []string{"verify", "dump", "salvage", "backup -"} {
		o.run(1, words("store "+command+" --data", filepath.Join(empty, "absent")), "no data directory of Contrail")
	}
	o.run(2, words("store verify --data", ""), "--data is empty")
	o.run(2, words("store verify", empty), "one argument too many")
	o.run(2, words("store backup --data", empty), "give the FILE")
	o.run(2, words("store backup - --json --data", empty), "--json")
	o.run(2, words("store dump --from -1 --data", empty), "--from must be")
	o.run(2, words("store dump --limit 0 --data", empty), "--limit must be")
	o.run(1, words("store backup", empty, "--data", empty), "is a directory")
	o.run(1, words("store restore", empty, "--data", empty), "is a directory")
	o.stdin = "some other file, long enough"
	o.run(1, words("store restore - --data", empty), "not written by 'contrail store backup'")
	if left, _ := os.ReadDir(empty); len(left) > 0 {
		t.Errorf("they left %v", left)
	}
}
