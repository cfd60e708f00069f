package cli

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/store"
)

func newVerifyCommand() *cobra.Command {
	return onDataDir(&cobra.Command{
		Use:   "verify",
		Short: "Check every checksum and view, and say which messages any damage touches",
		Long: `Read the whole log, the state and every view, check their checksums, and compare each view with
the log. It changes nothing, and the broker may be running.

Exit status: 0 nothing is damaged, 1 something is or it could not be read, 2 wrong usage.`,
		Example: "  contrail store verify --data /var/lib/contrail\n  contrail store verify --data /var/lib/contrail --json",
	}, runVerify)
}

// faultLine is a [store.Fault]. Its JSON names are a public contract.
type faultLine struct {
	Kind    string `json:"kind"`
	Part    string `json:"part"`
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
	*control.Span
}

func runVerify(o *storeOperation) error {
	found, err := store.Verify(o.cmd.Context(), o.cfg, o.bar.show)
	if o.bar.clear(); err != nil {
		return err
	}
	for _, f := range found.Faults {
		line := faultLine{"damage", f.Part, f.Err.Error(), o.remedy(&f), nil}
		if f.To > f.From {
			line.Span = &f.Span
		}
		if o.json {
			o.out.writeJSON(line)
			continue
		}
		if o.out.linef("damage   %s", line.Problem); line.Span != nil {
			o.out.linef("  frames from position %d to %d", f.From, f.To)
		}
		o.out.linef("  fix    %s", line.Fix)
	}
	o.printLost(found.Lost, found.Host, "touches")
	_ = o.out.flush() // The status is what was found, whether or not it was read.
	read := fmt.Sprintf("%s in %s of log, %s", plural.Count(found.Messages, "whole message"), shownBytes(found.LogBytes),
		strings.Join(append([]string{"state"}, found.Views...), ", "))
	what := "nothing"
	if found.SpoiltCopy != nil {
		what = "nothing else"
		notef(o.cmd, "%v; the other copy serves, and the broker writes this one anew; unless the power was cut, check the disk", found.SpoiltCopy)
	}
	if len(found.Faults) == 0 {
		notef(o.cmd, "%s is damaged: checked %s", what, read)
		return nil
	}
	notef(o.cmd, "damage in %s touches %s; checked %s", plural.Count(len(found.Faults), "place"), plural.Count(len(found.Lost), "message"), read)
	if found.Unapplied {
		notef(o.cmd, "some of it is newer than the last checkpoint, so it may hide more messages, offsets or changes of topics and accounts")
	}
	return reportedError(exitFailed)
}

func (o *storeOperation) remedy(f *store.Fault) string {
	salvage := "stop the broker, and run 'contrail store salvage --data " + o.cfg.Dir + "'"
	switch f.Remedy {
	case store.SetAside:
		return salvage + ", which keeps every whole message; or bring back a backup with 'contrail store restore'"
	case store.AskPeers:
		return "run this replica with --peers, and it mends itself from the others; then check its disk"
	case store.UseBackup:
		return "bring back a backup with 'contrail store restore'; 'contrail store dump' still reads the messages of this log"
	}
	return "it is rebuilt from the log, and nothing is lost; to have that done at the next start, " + salvage
}

func (o *storeOperation) printLost(lost []control.LostMessage, host netip.AddrPort, label string) {
	for _, m := range lost {
		line := store.DescribeLost(m, host)
		if o.json {
			o.out.writeJSON(struct {
				Kind string `json:"kind"`
				store.LostLine
			}{"message", line})
			continue
		}
		var facts []string
		switch {
		case m.Topic != "":
			facts = append(facts, "topic "+m.Topic, shownPlace(m.QueueID, m.QueueOffset))
		case m.QueueOffset == message.NotQueued:
			facts = append(facts, "a timer, retry or half message")
		}
		if line.OffsetID != "" {
			facts = append(facts, "offset id "+line.OffsetID)
		} else if line.Position != nil {
			facts = append(facts, fmt.Sprint("position ", m.Position))
		}
		if m.UniqueKey != "" {
			facts = append(facts, "unique key "+m.UniqueKey)
		}
		if len(m.Keys) > 0 {
			facts = append(facts, "key "+strings.Join(m.Keys, " "))
		}
		o.out.linef("%-8s %s", label, strings.Join(facts, ", "))
	}
}
