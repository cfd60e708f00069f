package client_test

import (
	"flag"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/contrailtest"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can overlap than there are cores.
	if err := flag.Set("test.parallel", "24"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func startCluster(t *testing.T, dialer remoting.Dialer, options ...contrailtest.Option) clientsuite.Cluster {
	t.Helper()
	for _, setting := range clientsuite.Settings(false) {
		key, value, _ := strings.Cut(setting, "=")
		options = append(options, contrailtest.Set(key, value))
	}
	addr := contrailtest.Start(t, options...).NameServer()
	c, _ := link.New(link.Config{NameServers: []string{addr}, Dialer: dialer})
	defer c.Close()
	brokers, err := c.Brokers(t.Context())
	if err != nil || len(brokers) != 1 {
		t.Fatalf("got the brokers %v, %v", brokers, err)
	}
	return clientsuite.Cluster{NameServer: addr, Broker: brokers[0].Addr, Dialer: dialer}
}

func TestSuite(t *testing.T) {
	t.Parallel()
	clientsuite.Run(t, startCluster(t, remoting.Dialer{}))
}

func TestImportsNoServerCode(t *testing.T) {
	t.Parallel()
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(output), "/internal/remoting") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	server := regexp.MustCompile(`.*(/contrail/internal/(server|core|store|front|namesrv|replica|state|config)\b|pebble|raft|grpc).*`)
	if found := server.FindAllString(string(output), -1); len(found) > 0 {
		t.Errorf("the client imports %q", found)
	}
}
