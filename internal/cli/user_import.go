package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/plainacl"
	"github.com/contrailmq/contrail/internal/protocol"
)

func newUserImportCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{Use: "import FILE", Short: "Create or replace the accounts in a plain_acl.yml; - is standard input"}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the accounts and their rules, and change nothing")
	operate(cmd, func(o *operation) error {
		file, err := readPlainACL(cmd, o.args[0])
		if err != nil {
			return err
		}
		for _, warning := range file.Warnings {
			notef(cmd, "warning: %s: %s", o.args[0], warning)
		}
		var brokers []string
		if !dryRun {
			brokers, err = o.changeUsers(&protocol.UserChange{Operation: protocol.ImportOp, Users: file.Users})
		}
		for _, u := range file.Users {
			switch u.Secret = ""; {
			case !dryRun:
				err = o.changed("imported", u.Name, brokers, err)
			case o.json:
				o.out.writeJSON(u)
			default:
				o.out.write(appendUser(o.out.buffer(), &u))
			}
		}
		return err
	})
	cmd.ValidArgsFunction = nil // The shell completes a file.
	return cmd
}

func readPlainACL(cmd *cobra.Command, path string) (*plainacl.File, error) {
	source, err := openInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	file, err := plainacl.Read(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}
