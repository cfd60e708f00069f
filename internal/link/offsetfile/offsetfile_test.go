package offsetfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/link"
)

func TestSavedOffsetsSurviveACrashInTheNextSave(t *testing.T) {
	dir, q := t.TempDir(), link.QueueName{Broker: "a", ID: 1, Topic: "T"}
	edited := "\uFEFF[\r\n {\"Topic\": \"T \", \"brokerName\": \"a\", \"queueId\": 1, \"offset\": 4}\r\n]\r\n"
	path := filepath.Join(dir, "g@..%2Fx.json")
	if err := os.WriteFile(path, []byte(edited), 0o600); err != nil {
		t.Fatal(err)
	}
	for want := range 2 {
		f, err := Open(dir, "g", "../x")
		if err != nil {
			t.Fatal(err)
		}
		got, ok := f.Get(q)
		if !ok || int(got) != 4+want {
			t.Fatalf("got %d, %v; want %d", got, ok, 4+want)
		}
		f.Set(q, got+1)
		if err := f.Save(); err != nil {
			t.Fatal(err)
		}
		f.Set(q, 99)
		if err := os.WriteFile(path+".tmp", []byte(`[{"top`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnEditedFileIsNotGuessedAt(t *testing.T) {
	const queue = `"topic":"T","brokerName":"a"`
	for text, want := range map[string]string{
		`[{` + queue + `,"queueId":0,"offset":4},{` + queue + `,"offset":9}]`:             "entry 2 needs",
		`[{` + queue + `,"queueId":0,"offset":4},{` + queue + `,"queueId":0,"offset":9}]`: "entry 2 gives its queue a second offset",
		`[{` + queue + `,"queueId":1}]`:                                                   "entry 1 needs",
		`[{` + queue + `,"queueId":1,"offset":null}]`:                                     "entry 1 needs",
		`[{` + queue + `,"queue":1,"offset":4}]`:                                          `entry 1: json: unknown field "queue"; the fields are`,
		`[{` + queue + `,"queueId":1,"offset":4,"ofset":9}]`:                              `unknown field "ofset"`,
		"\xff\xfe[\x00]\x00": "not UTF-8",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
