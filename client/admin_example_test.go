package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
)

func ExampleAdmin_Find() {
	server, err := contrailtest.New()
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	ctx, cluster := context.Background(), client.NameServers(server.NameServer())

	producer, err := client.NewProducer(cluster)
	if err != nil {
		log.Panic(err)
	}
	defer producer.Close(ctx)
	if _, err := producer.Send(ctx, client.Message{Topic: "orders", Keys: []string{"order-1042"}, Body: []byte("close"), DelayLevel: 18}); err != nil {
		log.Panic(err)
	}

	admin, err := client.NewAdmin(cluster)
	if err != nil {
		log.Panic(err)
	}
	defer admin.Close()
	for m, err := range admin.Find(ctx, client.Query{Term: "order-1042"}) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(m.Topic, m.State, string(m.Body))
	}
	// Output: orders scheduled close
}
