package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/importer"
	"github.com/contrailmq/contrail/internal/message"
)

type importOptions struct {
	settings       settingsOptions
	logDirs        []string
	until          int64
	dryRun, asJSON bool
}

func newStoreImportCommand() *cobra.Command {
	var opts importOptions
	cmd := &cobra.Command{
		Use:   "import APACHE_STORE",
		Short: "Make a data directory out of the store of a stopped Apache RocketMQ broker",
		Long: `Make a new data directory out of the store of an Apache RocketMQ broker, 4.x or 5.x, that was
shut down or killed. APACHE_STORE is its storePathRootDir, and is only read.

Messages keep their ids and queue offsets, and consumers resume where they were. Topics, groups,
dead letters, and pending delayed, timer, retry and half messages come along; accounts do not.
An import that was interrupted can be run again, and 'contrail serve' refuses its directory until then.`,
		Example: `  contrail store import ~/store --data /var/lib/contrail --dry-run
  contrail store import ~/store --data /var/lib/contrail -c broker.conf`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("give Apache's store directory, such as ~/store, and the new one with --data")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return opts.run(cmd, args[0]) },
	}
	addDataFlag(cmd, "make the data directory `DIR`")
	flags := cmd.Flags()
	flags.BoolVar(&opts.dryRun, "dry-run", false, "read and check everything, count it, and make no directory")
	flags.StringSliceVar(&opts.logDirs, "commitlog", nil, "read the commit log in `DIR,...`, if storePathCommitLog puts it outside the store")
	flags.Int64Var(&opts.until, "until", 0, "give up the commit log from the damage at `POSITION` on")
	opts.settings.addFlags(cmd, "read the sizes of segments and indexes from `FILE`, a broker.conf")
	flags.BoolVar(&opts.asJSON, "json", false, "print the count as a line of JSON")
	return cmd
}

func (o *importOptions) run(cmd *cobra.Command, source string) (err error) {
	if o.settings.data, err = givenDataDir(cmd); err != nil {
		return err
	}
	if err := refuseEmpty(cmd, "config"); err != nil {
		return err
	}
	if cmd.Flags().Changed("until") && o.until <= 0 {
		return usagef("--until takes the position that the report of the damage names, which is above 0")
	}
	settings, err := o.settings.loadSettings(cmd)
	if err != nil {
		return err
	}
	keepFilesPrivate()
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	bar := newByteBar(cmd, "importing")
	if o.dryRun {
		bar.label = "checking"
	}
	report, err := importer.Run(cmd.Context(), importer.Config{
		Source: source, LogDirs: o.logDirs, Target: core.StoreConfig(&settings, disk.OS(), log), DelayLevels: settings.DelayLevels,
		Until: message.Position(o.until), DryRun: o.dryRun, Progress: bar.show,
	})
	bar.clear()
	if errors.Is(err, context.Canceled) && !o.dryRun {
		return fmt.Errorf("interrupted; run the same command again, and until then %s cannot be served", settings.DataDir)
	}
	if err != nil {
		return err
	}
	out := newPrinter(cmd)
	if o.asJSON {
		out.writeJSON(report)
	} else {
		out.write(o.appendReport(out.buffer(), report, settings.DataDir))
	}
	err = out.flush()
	for _, note := range append(report.Notes, importWarnings(report, &settings)...) {
		notef(cmd, "%s", note)
	}
	if !o.dryRun {
		noteOtherOwner(cmd, settings.DataDir)
	}
	return err
}

func (o *importOptions) appendReport(dst []byte, r *importer.Report, dir string) []byte {
	did, stop := "imported", "killed"
	if o.dryRun {
		did = "would import"
	}
	if r.Clean {
		stop = "shut down"
	}
	dst = appendSafe(dst, fmt.Sprintf("%s %s into %s: positions %d to %d of a broker that was %s", did, shownBytes(int64(r.End-r.Start)), dir, r.Start, r.End, stop))
	t, p := newTable(), &r.Pending
	t.add("topics", r.Topics)
	t.add("groups", r.Groups)
	t.add("consumer offsets", r.Offsets)
	t.add("messages in queues", r.Messages)
	t.add("  dead letters among them", r.DeadLetters)
	t.add("pending delayed messages", p.Delayed)
	t.add("pending timers", p.Timers)
	t.add("pending retries", p.Retries)
	t.add("open transactions", p.Halves)
	t.add("transactions out of checks", p.Unresolved)
	t.add("popped and not acknowledged", p.Popped)
	t.add("delays and transactions that are over", r.Settled)
	t.add("left out: Apache's own records", r.Internal)
	t.add("left out: messages of deleted topics", r.Deleted)
	dst = t.appendTo(append(dst, '\n'), "  ")
	if o.dryRun {
		return fmt.Appendf(dst, "it needs about %s of the %s that are free\n", shownBytes(r.NeedBytes), shownBytes(r.FreeBytes))
	}
	return dst
}

// importWarnings says what the settings will make of the new directory, where that may surprise.
func importWarnings(r *importer.Report, s *config.Settings) (warnings []string) {
	if used := 100 - 100*(r.FreeBytes-r.NeedBytes)/max(r.DiskBytes, 1); used >= int64(s.DiskRefusePercent) {
		warnings = append(warnings, fmt.Sprintf("with both stores the disk is about %d%% full, and from %d%% on the broker refuses sends (diskSpaceWarningLevelRatio)", used, s.DiskRefusePercent))
	}
	if first := time.UnixMilli(r.FirstMillis); r.FirstMillis != 0 && time.Since(first) > s.RetainFor {
		warnings = append(warnings, fmt.Sprintf("the log begins at %s, and with fileReservedTime=%.0f the broker expires what is older than that many hours, "+
			"consumed or not; to keep it, serve with a higher one", first.Format(timeLayout), s.RetainFor.Hours()))
	}
	return warnings
}
