package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

type sendOptions struct {
	labels link.Labels
	delay  time.Duration
	json   bool
}

func newSendCommand() *cobra.Command {
	var opts sendOptions
	cmd := &cobra.Command{
		Use:   "send TOPIC [BODY]",
		Short: "Send a message, or one for each line of standard input",
		Long: `Send BODY to TOPIC, which is created if the broker allows that, and print its ids.

Without BODY, or with -, each line of standard input is a message; blank lines are
skipped. Lines go out in order, in batches that take turns among the topic's queues.
At the first failure send stops, and says how many were stored.`,
		Example: `  contrail send orders 'close order 1042' --key order-1042 --tag close
  contrail send orders 'cancel 1042 if unpaid' --key order-1042 --delay 30m
  contrail send orders --json < orders.jsonl > receipts.jsonl
  tail -f app.log | contrail send logs
  contrail send temperatures -- -7`,
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) == 0:
				return errors.New("give a topic: contrail send TOPIC [BODY]")
			case len(args) > 2:
				return errors.New("give one BODY; put it in quotes if it has spaces")
			case len(args) == 2 && args[1] == "":
				return errors.New("BODY is empty, and no broker takes an empty message")
			}
			return errors.Join(message.CheckTopic(args[0]), opts.labels.Check())
		},
		RunE: opts.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&opts.labels.Keys, "key", nil, "a business `KEY` to find the message by; may be repeated")
	flags.StringVar(&opts.labels.Tag, "tag", "", "the `TAG` that consumers filter by")
	addSpanFlag(cmd, &opts.delay, "delay", 0, "deliver after `TIME`, such as 500ms, 10m or 3d")
	flags.BoolVar(&opts.json, "json", false, "print a line of JSON for each message")
	addNameServerFlag(cmd)
	return cmd
}

func (o *sendOptions) run(cmd *cobra.Command, args []string) error {
	if err := refuseEmpty(cmd, "tag"); err != nil {
		return err
	}
	cluster, err := connect(cmd)
	if err != nil {
		return err
	}
	defer cluster.Close()
	producer, err := newProducer(cluster.Config())
	if err != nil {
		return err
	}
	defer producer.Close(cmd.Context())
	// A wrong address or topic shows before there is any input.
	if _, err := producer.Queues(cmd.Context(), args[0]); err != nil {
		return err
	}
	template := client.Message{Topic: args[0], Keys: o.labels.Keys, Tag: o.labels.Tag, Delay: o.delay}
	s := &sender{sendOptions: o, cmd: cmd, topic: args[0], batches: batcher{producer, template, maxBatchBytes}, out: newPrinter(cmd)}
	if len(args) == 2 && args[1] != standardStream {
		return s.sendOne(cmd.Context(), args[1])
	}
	return s.sendLines(cmd.Context(), cmd.InOrStdin())
}

// sender is one run of send.
type sender struct {
	*sendOptions
	cmd     *cobra.Command
	topic   string
	batches batcher
	out     *printer

	stored   int
	lastLine int // the number of the last line stored
	warned   bool
	firstCR  bool // whether the first line stored has a CR in it
}

// receiptJSON is a line of send's --json output.
type receiptJSON struct {
	lookup.Summary
	Line int `json:"line,omitempty"`
}

func (s *sender) sendOne(ctx context.Context, body string) error {
	_, err := s.send(ctx, []line{{text: []byte(body)}})
	if errors.Is(err, client.ErrUncertain) {
		return fmt.Errorf("the message may or may not be stored: %w", err)
	}
	if err != nil {
		return fmt.Errorf("the message was not stored: %w", err)
	}
	if err := s.out.flush(); err != nil {
		return fmt.Errorf("the message was stored, but its ids cannot be printed: %w", err)
	}
	return nil
}

func (s *sender) sendLines(ctx context.Context, stdin io.Reader) error {
	if _, ok := terminal(stdin); ok {
		notef(s.cmd, "each line that you type is sent to %s; end with Ctrl-D", s.topic)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := make(chan []line)
	var blank int
	var readErr error
	// Nobody waits for this goroutine after a failure: a read of standard input cannot be ended.
	go func() {
		defer close(chunks)
		blank, readErr = readLines(stdin, link.MaxBodySize, func(chunk []line) error {
			select {
			case chunks <- chunk:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}()
	for {
		select {
		case <-ctx.Done():
			return s.stop(ctx.Err(), nil)
		case chunk, more := <-chunks:
			if !more {
				return s.finish(blank, readErr)
			}
			// Lost output ends us only if a line is left, and never silently then: that is lost data.
			if err := s.out.flush(); err != nil {
				return s.stop(err, nil)
			}
			failed, err := s.send(ctx, chunk)
			_ = s.out.flush() // The next flush fails likewise.
			if err != nil {
				return s.stop(err, failed)
			}
		}
	}
}

// send prints a receipt for each line that it stores. At an error it returns the lines of the
// request that failed.
func (s *sender) send(ctx context.Context, lines []line) (failed []line, err error) {
	for len(lines) > 0 {
		count, receipts, err := s.batches.sendNext(ctx, lines)
		if err != nil {
			return lines[:count], err
		}
		for i := range receipts {
			s.firstCR = s.firstCR || s.stored == 0 && bytes.ContainsRune(lines[i].text, '\r')
			s.stored, s.lastLine = s.stored+1, lines[i].number
			s.print(&receipts[i], lines[i])
		}
		lines = lines[count:]
	}
	return nil, nil
}

func (s *sender) print(r *client.Receipt, l line) {
	if r.Warning != "" && !s.warned {
		s.warned = true
		notef(s.cmd, "warning: message %s is stored, but %s; later ones may be like it", r.UniqueKey, r.Warning)
	}
	state, queue, offset := protocol.StateStored, int32(r.Queue.ID), message.QueueOffset(r.Offset)
	if s.delay > 0 {
		state = protocol.StateScheduled
	}
	if s.json {
		receipt := receiptJSON{Line: l.number, Summary: lookup.Summary{
			Topic: s.topic, UniqueKey: r.UniqueKey, OffsetID: r.OffsetID,
			Keys: append([]string{}, s.labels.Keys...), Tag: s.labels.Tag, State: state,
			Broker: r.Queue.Broker, QueueID: queue, QueueOffset: offset,
		}}
		receipt.SetBody(l.text)
		s.out.writeJSON(&receipt)
		return
	}
	text := append(append(s.out.buffer(), "unique key "...), r.UniqueKey...)
	text = appendSafe(append(text, "  offset id "...), r.OffsetID)
	text = appendSafe(append(text, "  on "...), r.Queue.Broker)
	text = append(append(text, ", "...), shownPlace(queue, offset)...)
	s.out.write(append(text, '\n'))
}

func (s *sender) finish(blank int, readErr error) error {
	if long, ok := errors.AsType[longLineError](readErr); ok {
		readErr = fmt.Errorf("%w: no request carries over %d MiB, and a broker's limit (maxMessageSize) "+
			"is 4 MiB, or 4194304 bytes, unless it is raised", long, link.MaxBodySize>>20)
	}
	if readErr != nil {
		return s.stop(readErr, nil)
	}
	if err := s.out.flush(); err != nil {
		return fmt.Errorf("%s stored, the whole input, but the ids cannot be printed: %w", plural.Count(s.stored, "message"), err)
	}
	if s.stored == 1 && s.firstCR {
		notef(s.cmd, "warning: the input was one line, since CR alone ends none; if it was meant as several, pass it through tr '\\r' '\\n'")
	}
	skipped := ""
	if blank > 0 {
		skipped = fmt.Sprintf("; %s skipped", plural.Count(blank, "blank line"))
	}
	notef(s.cmd, "%s stored in %s%s", plural.Count(s.stored, "message"), s.topic, skipped)
	return nil
}

// stop says why we gave up, and exactly where. failed has the lines of a request that failed.
func (s *sender) stop(cause error, failed []line) error {
	reason, rest := explain(cause), fmt.Sprintf("nothing from line %d on is stored", s.lastLine+1)
	if errors.Is(cause, client.ErrUncertain) {
		first, last := failed[0].number, failed[len(failed)-1].number
		doubtful := fmt.Sprintf("lines %d to %d", first, last)
		if first == last {
			doubtful = fmt.Sprintf("line %d", first)
		}
		rest = doubtful + " may or may not be stored, and nothing later is"
	} else if len(failed) > 0 {
		reason = fmt.Sprintf("line %d: %s", failed[0].number, reason)
	}
	notef(s.cmd, "%s", reason)
	notef(s.cmd, "%s stored in %s; %s", plural.Count(s.stored, "message"), s.topic, rest)
	return reportedError(exitFailed)
}
