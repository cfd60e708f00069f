package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

// namedTopics is the most that a note lists.
const namedTopics = 10

// Report counts what an import carried over, or would.
type Report struct {
	// Clean says that Apache was shut down, and not killed.
	Clean bool `json:"clean"`
	// Start and End bound the commit log.
	Start message.Position `json:"start"`
	End   message.Position `json:"end"`
	// FirstMillis is the store time of its first record, or 0.
	FirstMillis int64 `json:"firstMillis"`

	Topics  int `json:"topics"`
	Groups  int `json:"groups"`
	Offsets int `json:"offsets"`
	// Messages are those in queues, the dead letters among them.
	Messages    int64   `json:"messages"`
	DeadLetters int64   `json:"deadLetters"`
	Pending     Pending `json:"pending"`
	// Settled are the delayed, timer, retry and half messages that Apache had delivered, recalled or rolled back.
	Settled int64 `json:"settled"`
	// Uncopied are those of them that Apache counts as delivered, though its log has no copy.
	Uncopied int64 `json:"uncopied"`

	// The records that were left out: those of deleted topics, and those that only Apache needs.
	Deleted  int64 `json:"deleted"`
	Internal int64 `json:"internal"`
	// Retimed messages had a store time that was out of order, and have that of the one before.
	Retimed int64 `json:"retimed"`
	// GivenUpBytes is about how much lay beyond [Config.Until].
	GivenUpBytes int64 `json:"givenUpBytes"`

	// The target's disk, before the import.
	NeedBytes int64 `json:"needBytes"`
	FreeBytes int64 `json:"freeBytes"`
	DiskBytes int64 `json:"diskBytes"`
	// Notes are what the operator should know, a sentence each.
	Notes []string `json:"notes,omitempty"`
}

// Pending counts the messages that are still to be delivered or decided.
type Pending struct {
	Delayed int64 `json:"delayed"`
	Timers  int64 `json:"timers"`
	Retries int64 `json:"retries"`
	Halves  int64 `json:"halves"`
	// Unresolved are half messages that had run out of checks.
	Unresolved int64 `json:"unresolved"`
	// Popped are those that a POP consumer had not acknowledged, or had yet to retry.
	Popped int64 `json:"popped"`
}

func (im *importer) writeNotes() {
	r, source := im.report, im.source
	note := func(applies bool, format string, args ...any) {
		if applies {
			r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(r.GivenUpBytes > 0, "about %d bytes of messages from position %d on were given up", r.GivenUpBytes, r.End)
	note(source.Torn, "the commit log ends in a record that is not whole, at position %d; it is left out, with any bytes after it", r.End)
	note(source.NoOffsets, "config/consumerOffset.json is missing or has no table, so every group begins as a new one does, and may skip its backlog")
	note(!r.Clean, "Apache was killed, so consumers get again what they confirmed in its last 5 seconds")
	for _, path := range source.Fallbacks {
		note(true, "%s was read in place of the newer file, which is missing or unreadable", path)
	}
	var deleted []string
	for _, name := range slices.Sorted(maps.Keys(im.catalog.topics)) {
		if im.catalog.topics[name].deleted > 0 {
			deleted = append(deleted, fmt.Sprintf("%.127q", name))
		}
	}
	if len(deleted) > namedTopics {
		deleted = append(deleted[:namedTopics], fmt.Sprintf("and %d more", len(deleted)-namedTopics))
	}
	note(len(deleted) > 0, "left out are messages that went when their topics were deleted: %s", strings.Join(deleted, ", "))
	note(r.Uncopied > 0, "delayed messages that Apache has delivered to another broker or given up, and that are not delivered again: %d", r.Uncopied)
	note(r.Retimed > 0, "Apache's clock had jumped; messages that now have the store time of the one before them: %d", r.Retimed)
	note(source.Forbidden > 0, "groups that Apache bars from some topics, and Contrail does not unless an account's rights say so: %d", source.Forbidden)
}
