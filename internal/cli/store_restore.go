package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/store"
)

func newRestoreCommand() *cobra.Command {
	var dryRun bool
	cmd := onDataDir(&cobra.Command{
		Use:   "restore FILE",
		Short: "Make an empty data directory a lone broker that has a backup's data",
		Long: `Restore the backup in FILE, or with - on standard input, into a directory that is empty or does
not exist. A backup that is partial or damaged is refused. If this is interrupted, run it again.

The result is a lone broker with a new node id, even if the backup is of a replica. To replace one
member of a replica group, restore nothing: start it on an empty directory.`,
		Example: "  contrail store restore /backups/mq1.backup --data /var/lib/contrail\n" +
			"  contrail store restore /backups/mq1.backup --dry-run",
	}, func(o *storeOperation) error { return runRestore(o, dryRun) })
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only check that the backup is whole")
	return cmd
}

func runRestore(o *storeOperation, dryRun bool) (err error) {
	keepFilesPrivate()
	path := o.args[0]
	if info, err := os.Stat(path); err == nil && info.IsDir() && path != standardStream {
		return fmt.Errorf("%s is a directory; give the file that 'contrail store backup' wrote", path)
	}
	in, err := openInput(o.cmd, path)
	if err != nil {
		return fmt.Errorf("cannot read the backup: %w", err)
	}
	defer in.Close()
	var info store.BackupInfo
	sentence := "the backup is whole, and has %s"
	if dryRun {
		info, err = store.CheckBackup(o.cmd.Context(), in, o.bar.show)
	} else {
		info, err = store.Restore(o.cmd.Context(), o.cfg, in, o.bar.show)
		sentence = "restored %s; it is a lone broker, whose first start builds the queues and the index"
	}
	if o.bar.clear(); err != nil {
		return err
	}
	if o.concludeBackup(info, sentence); !dryRun {
		noteOtherOwner(o.cmd, o.cfg.Dir)
	}
	return nil
}
