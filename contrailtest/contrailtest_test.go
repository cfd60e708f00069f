package contrailtest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func send(server *contrailtest.Server, topic string) (client.Receipt, error) {
	producer, err := client.NewProducer(client.NameServers(server.NameServer()), client.SendTimeout(time.Minute))
	if err != nil {
		return client.Receipt{}, err
	}
	defer producer.Close(context.Background())
	return producer.Send(context.Background(), client.Message{Topic: topic, Body: []byte("x")})
}

func TestServersAreApartAndLeaveNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Run("test", func(t *testing.T) {
		strict := contrailtest.Start(t, contrailtest.Set("autoCreateTopicEnable", "false"))
		if _, err := send(contrailtest.Start(t), "orders"); err != nil {
			t.Fatal(err)
		}
		if _, err := send(strict, "orders"); !errors.Is(err, client.ErrNoTopic) {
			t.Errorf("got %v, want ErrNoTopic", err)
		}
		if err := strict.CreateTopic("a.b", 1); err == nil {
			t.Error("a topic with a bad name was created")
		}
	})
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestBadSettingsAreErrors(t *testing.T) {
	_, err := contrailtest.New(contrailtest.Set("flushDiskTipe", "SYNC_FLUSH"), contrailtest.Set("maxMessageSize", "huge"))
	if err == nil || !strings.Contains(err.Error(), "flushDiskType") || !strings.Contains(err.Error(), "maxMessageSize") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		server, err := contrailtest.New()
		if err != nil {
			b.Fatal(err)
		}
		b.StopTimer()
		if err := server.Close(); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
	}
}

// In a test, contrailtest.Start(t) does the same, and closes the server.
func ExampleNew() {
	server, err := contrailtest.New(contrailtest.Set("brokerName", "test"))
	if err != nil {
		panic(err)
	}
	defer server.Close()
	if err := server.CreateTopic("orders", 1); err != nil {
		panic(err)
	}
	receipt, err := send(server, "orders")
	fmt.Println(receipt.Queue, err)
	// Output: queue 0 of orders on test <nil>
}
