package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/contrailmq/contrail/client"
)

func scriptOptions(ts *testscript.TestScript, more ...client.Option) []client.Option {
	return append(more, client.NameServers(ts.Getenv("NS")), client.Logger(slog.New(slog.DiscardHandler)))
}

// consume GROUP TOPIC N prints the bodies of a group's next N messages, commits them and leaves.
func scriptConsume(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	left, err := strconv.Atoi(args[2])
	ts.Check(err)
	c, err := client.NewPullConsumer(ctx, args[0], scriptOptions(ts, client.Subscribe(args[1]), client.StartFromFirst(), client.BatchSize(1))...)
	ts.Check(err)
	for ; left > 0; left-- {
		batch, err := c.Poll(ctx)
		ts.Check(err)
		_, _ = fmt.Fprintf(ts.Stdout(), "%s\n", batch[0].Body)
	}
	ts.Check(c.Commit(ctx))
	ts.Check(c.Close(ctx))
}

// half TOPIC KEY begins a transaction, and never ends it.
func scriptHalf(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	undecided := func(context.Context, *client.Delivery) client.Verdict { return client.Undecided }
	p, err := client.NewProducer(scriptOptions(ts, client.ProducerGroup("shop"), client.Transactions(undecided), client.SendTimeout(time.Minute))...)
	ts.Check(err)
	_, err = p.Begin(ctx, client.Message{Topic: args[0], Keys: args[1:], Body: []byte(args[1])})
	ts.Check(err)
	ts.Check(p.Close(ctx))
}
