package shop

import (
	"context"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
)

func TestOrderArrives(t *testing.T) {
	cluster := client.NameServers(contrailtest.Start(t).NameServer())
	producer, err := client.NewProducer(cluster)
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close(t.Context())
	if _, err := producer.Send(t.Context(), client.Message{Topic: "orders", Body: []byte("order 1042")}); err != nil {
		t.Fatal(err)
	}
	received := make(chan string, 1)
	consumer, err := client.NewPushConsumer(t.Context(), "billing", client.Each(func(_ context.Context, d *client.Delivery) error {
		received <- string(d.Body)
		return nil
	}), cluster, client.Subscribe("orders"), client.StartFromFirst())
	if err != nil {
		t.Fatal(err)
	}
	defer consumer.Close(t.Context())
	t.Log("received " + <-received)
}
