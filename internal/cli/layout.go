package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// timeLayout can be pasted into --since and --until.
	timeLayout  = "2006-01-02 15:04:05.000 -07:00"
	eventLayout = "2006-01-02 15:04:05.000"
	// binaryPreview is how many bytes are shown of a body that is not text.
	binaryPreview = 128
)

// appendLine lays a message out on one line, for a stream that is watched.
func appendLine(dst []byte, m *lookup.Message) []byte {
	dst = m.StoreTime.Time().AppendFormat(dst, timeLayout)
	dst = appendSafe(append(dst, "  "...), cmp.Or(m.UniqueKey, m.OffsetID))
	if m.Tag != "" {
		dst = appendSafe(append(dst, "  tag="...), m.Tag)
	}
	dst = appendSafe(dst, shownKeys(m.Keys))
	return append(appendSafe(append(dst, "  "...), shownBody(m)), '\n')
}

// appendBlock lays a message out with a fact on each line. Only its heading starts in the first
// column and only labels in the third, so a body cannot pass for another message or fact.
func appendBlock(dst []byte, m *lookup.Message) []byte {
	dst = m.StoreTime.Time().AppendFormat(dst, timeLayout)
	dst = append(appendSafe(dst, fmt.Sprintf("  %s  %s", m.Topic, m.State)), '\n')
	row := func(label string, lines ...string) {
		for _, line := range lines {
			if line != "" || label == "" {
				dst = append(appendSafe(fmt.Appendf(dst, "  %-12s", label), line), '\n')
				label = ""
			}
		}
	}
	row("keys", strings.Join(m.Keys, " "))
	row("tag", m.Tag)
	row("unique key", m.UniqueKey)
	row("offset id", m.OffsetID)
	row("sent", fmt.Sprintf("%s from %s", m.BornTime.Time().Format(timeLayout), m.BornHost))
	row("stored", fmt.Sprintf("on %s (%s), %s", m.Broker, m.StoreHost, shownPlace(m.QueueID, m.QueueOffset)))
	if due := m.DueTime.Time().Format(timeLayout); m.State == protocol.StateScheduled {
		row("due", due)
	} else if m.State == protocol.StateUncommitted {
		row("next check", due)
	}
	if m.Checks > 0 {
		row("checks", fmt.Sprint(m.Checks))
	}
	if m.ContradictedTime != 0 {
		row("warning", "its producer gave the opposite verdict at "+m.ContradictedTime.Time().Format(timeLayout)+", too late")
	}
	if m.ReconsumeTimes > 0 {
		row("retries", fmt.Sprint(m.ReconsumeTimes))
	}
	if m.OriginalGone {
		row("warning", "only copies were found; the message as it was sent has expired, or is on another broker")
	}
	row("copies", shownCopies(m)...)
	row("properties", shownProperties(m)...)
	row("warning", m.BodyError)
	if body := shownBody(m); m.Body != nil && strings.Trim(body, "\r\n") != "" {
		row("body", strings.Split(strings.TrimSuffix(strings.ReplaceAll(body, "\r\n", "\n"), "\n"), "\n")...)
	} else {
		row("body", body)
	}
	return append(dst, '\n')
}

func shownKeys(keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	return "  key=" + strings.Join(keys, "  key=")
}

func shownCopies(m *lookup.Message) (lines []string) {
	for _, c := range m.Copies {
		line := fmt.Sprintf("%s  %s in %s on %s, %s", c.StoreTime.Time().Format(timeLayout), c.Kind, c.Topic, c.Broker, c.OffsetID)
		if c.State != protocol.StateStored {
			line += ", " + c.State
		}
		if c.State == protocol.StateScheduled {
			line += " for " + c.DueTime.Time().Format(timeLayout)
		}
		if c.Body != nil || c.BodyBase64 != nil {
			line += ", with another body; --json has it"
		}
		lines = append(lines, line)
	}
	if m.MoreCopies > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", m.MoreCopies))
	}
	return lines
}

func shownPlace(queue int32, offset message.QueueOffset) string {
	if offset == message.NotQueued {
		return fmt.Sprintf("held back from queue %d", queue)
	}
	return fmt.Sprintf("queue %d, offset %d", queue, offset)
}

func shownBody(m *lookup.Message) string {
	if m.Body != nil {
		return *m.Body
	}
	if size := len(m.BodyBase64); size > binaryPreview {
		return fmt.Sprintf("%s... (%d bytes, not UTF-8; --json has them all)", m.BodyBase64[:binaryPreview], size)
	}
	return string(m.BodyBase64)
}

// shownProperties leaves out those that have a row of their own, and those on every message.
func shownProperties(m *lookup.Message) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		switch name {
		case message.PropertyKeys, message.PropertyTags, message.PropertyUniqueKey,
			message.PropertyWait, message.PropertyCluster, message.PropertyRegion, message.PropertyTraceOn,
			message.PropertyTransactionID:
		default:
			pairs = append(pairs, name+"="+m.Properties[name])
		}
	}
	return pairs
}

func shorten(text string, runes int) string {
	if short := fmt.Sprintf("%.*s", runes, text); len(short) < len(text) {
		return short + "..."
	}
	return text
}
