package server_test

import (
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Java sends its heartbeats to every member, and the one that led before goes on forwarding them.
func TestAConsumerIsOneClientAfterAHandOver(t *testing.T) {
	group := newGroup(t, 3, nil, "stopDelaySeconds=0")
	old := group.whole()
	heir := group.without(old)[0]
	connect := func(m *machine) (heartbeat func()) {
		conn, err := remoting.Dialer{}.Dial(t.Context(), m.addr(10911))
		check(t, err)
		t.Cleanup(conn.Close)
		return func() {
			t.Helper()
			resp, err := conn.Call(t.Context(), &remoting.Command{Header: remoting.Header{Code: protocol.Heartbeat},
				Body: []byte(`{"clientID":"one","consumerDataSet":[{"groupName":"G","subscriptionDataSet":[{"topic":"T"}]}]}`)})
			if check(t, err); resp.Code != protocol.Success {
				t.Fatalf("code %d: %s", resp.Code, resp.Remark)
			}
		}
	}
	atOld := connect(old)
	atOld()
	group.says("cluster transfer "+heir.peer(), "elected")
	atOld()
	group.says("doctor", "nothing is wrong in 1 broker and 1 group")
	connect(heir)()
	group.says("doctor", "nothing is wrong in 1 broker and 1 group")
	connect(heir)()
	group.says("doctor", `2 consumers in G have the client id "one"`)
}
