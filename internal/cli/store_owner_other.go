//go:build !unix

package cli

import "github.com/spf13/cobra"

// noteOtherOwner has nothing to say where new files take their directory's permissions.
func noteOtherOwner(*cobra.Command, string) {}
