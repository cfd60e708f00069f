package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/store"
)

func newSalvageCommand() *cobra.Command {
	return onDataDir(&cobra.Command{
		Use:   "salvage",
		Short: "Set a lone broker's damage aside, keep all else, and say what was lost",
		Long: `Replace each damaged segment of a stopped broker by one that has every whole message in its old
place. The damaged files are moved to salvaged/ in the data directory, and never deleted.
Afterwards the broker starts, consumers pass the lost messages, and 'contrail why' tells of them.

'contrail store verify' shows beforehand what would be lost. If this is interrupted, run it again.`,
		Example: "  contrail store salvage --data /var/lib/contrail",
	}, runSalvage)
}

func runSalvage(o *storeOperation) error {
	keepFilesPrivate()
	done, err := store.Salvage(o.cmd.Context(), o.cfg, o.bar.show)
	if o.bar.clear(); err != nil {
		return err
	}
	if done.Dir == "" {
		notef(o.cmd, "nothing is damaged, so nothing was changed")
		return nil
	}
	o.printLost(done.Loss.Messages, done.Loss.Host, "lost")
	err = o.out.flush()
	if len(done.Segments) > 0 {
		notef(o.cmd, "replaced %s of the log, and lost %s; the list is in %s", plural.Count(len(done.Segments), "file"),
			plural.Count(len(done.Loss.Messages), "message"), done.Report(o.cfg.FS))
	}
	if len(done.Rebuilt) > 0 {
		notef(o.cmd, "rebuilt from the log, by the next start at the latest: %s", strings.Join(done.Rebuilt, ", "))
	}
	if done.Unapplied {
		notef(o.cmd, "some damage was newer than the last checkpoint: it may have hidden more messages, consumers may repeat some, "+
			"and the latest changes of topics, groups and accounts may be undone, so check those")
	}
	notef(o.cmd, "the damaged files are in %s; the broker can be started", done.Dir)
	noteOtherOwner(o.cmd, o.cfg.Dir)
	return err
}
