package offsetfile

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A file is refused by name, or else written back with the same offsets.
func FuzzOpen(f *testing.F) {
	f.Add([]byte("\uFEFF" + `[{"topic":"T","brokerName":"b","queueId":1,"offset":7}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "G.json"), data, 0o600); err != nil {
			t.Fatal(err)
		}
		first, err := Open(dir, "G", "")
		if err != nil {
			if !strings.Contains(err.Error(), "G.json") {
				t.Error(err)
			}
			return
		}
		if second, err := Open(dir, "G", ""); err != nil || !maps.Equal(first.mu.offsets, second.mu.offsets) {
			t.Errorf("%v was not read again: %v", first.mu.offsets, err)
		}
	})
}
