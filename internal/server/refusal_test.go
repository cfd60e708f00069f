package server

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

func TestRefusalsAndConnectionsAreMeasured(t *testing.T) {
	g := startGuarded(t)
	idle, stranger := g.user("idle"), g.as("")
	g.denied(idle.pull(0), "Topic:T")
	g.denied(idle.trySend("T", "m"), "Topic:T")
	g.denied(idle.putTopic(1), "Topic:T")
	g.denied(stranger.pull(0), "not signed")
	g.denied(dial(t, g.server.NameServerAddr().String()).call(protocol.WipeWritePermission, ""), "not signed")
	g.denied(g.trySend("SELF_TEST_TOPIC", "m"), "belongs to the broker") // No account could.
	httpGet(t, fmt.Sprintf("http://idle:%s@%v/metrics", secretOf("idle"), g.server.WebAddr()))

	halfSpoken, err := net.Dial("tcp", g.server.BrokerAddr().String())
	check(t, err)
	defer halfSpoken.Close()
	_, err = halfSpoken.Write([]byte{0x16, 3, 1, 0, 0})
	check(t, err)
	_, _ = io.ReadAll(halfSpoken) // It ends once the server has closed.

	var page string
	await(t, "four clients and the scrape", func() bool {
		_, page = httpGet(t, fmt.Sprintf("http://root:%s@%v/metrics", secretOf("root"), g.server.WebAddr()))
		return sample(page, "contrail_connections") == "5"
	})
	for class, want := range map[string]string{
		`"remoting",reason="forbidden"`: "3", `"remoting",reason="unauthenticated"`: "2", `"http",reason="forbidden"`: "1", `"grpc",reason="forbidden"`: "0",
	} {
		expect(t, class, sample(page, "contrail_requests_refused_total", class), want)
	}
	expect(t, "failed handshakes", sample(page, "contrail_connections_refused_total", `"tls"`), "1")
}
