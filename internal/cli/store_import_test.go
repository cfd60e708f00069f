package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/message"
)

func TestStoreImport(t *testing.T) {
	w := apachetest.New(t.TempDir(), 4096, 1_700_000_000_000)
	w.Put(message.Message{Topic: "orders", Body: []byte("paid")})
	w.Delay(message.Message{Topic: "orders", Body: []byte("close")}, 1, 1000)
	if err := w.Stop(true); err != nil {
		t.Fatal(err)
	}
	data, other := filepath.Join(t.TempDir(), "data"), t.TempDir()
	for _, c := range []struct {
		args   string
		status int
		says   []string
		made   bool
	}{
		{"", exitUsage, []string{"give Apache's store directory"}, false},
		{"STORE --until 0", exitUsage, []string{"--until takes the position"}, false},
		{"STORE --until 5 --dry-run", exitFailed, []string{"leave --until out"}, false},
		{"STORE --dry-run", exitDone, []string{"would import 253B", "was killed", "pending delayed messages 1", "it needs about 256.0MiB", "contrail: Apache was killed"}, false},
		{"STORE --dry-run --set fileReservedTime=48", exitDone, []string{"the log begins at 2023-11-1", "fileReservedTime=48"}, false},
		{"STORE --set maxHashSlotNum=100", exitDone, []string{"imported 253B into " + data, "messages in queues 1"}, true},
		{"STORE", exitFailed, []string{"already holds data"}, true},
		{"STORE --json --set maxHashSlotNum=100 --data " + other, exitDone, []string{`"messages":1,`, `"pending":{"delayed":1,`}, true},
	} {
		var out bytes.Buffer
		args := append([]string{"store", "import", "--data", data}, strings.Fields(strings.Replace(c.args, "STORE", w.Dir, 1))...)
		status := Run(t.Context(), args, nil, &out, &out)
		if _, err := os.Stat(data); status != c.status || (err == nil) != c.made {
			t.Errorf("%s: status %d, and of the directory %v\n%s", c.args, status, err, &out)
		}
		for _, text := range c.says {
			if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), text) {
				t.Errorf("%s: the output lacks %q:\n%s", c.args, text, &out)
			}
		}
	}
}
