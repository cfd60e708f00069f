package cli

import (
	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/config"
)

const dataFlag = "data"

func newStoreCommand() *cobra.Command {
	return newParentCommand("store", "Check, read, back up, restore and repair a data directory", `  contrail store verify --data /var/lib/contrail`,
		newVerifyCommand(), newDumpCommand(), newBackupCommand(), newRestoreCommand(), newSalvageCommand(), newStoreImportCommand())
}

// addDataFlag gives cmd the --data that [givenDataDir] reads. Its default is that of serve.
func addDataFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().String(dataFlag, config.Default().DataDir, usage)
	_ = cmd.MarkFlagDirname(dataFlag) // It fails only for a flag that does not exist.
}

func givenDataDir(cmd *cobra.Command) (string, error) {
	return cmd.Flags().Lookup(dataFlag).Value.String(), refuseEmpty(cmd, dataFlag)
}
