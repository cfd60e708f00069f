package disk

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// The file is large enough, and fresh enough, to be read through a mapping where there is one.
func TestARealFileReadsRightAndFailsCleanlyOnceItIsCut(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "file"), make([]byte, 3<<20+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	cache := NewCache(OS(), 1)
	defer cache.Close()
	h, err := cache.Acquire(path)
	if err != nil {
		t.Fatal(err)
	}
	defer h.Release()
	p := make([]byte, 100)
	for _, offset := range []int{0, 1<<20 - 50, 3<<20 - 50, 3 << 20} {
		if err := h.Read(p, int64(offset)); err != nil || !bytes.Equal(p, content[offset:][:len(p)]) {
			t.Errorf("at %d: wrong bytes, or the error %v", offset, err)
		}
	}
	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	if err := h.Read(p, 0); !errors.Is(err, ErrDamaged) {
		t.Errorf("after the cut: got %v, want damage", err)
	}
}
