package client_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
)

func expectInvalid(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want ErrInvalid with %q", err, part)
		}
	}
}

func TestBadOptionsAreReportedTogether(t *testing.T) {
	s := newStage(t)
	_, err := client.NewProducer(client.Ordered(), client.SendAttempts(0), client.Compression(9, 0), client.Namespace("a%b"),
		client.Credentials("key", ""), client.SendBuffer(2_000_000, 1), client.Transactions(nil), client.Instance(""), client.Option{})
	expectInvalid(t, err, "no name server is given", "Ordered is not an option of a Producer", "SendAttempts: 0 is not above zero",
		"Compression: codec 9", "Namespace:", "Credentials:", "SendBuffer:", "the checker is nil", "Instance:")

	_, err = client.NewPushConsumer(t.Context(), "g", nil, client.NameServers("localhost"), client.MaxRetries(-1), client.StartFrom(time.Time{}))
	expectInvalid(t, err, `"localhost" is not HOST:PORT`, "add the option Subscribe", "the handler is nil", "MaxRetries:", "StartFrom:")

	_, err = client.NewPullConsumer(t.Context(), "g", append(s.Options, client.Concurrency(2), client.Subscribe("a.b"),
		client.Subscribe("t"), client.SubscribeSQL("t", "a > 1"), client.Subscribe("u", ""))...)
	expectInvalid(t, err, "Concurrency is not an option of a PullConsumer", "contains '.'", "subscribed to twice", "a tag for u is empty")

	_, err = client.NewPullConsumer(t.Context(), "", append(s.Options, client.Namespace("blue"))...)
	expectInvalid(t, err, "the group name is empty")
}

func TestMessagesThatWouldNotSurviveAreRefused(t *testing.T) {
	s := newStage(t)
	p := s.Producer()
	for want, change := range map[string]func(*client.Message){
		"topic name is empty": func(m *client.Message) { m.Topic = "" },
		"body is empty":       func(m *client.Message) { m.Body = nil },
		"carries at most":     func(m *client.Message) { m.Body = make([]byte, 16<<20) },
		"white space":         func(m *client.Message) { m.Keys = []string{"order 7"} },
		"0x01":                func(m *client.Message) { m.Properties = map[string]string{"a": "b\x02DELAY\x013"} },
		"RocketMQ's own":      func(m *client.Message) { m.Properties = map[string]string{"DELAY": "3"} },
		"CONTRAIL_LATER":      func(m *client.Message) { m.Properties = map[string]string{"CONTRAIL_LATER": "3"} },
		"move data":           func(m *client.Message) { m.Properties = map[string]string{"a": strings.Repeat("b", 32_000)} },
		"sharding key":        func(m *client.Message) { m.ShardingKey = "\xff" },
		"negative":            func(m *client.Message) { m.Delay = -time.Second },
		"only one of":         func(m *client.Message) { m.DelayLevel, m.DeliverAt = 1, time.Now() },
	} {
		m := s.Message("x")
		change(&m)
		_, err := p.Send(t.Context(), m)
		expectInvalid(t, err, want)
	}
	_, err := p.SendBatch(t.Context(), []client.Message{s.Message("x"), {Topic: s.Topic, Body: []byte("x"), DelayLevel: 1}})
	expectInvalid(t, err, "message 1 of the batch", "cannot be delayed")
	_, err = p.Begin(t.Context(), s.Message("x"))
	expectInvalid(t, err, "the option Transactions")
	_, err = p.Send(t.Context(), s.Message("x"))
	s.ExpectError("a good message and no broker", err, client.ErrNoBroker)
}

func TestDamagedOffsetFileStopsTheStart(t *testing.T) {
	s, dir := newStage(t), t.TempDir()
	path := filepath.Join(dir, s.Group+".json")
	s.Check(os.WriteFile(path, []byte(`[{"topic":`), 0o600))
	_, err := client.NewPullConsumer(t.Context(), s.Group, append(s.Options, client.Broadcast(dir))...)
	if err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
}
