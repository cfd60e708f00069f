package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/store"
)

func newBackupCommand() *cobra.Command {
	return onDataDir(&cobra.Command{
		Use:   "backup FILE",
		Short: "Write a consistent backup of a running or stopped broker to one file",
		Long: `Write the log and the state, as they are at this moment, to a new FILE, or with - to standard
output. Run it on the broker's machine, as its user; the broker goes on meanwhile.

A backup holds the accounts' secret keys. The file can be read by its owner alone.`,
		Example: "  contrail store backup /backups/mq1.backup --data /var/lib/contrail\n" +
			"  contrail store backup - --data /var/lib/contrail | zstd -o mq1.backup.zst",
	}, runBackup)
}

func runBackup(o *storeOperation) (err error) {
	keepFilesPrivate()
	var info store.BackupInfo
	path := o.args[0]
	if path != standardStream {
		info, err = store.BackupTo(o.cmd.Context(), o.cfg, filepath.Clean(path), o.bar.show)
	} else if o.json {
		return usagef("the backup takes standard output, so --json cannot; give a FILE, or leave --json out")
	} else if _, ok := terminal(o.cmd.OutOrStdout()); ok {
		return usagef("a backup is not text, and holds secret keys; give a FILE, or redirect the output")
	} else if info, err = store.Backup(o.cmd.Context(), o.cfg, o.cmd.OutOrStdout(), o.bar.show); errors.Is(err, errOutputClosed) {
		err = errors.New("standard output was closed, so the backup is partial")
	}
	if o.bar.clear(); err != nil {
		return err
	}
	o.concludeBackup(info, "backed up %s; the backup holds any secret keys, so keep it private")
	return nil
}

// concludeBackup takes a sentence with a place for the backup's description.
func (o *storeOperation) concludeBackup(info store.BackupInfo, sentence string) {
	taken := lookup.Timestamp(info.Millis)
	if o.json {
		o.out.writeJSON(struct {
			Time     lookup.Timestamp `json:"time"`
			LogBytes int64            `json:"logBytes"`
		}{taken, info.LogBytes})
	}
	notef(o.cmd, sentence, fmt.Sprintf("%s of log and the state, as of %s", shownBytes(info.LogBytes), taken.Time().Format(timeLayout)))
}
