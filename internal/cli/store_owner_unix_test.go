//go:build unix

package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestWritingAsAnotherUserIsNoted(t *testing.T) {
	dir, owner := t.TempDir(), os.Geteuid()
	if owner == 0 {
		owner = 1000
		if err := os.Chown(dir, owner, -1); err != nil {
			t.Skip(err)
		}
	}
	if got := ownerNotice(dir, owner); got != "" {
		t.Errorf("the owner is told %q", got)
	}
	if got, want := ownerNotice(dir, 0), fmt.Sprintf("'chown -R %d %s'", owner, dir); !strings.HasSuffix(got, want) {
		t.Errorf("root is told %q, want %s", got, want)
	}
}
