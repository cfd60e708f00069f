package cli

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// brokerLister is a name server that answers every request with one cluster.
type brokerLister struct {
	conn    *remoting.Conn
	cluster []byte
}

func (s brokerLister) Handle(req *remoting.Command) {
	s.conn.Reply(&req.Header, protocol.Success, "", nil, s.cluster)
}
func (brokerLister) Flush() {}
func (brokerLister) Close() {}

// startCeilings returns a name server whose brokers acknowledge sends and store nothing.
func startCeilings(t *testing.T, names ...string) string {
	t.Helper()
	serve := func(server *remoting.Server) string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server.Serve(l)
		t.Cleanup(func() { server.Shutdown(context.Background()) })
		return l.Addr().String()
	}
	log := slog.New(slog.DiscardHandler)
	info := protocol.ClusterInfo{BrokerAddrTable: make(map[string]protocol.BrokerData)}
	for _, name := range names {
		addrs := map[int64]string{protocol.MasterID: serve(loadgen.NewCeiling(log))}
		info.BrokerAddrTable[name] = protocol.BrokerData{BrokerName: name, BrokerAddrs: addrs}
	}
	cluster, err := json.Marshal(info)
	if err != nil {
		t.Fatal(err)
	}
	return serve(remoting.NewServer(func(conn *remoting.Conn) remoting.Session { return brokerLister{conn, cluster} }, log))
}

func runBench(t *testing.T, nameServer, args string) (stdout string, err error) {
	var out strings.Builder
	cmd := newBenchCommand()
	cmd.SetArgs(append([]string{"-n", nameServer, "--time", "1m"}, strings.Fields(args)...))
	cmd.SetOut(&out)
	cmd.SetErr(t.Output())
	cmd.SilenceUsage = true
	err = cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func TestBenchPrintsATable(t *testing.T) {
	out, err := runBench(t, startCeilings(t, "a"), "small lone-sender --count 300")
	want := regexp.MustCompile(`^WORKLOAD +LOAD +MESSAGES +SECONDS +PER SECOND +REFUSED
small +128 B, 4 × 64 +300 +[\d.]+ +\d+ +0
lone-sender +1 KiB, 1 × 1 +300 +[\d.]+ +\d+ +0
$`)
	if err != nil || !want.MatchString(out) {
		t.Errorf("got %v and\n%s", err, out)
	}
}

func TestBenchShapesItsSendsAndChoosesItsBroker(t *testing.T) {
	out, err := runBench(t, startCeilings(t, "a", "b"), "send --size 10 --connections 2 --in-flight 3 --count 50 --broker b --json")
	var line benchLine
	if err := errors.Join(err, json.Unmarshal([]byte(out), &line)); err != nil {
		t.Fatal(err)
	}
	if line.Workload != "send" || line.Load != "10 B, 2 × 3" || line.Broker != "b" || line.Messages != 50 {
		t.Errorf("got %s", out)
	}
}

func TestBenchWrongUsage(t *testing.T) {
	nameServer := startCeilings(t, "a", "b")
	for args, want := range map[string]string{
		"":                   "--broker must name one of a, b",
		"--broker c":         "--broker must name one of a, b",
		"drian":              `there is no workload "drian"`,
		"--count 0":          "the count is 0",
		"--time 0s":          "the time is 0s",
		"--size 10":          "--size shapes only the workload send",
		"send --in-flight 0": "sends in flight is 0",
	} {
		out, err := runBench(t, nameServer, args)
		if _, isUsage := errors.AsType[usageError](err); !isUsage || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("bench %s: got %v and %q, want wrong usage with %q", args, err, out, want)
		}
	}
}
