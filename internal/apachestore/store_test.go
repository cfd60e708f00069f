package apachestore_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/message"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// written has 20 messages in four segments, and a group at the fifth.
func written(t *testing.T) *apachetest.Writer {
	w := apachetest.New(filepath.Join(t.TempDir(), "store"), 1000, 1)
	for range 20 {
		w.Put(message.Message{Topic: "orders", Body: make([]byte, 100)})
	}
	w.Commit("billing", "orders", 0, 5)
	must(t, w.Stop(false))
	return w
}

func put(t *testing.T, w *apachetest.Writer, name, content string) {
	t.Helper()
	path := filepath.Join(w.Dir, name)
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
}

// summary opens and reads a store, and tells what it has or what went wrong.
func summary(dir string, logDirs ...string) string {
	s, err := apachestore.Open(dir, logDirs)
	if err != nil {
		return err.Error()
	}
	defer s.Close()
	count := 0
	for run := (apachestore.Run{Position: s.Start()}); ; count += len(run.Records) {
		if err := s.Read(&run, run.End()); errors.Is(err, io.EOF) {
			return fmt.Sprint(count, " messages, ", s.Offsets, ", ", len(s.Fallbacks), " backups")
		} else if err != nil {
			return err.Error()
		}
	}
}

const whole = "20 messages, map[{orders billing}:map[0:5]], 0 backups"

func expectIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
}

func TestOtherLayoutsAreRefusedByName(t *testing.T) {
	for path, layout := range map[string]string{
		"dledger-n0/data/00000000000000000000":   "DLedger",
		"consumequeue/CURRENT":                   "RocksDB",
		"consumequeue_rocksdb/CURRENT":           "RocksDB",
		"config/topics/CURRENT":                  "RocksDB",
		"config/rdb/CURRENT":                     "RocksDB",
		"kvStore/CURRENT":                        "RocksDB",
		"config/tieredStoreMetadata.json":        "tiered storage",
		"batchconsumequeue/orders/0/0":           "batch consume queues",
		"compaction/compactionLog/prices/0/0":    "compacted topics",
		"consumequeue/%LMQ%device-1/0/something": "light message queues",
		"config/topicQueueMapping.json":          "static topics",
	} {
		w := written(t)
		put(t, w, path, `{"topicQueueMappingInfoMap":{"orders":{}}}`)
		expectIn(t, summary(w.Dir), "uses "+layout, "the live way in docs/migrating.md")
	}
	w := written(t)
	for _, harmless := range []string{"rocksdbstore/CURRENT", "config/users/CURRENT", "consumequeue/CURRENT/0/x", "consumequeue/.DS_Store", "commitlog/README"} {
		put(t, w, harmless, "")
	}
	expectIn(t, summary(w.Dir), whole)
}

func TestWhatIsNoStoreIsNamed(t *testing.T) {
	w := written(t)
	expectIn(t, summary(filepath.Join(w.Dir, "missing")), "storePathRootDir")
	expectIn(t, summary(t.TempDir()), "has no config/topics.json")
	expectIn(t, summary(filepath.Dir(w.Dir)), "did you mean "+w.Dir+"?")
	expectIn(t, summary(filepath.Join(w.Dir, "commitlog")), "did you mean "+w.Dir+"?")
	put(t, w, "FORMAT", "contrail 1\n")
	expectIn(t, summary(w.Dir), "a data directory of Contrail's")
}

func TestConfigFilesAndTheirBackups(t *testing.T) {
	const name, good = "config/consumerOffset.json", "{\n\t\"offsetTable\":{\n\t\t\"orders@billing\":{0:5\n\t\t}\n\t}\n}"
	w := written(t)
	for _, text := range []string{good, "\uFEFF" + good, strings.ReplaceAll(good, "\n", " \r\n"), strings.ReplaceAll(good, "0:", `"0" : `), strings.ReplaceAll(good, "offsetTable", "OFFSETTABLE")} {
		put(t, w, name, text)
		expectIn(t, summary(w.Dir), whole)
	}
	for _, text := range []string{"", good[:30], "\x00\x00\x00"} {
		put(t, w, name, text)
		put(t, w, name+".bak", good)
		expectIn(t, summary(w.Dir), "map[0:5]], 1 backups")
		put(t, w, name+".bak", text)
		expectIn(t, summary(w.Dir), "consumerOffset.json cannot be read", "no usable backup")
	}
	put(t, w, name+".bak", good)
	for _, edited := range []string{"// Reset by hand.\n" + good, strings.Replace(good, "5", "7,", 1), strings.Replace(good, "5", `"7"`, 1)} {
		put(t, w, name, edited)
		expectIn(t, summary(w.Dir), "consumerOffset.json cannot be read", "make it plain JSON")
	}
}

func TestACommitLogInOtherPlaces(t *testing.T) {
	w, dirs := written(t), []string{t.TempDir(), t.TempDir()}
	for i := range 5 {
		path, _ := w.Segment(message.Position(1000 * i))
		must(t, os.Rename(path, filepath.Join(dirs[i%2], filepath.Base(path))))
	}
	expectIn(t, summary(w.Dir), "has queues but no commit log", "--commitlog")
	expectIn(t, summary(w.Dir, dirs[0]), "ends at position 1000", "00000000000000002000")
	expectIn(t, summary(w.Dir, filepath.Join(dirs[0], "missing")), "cannot read the commit log")
	expectIn(t, summary(w.Dir, dirs...), whole)
}

func TestALogThatEndsBeforeItsQueuesIsDamaged(t *testing.T) {
	w := written(t)
	last, _ := w.Segment(w.End)
	must(t, os.Truncate(last, 300))
	expectIn(t, summary(w.Dir), "00000000000000003000 is damaged at byte 197", "--until 3197")
	must(t, os.Remove(last))
	expectIn(t, summary(w.Dir), "the next file is missing", "--until 3000")
	must(t, os.RemoveAll(filepath.Join(w.Dir, "consumequeue")))
	expectIn(t, summary(w.Dir), "15 messages")
}
