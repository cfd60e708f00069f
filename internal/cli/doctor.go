package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/doctor"
	"github.com/contrailmq/contrail/internal/plural"
)

func newDoctorCommand() *cobra.Command {
	var patience time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong in the cluster, and the fix",
		Long: `Examine every broker and group, and print each fault with its fix. It changes nothing.
Run it where the clients run, since it also tests the addresses that they are given.

Exit status: 0 nothing is wrong, 1 something is, 2 wrong usage,
3 a broker could not be examined.`,
		Example: "  contrail doctor\n  contrail doctor -n mq1:9876 --patience 5m --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if patience <= 0 {
				return usagef("--patience must be a time above zero, such as 30s")
			}
			cluster, err := connect(cmd)
			if err != nil {
				return err
			}
			defer cluster.Close()
			report, err := doctor.Examine(cmd.Context(), cluster, patience)
			if err != nil {
				return err
			}
			return printFindings(cmd, &report, asJSON)
		},
	}
	addSpanFlag(cmd, &patience, "patience", doctor.DefaultPatience, "for how much `TIME` messages may wait before that is a finding")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each finding")
	addNameServerFlag(cmd)
	return cmd
}

func printFindings(cmd *cobra.Command, report *doctor.Report, asJSON bool) error {
	out := newPrinter(cmd)
	for _, f := range report.Findings {
		if asJSON {
			out.writeJSON(f)
		} else {
			out.linef("%-8s %s", f.Severity, f.Problem)
			out.linef("  fix    %s", f.Fix)
			out.linef("")
		}
	}
	_ = out.flush() // The status is what was found, whether or not it was read.
	examined := plural.Count(report.Brokers, "broker") + " and " + plural.Count(report.Groups, "group")
	if len(report.Findings) == 0 {
		notef(cmd, "nothing is wrong in %s", examined)
		return nil
	}
	if notef(cmd, "%s in %s", plural.Count(len(report.Findings), "finding"), examined); report.Incomplete {
		return reportedError(exitIncomplete)
	}
	return reportedError(exitFailed)
}
