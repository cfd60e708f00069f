package offsetfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/contrailmq/contrail/internal/link"
)

func TestSavedOffsetsSurviveACrashInTheNextSave(t *testing.T) {
	dir, q := t.TempDir(), link.QueueName{Broker: "a", ID: 1, Topic: "T"}
	edited := "\uFEFF[\r\n {\"Topic\": \"T\", \"brokerName\": \"a\", \"queueId\": 1, \"offset\": 4}\r\n]\r\n"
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
