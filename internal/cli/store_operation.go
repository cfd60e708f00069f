package cli

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/store"
)

// storeOperation is one run of a command that works on a data directory's files.
type storeOperation struct {
	cmd  *cobra.Command
	args []string
	cfg  store.Config
	out  *printer
	bar  *byteBar
	json bool
}

// onDataDir completes cmd with the flags that all those commands have. Its arguments are those that its Use names.
func onDataDir(cmd *cobra.Command, run func(*storeOperation) error) *cobra.Command {
	var asJSON bool
	addDataFlag(cmd, "the data `DIR`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	cmd.Args = func(_ *cobra.Command, args []string) error { return checkArguments(strings.Fields(cmd.Use)[1:], args) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings := config.Default()
		dir, err := givenDataDir(cmd)
		if err == nil {
			settings.DataDir, err = filepath.Abs(dir)
		}
		if err != nil {
			return err
		}
		cfg := core.StoreConfig(&settings, disk.OS(), slog.New(slog.DiscardHandler))
		o := &storeOperation{cmd, args, cfg, newPrinter(cmd), newByteBar(cmd, cmd.Name()), asJSON}
		return cmp.Or(run(o), o.out.flush())
	}
	return cmd
}
