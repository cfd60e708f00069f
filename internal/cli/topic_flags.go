package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/protocol"
)

// topicFlags are the settings that create and update take.
type topicFlags struct {
	cmd                      *cobra.Command
	queues, writeQueues      int32
	access, retention, dedup string
}

func addTopicFlags(cmd *cobra.Command) *topicFlags {
	f, flags := &topicFlags{cmd: cmd}, cmd.Flags()
	flags.Int32Var(&f.queues, "queues", 0, fmt.Sprintf("`N` queues on each broker (%d for a new topic)", admin.DefaultQueues))
	flags.Int32Var(&f.writeQueues, "write-queues", 0, "send only to the first `N` queues, so that the others drain")
	flags.StringVar(&f.access, "access", "", "`ACCESS` is read-write, read-only, write-only or closed")
	flags.StringVar(&f.retention, "retention", "", "keep messages for `TIME`, such as 12h or 2d, or with 'log' for as long as the log")
	flags.StringVar(&f.dedup, "dedup-window", "", "store once a send that is repeated within `TIME`, such as 10m, or with 'off' store every send")
	return f
}

// settings returns those that were given.
func (f *topicFlags) settings() (s admin.TopicSettings, _ error) {
	s.ReadQueues = given(f.cmd, "queues", &f.queues)
	s.WriteQueues = cmp.Or(given(f.cmd, "write-queues", &f.writeQueues), s.ReadQueues)
	if err := cmp.Or(checkQueues(s.ReadQueues), checkQueues(s.WriteQueues)); err != nil {
		return s, usagef("%w; to stop sends, use --access read-only", err)
	}
	if f.cmd.Flags().Changed("access") {
		if s.Readable, s.Writable = parseAccess(f.access); s.Readable == nil {
			return s, usagef("--access %q is not read-write, read-only, write-only or closed", f.access)
		}
	}
	keep, ok := parseSpan(f.retention)
	if s.Retention = given(f.cmd, "retention", &keep); s.Retention != nil && f.retention != "log" && (!ok || keep < time.Second) {
		return s, usagef("--retention %q is not 'log' or a time of a second or more, such as 90m, 12h or 2d", f.retention)
	}
	window, err := protocol.ParseDedupWindow(f.dedup)
	if err != nil {
		return s, usageError{err}
	}
	s.DedupWindow = given(f.cmd, "dedup-window", &window)
	return s, refuseEmpty(f.cmd, "dedup-window")
}

// checkQueues takes nil for a number that was not given.
func checkQueues(queues *int32) error {
	if queues != nil && *queues < 1 {
		return usagef("a topic needs 1 queue or more")
	}
	return nil
}

func shownAccess(readable, writable bool) string {
	switch {
	case readable && writable:
		return "read-write"
	case readable:
		return "read-only"
	case writable:
		return "write-only"
	}
	return "closed"
}

// parseAccess is the inverse of [shownAccess], and returns nil for any other word.
func parseAccess(word string) (readable, writable *bool) {
	for _, r := range []bool{false, true} {
		for _, w := range []bool{false, true} {
			if word == shownAccess(r, w) {
				return &r, &w
			}
		}
	}
	return nil, nil
}
