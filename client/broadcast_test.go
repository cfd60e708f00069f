package client_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/contrailtest"
)

func TestAMisspeltNameInTheFileOfOffsetsIsPointedOut(t *testing.T) {
	t.Parallel()
	cluster := client.NameServers(contrailtest.Start(t).NameServer())
	admin, err := client.NewAdmin(cluster)
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	for topic, queues := range map[string]int{"orders": 2, "prices": 2} {
		if err := admin.CreateTopic(t.Context(), topic, client.TopicSettings{Queues: queues}); err != nil {
			t.Fatal(err)
		}
	}
	entry := func(topic, broker string, queue int) string {
		return fmt.Sprintf(`{"topic":%q,"brokerName":%q,"queueId":%d,"offset":0}`, topic, broker, queue)
	}
	for entries, want := range map[string]string{
		entry("ordres", "broker-a", 1):                                     `queue="queue 1 of orders on broker-a" entry="queue 1 of ordres on broker-a"`,
		entry("orders", "broker-a", 0) + "," + entry("orders", "brokr", 1): `queue="queue 1 of orders on broker-a" entry="queue 1 of orders on brokr"`,
		entry("prices", "broker-a", 0):                                     "",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "g.json"), []byte("["+entries+"]"), 0o600); err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		c, err := client.NewPullConsumer(t.Context(), "g", cluster, client.Subscribe("orders"), client.Subscribe("prices"), client.Broadcast(dir),
			client.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		if err == nil {
			err = c.Close(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := log.String(); !strings.Contains(got, want) || strings.Contains(got, "misspelt") != (want != "") {
			t.Errorf("for %s, want %q in:\n%s", entries, want, got)
		}
	}
}
