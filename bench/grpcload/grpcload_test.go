package grpcload

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/server"
)

func TestOnlyWhatTheBrokerConfirmsIsCounted(t *testing.T) {
	settings, _, err := config.Load("", []string{"storePathRootDir=/data", "maxHashSlotNum=1000"})
	if err != nil {
		t.Fatal(err)
	}
	srv, err := server.Start(server.Config{Settings: settings, FreePorts: true, FS: disktest.New(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer srv.Close()
	topic, limit := Topic{srv.GRPCAddr().String(), "broker-a", "T"}, loadgen.Limit{Count: 1000, Time: time.Minute}
	counts := func(result loadgen.Result, err error) {
		t.Helper()
		if err != nil || result.Done != limit.Count {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
	counts(topic.Send(t.Context(), loadgen.Pipelined, limit))
	counts(topic.Receive(t.Context(), "acks", true, limit))
	counts(topic.Receive(t.Context(), "holds", false, limit))
	topic.Name = "TBW102"
	if _, err := topic.Send(t.Context(), loadgen.Pipelined, limit); err == nil || !strings.Contains(err.Error(), "ILLEGAL_TOPIC") {
		t.Errorf("a refused send gave %v", err)
	}
}
