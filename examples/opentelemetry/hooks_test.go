package opentelemetry_test

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
	"github.com/contrailmq/contrail/examples/opentelemetry"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleHooks() {
	server, err := contrailtest.New()
	check(err)
	defer server.Close()
	spans := tracetest.NewSpanRecorder()
	tracer := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)).Tracer("shop")
	cluster, hooks := client.NameServers(server.NameServer()), client.WithHooks(opentelemetry.Hooks(tracer, propagation.TraceContext{}))

	ctx, checkout := tracer.Start(context.Background(), "checkout")
	producer, err := client.NewProducer(cluster, hooks)
	check(err)
	_, err = producer.Send(ctx, client.Message{Topic: "orders", Body: []byte("order 1042")})
	check(err)
	checkout.End()
	check(producer.Close(ctx))

	billed := make(chan struct{})
	consumer, err := client.NewPushConsumer(context.Background(), "billing", client.Each(func(ctx context.Context, _ *client.Delivery) error {
		_, span := tracer.Start(ctx, "bill")
		span.End()
		close(billed)
		return nil
	}), cluster, hooks, client.Subscribe("orders"), client.StartFromFirst())
	check(err)
	<-billed
	check(consumer.Close(context.Background()))

	for _, child := range spans.Ended() {
		for _, parent := range spans.Ended() {
			if child.Parent().SpanID() == parent.SpanContext().SpanID() {
				fmt.Println(parent.Name(), ">", child.Name())
			}
		}
	}
	// Unordered output:
	// checkout > send orders
	// send orders > process orders
	// process orders > bill
}
