package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
)

// startBroker stands in for a cluster, for which the option would be NameServers("host:9876").
func startBroker() (cluster client.Option, stop func()) {
	server, err := contrailtest.New()
	if err == nil {
		err = server.CreateTopic("orders", 4)
	}
	if err != nil {
		log.Fatal(err)
	}
	return client.NameServers(server.NameServer()), func() { _ = server.Close() }
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()

	received := make(chan string)
	consumer, err := client.NewPushConsumer(ctx, "billing", client.Each(func(_ context.Context, d *client.Delivery) error {
		received <- fmt.Sprintf("%s %s", d.Keys[0], d.Body)
		return nil // An error would have the message come again.
	}), cluster, client.Subscribe("orders", "paid"))
	check(err)
	defer consumer.Close(ctx)

	producer, err := client.NewProducer(cluster)
	check(err)
	defer producer.Close(ctx)
	_, err = producer.Send(ctx, client.Message{Topic: "orders", Tag: "paid", Keys: []string{"order-1042"}, Body: []byte("120 EUR")})
	check(err)

	fmt.Println(<-received)
	// Output: order-1042 120 EUR
}

func ExampleProducer_SendAsync() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()
	producer, err := client.NewProducer(cluster)
	check(err)

	// Messages with one sharding key keep their order.
	for _, step := range []string{"placed", "paid", "shipped"} {
		m := client.Message{Topic: "orders", ShardingKey: "order-1042", Body: []byte(step)}
		check(producer.SendAsync(ctx, m, func(r client.Receipt, err error) { fmt.Println(step, r.Offset, err) }))
	}
	check(producer.Close(ctx))
	// Output:
	// placed 0 <nil>
	// paid 1 <nil>
	// shipped 2 <nil>
}

func ExampleProducer_Recall() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()
	producer, err := client.NewProducer(cluster)
	check(err)
	defer producer.Close(ctx)

	receipt, err := producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("cancel if unpaid"), Delay: 30 * time.Minute})
	check(err)
	// The order is paid in time.
	fmt.Println(producer.Recall(ctx, receipt.RecallHandle))
	// Output: <nil>
}

func ExampleProducer_Begin() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()
	saveOrder := func(string) error { return nil } // These two stand for a database.
	orderExists := func(string) (bool, error) { return true, nil }

	producer, err := client.NewProducer(cluster, client.ProducerGroup("checkout"),
		client.Transactions(func(_ context.Context, d *client.Delivery) client.Verdict {
			switch exists, err := orderExists(d.Keys[0]); {
			case exists:
				return client.Commit
			case err != nil || time.Since(d.BornAt) < time.Minute: // It may still be saved.
				return client.Undecided
			}
			return client.Rollback
		}))
	check(err)
	defer producer.Close(ctx)

	tx, err := producer.Begin(ctx, client.Message{Topic: "orders", Keys: []string{"order-1042"}, Body: []byte("placed")})
	check(err)
	if err := saveOrder("order-1042"); err != nil {
		return // Whether it was saved after all is for the checker to find out.
	}
	fmt.Println(tx.Commit(ctx))
	// Output: <nil>
}

func ExampleProducer_Request() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()
	producer, err := client.NewProducer(cluster)
	check(err)
	defer producer.Close(ctx)

	responder, err := client.NewPushConsumer(ctx, "pricing", client.Each(func(ctx context.Context, d *client.Delivery) error {
		return producer.Reply(ctx, d, client.Message{Body: []byte("120 EUR")})
	}), cluster, client.Subscribe("orders"))
	check(err)
	defer responder.Close(ctx)

	reply, err := producer.Request(ctx, client.Message{Topic: "orders", Body: []byte("price of order-1042?")})
	check(err)
	fmt.Printf("%s\n", reply.Body)
	// Output: 120 EUR
}

func ExamplePullConsumer() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()
	producer, err := client.NewProducer(cluster)
	check(err)
	defer producer.Close(ctx)
	_, err = producer.SendBatch(ctx, []client.Message{{Topic: "orders", Body: []byte("one")}, {Topic: "orders", Body: []byte("two")}})
	check(err)

	consumer, err := client.NewPullConsumer(ctx, "archive", cluster, client.Subscribe("orders"), client.StartFromFirst())
	check(err)
	defer consumer.Close(ctx)
	batch, err := consumer.Poll(ctx)
	check(err)
	for _, d := range batch {
		fmt.Printf("%d %s\n", d.Offset, d.Body)
	}
	check(consumer.Commit(ctx))
	// Output:
	// 0 one
	// 1 two
}

func ExampleRefusedError() {
	cluster, stop := startBroker()
	defer stop()
	ctx := context.Background()
	producer, err := client.NewProducer(cluster, client.Compression(client.Uncompressed, 0))
	check(err)
	defer producer.Close(ctx)

	_, err = producer.Send(ctx, client.Message{Topic: "orders", Body: make([]byte, 5<<20)})
	if refusal, ok := errors.AsType[*client.RefusedError](err); ok {
		fmt.Println(refusal.Code, errors.Is(err, client.ErrInvalid), errors.Is(err, client.ErrUncertain))
	}
	// Output: 13 true false
}
