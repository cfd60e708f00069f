//go:build unix

package cli

import (
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
)

// noteOtherOwner warns someone who has written into the broker's directory, as with sudo, that
// the broker cannot read those files.
func noteOtherOwner(cmd *cobra.Command, dir string) {
	if notice := ownerNotice(dir, os.Geteuid()); notice != "" {
		notef(cmd, "%s", notice)
	}
}

func ownerNotice(dir string, writer int) string {
	info, err := os.Stat(dir)
	if err != nil {
		return ""
	}
	// Root reads any file.
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Uid == 0 || int(stat.Uid) == writer {
		return ""
	}
	return fmt.Sprintf("the directory belongs to user %d, who cannot read the new files; if the broker runs as that user, first run 'chown -R %[1]d %s'", stat.Uid, dir)
}
