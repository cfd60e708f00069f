package cli

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

type dump struct {
	*storeOperation
	from, topic  string
	state        bool
	limit, count int
}

func newDumpCommand() *cobra.Command {
	var d dump
	cmd := onDataDir(&cobra.Command{
		Use:   "dump",
		Short: "Print the log's records, or the state's rows",
		Long: `Print the log's messages and control records, oldest first, a line each. It goes on after damage,
and masks secret keys. It changes nothing, and the broker may be running.

Exit status: 0 done, 1 nothing matched, damage was met or it failed, 2 wrong usage.`,
		Example: `  contrail store dump --data /var/lib/contrail --topic orders --limit 20
  contrail store dump --data /var/lib/contrail --from 1048576 --json
  contrail store dump --data /var/lib/contrail --state`,
	}, d.run)
	flags := cmd.Flags()
	flags.StringVar(&d.from, "from", "0", "begin at this `POSITION` of the log, or offset id")
	flags.StringVar(&d.topic, "topic", "", "only the messages of this `TOPIC`, with their retries and dead letters")
	flags.IntVar(&d.limit, "limit", 0, "only the first `N` lines")
	flags.BoolVar(&d.state, "state", false, "print the rows of the state store at its last checkpoint instead")
	cmd.MarkFlagsMutuallyExclusive("state", "from")
	cmd.MarkFlagsMutuallyExclusive("state", "topic")
	return cmd
}

func parsePosition(text string) (message.Position, error) {
	text = strings.TrimSpace(text)
	if id, ok := message.ParseOffsetID(text); ok {
		return id.Position, nil
	}
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, usagef("--from must be a position of 0 or more, or an offset id, and not %.60q", text)
	}
	return message.Position(n), nil
}

func (d *dump) run(o *storeOperation) error {
	d.storeOperation = o
	from, err := parsePosition(d.from)
	if err := errors.Join(refuseEmpty(o.cmd, "topic"), checkLimit(o.cmd, d.limit), err); err != nil {
		return err
	}
	damaged := false
	if d.state {
		err = store.DumpState(o.cmd.Context(), o.cfg, d.row)
	} else {
		err = store.Dump(o.cmd.Context(), o.cfg, from, d.record, func(err error) {
			_ = o.out.flush() // It is kept for the next write.
			damaged = true
			notef(o.cmd, "%v", err)
		})
	}
	switch {
	case err != nil && !errors.Is(err, errLimitReached):
		return err
	case damaged:
		_ = o.out.flush()
		return errors.New("the damaged records are left out; 'contrail store verify' says which they are")
	case d.count == 0 && d.state:
		return errors.New("the state store has no checkpoint with rows yet; a broker writes one at the latest when it stops")
	case d.count == 0:
		return errors.New("nothing matches")
	}
	return nil
}

// printed counts a line, and ends the dump once nobody wants more.
func (d *dump) printed() error {
	if d.count++; d.count == d.limit {
		return errLimitReached
	}
	return d.out.err()
}

func (d *dump) record(r *store.Dumped) error {
	switch {
	case r.Control == nil && (d.topic == "" || d.topic == string(r.Message.Topic()) || d.topic == string(r.Message.FirstTopic())):
		d.message(r)
	case r.Control != nil && d.topic == "":
		d.control(r)
	default:
		return nil
	}
	return d.printed()
}

func (d *dump) message(r *store.Dumped) {
	m := lookup.Describe(link.Delivery{Record: r.Message})
	if d.json {
		// A record alone knows neither its broker's name nor what became of it, so those two are hidden.
		d.out.writeJSON(struct {
			Kind     string           `json:"kind"`
			Position message.Position `json:"position"`
			*lookup.Message
			Broker string `json:"broker,omitempty"`
			State  string `json:"state,omitempty"`
		}{Kind: "message", Position: r.Position, Message: m})
		return
	}
	line := appendSafe(d.out.buffer(), fmt.Sprintf("%d  message  %s, %s  ", r.Position, m.Topic, shownPlace(m.QueueID, m.QueueOffset)))
	d.out.write(appendLine(line, m))
}

func (d *dump) control(r *store.Dumped) {
	name := reflect.TypeOf(r.Control).Elem().Name()
	if d.json {
		d.out.writeJSON(struct {
			Kind     string           `json:"kind"`
			Position message.Position `json:"position"`
			Time     lookup.Timestamp `json:"time"`
			Type     control.Type     `json:"type"`
			Name     string           `json:"name"`
			Record   control.Record   `json:"record"`
		}{"control", r.Position, lookup.Timestamp(r.Millis), r.Control.Type(), name, r.Control})
		return
	}
	payload, _ := json.Marshal(r.Control) // The types hold nothing that JSON cannot.
	d.out.linef("%d  control  %s  %s  %s", r.Position, name, lookup.Timestamp(r.Millis).Time().Format(timeLayout), payload)
}

func (d *dump) row(key, value []byte) error {
	isJSON := len(value) > 0 && value[0] == '{' && json.Valid(value) && utf8.Valid(value)
	switch {
	case d.json && isJSON:
		d.out.writeJSON(map[string]any{"kind": "row", "table": string(key[:1]), "keyHex": hex.EncodeToString(key[1:]), "value": json.RawMessage(value)})
	case d.json:
		d.out.writeJSON(map[string]any{"kind": "row", "table": string(key[:1]), "keyHex": hex.EncodeToString(key[1:]), "valueHex": hex.EncodeToString(value)})
	case isJSON:
		d.out.linef("%s  %s  %s", key[:1], key[1:], value)
	default:
		d.out.linef("%s  %s  %x", key[:1], key[1:], value)
	}
	return d.printed()
}
