package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/version"
)

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  contrail version --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			out, platform := newPrinter(cmd), runtime.GOOS+"/"+runtime.GOARCH
			if asJSON {
				out.writeJSON(map[string]string{"version": version.String(), "go": runtime.Version(), "platform": platform})
			} else {
				out.linef("contrail %s, %s, %s", version.String(), runtime.Version(), platform)
			}
			return out.flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print it as JSON")
	return cmd
}
