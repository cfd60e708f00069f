package server_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// resend sends one and the same message to a queue, and returns where the answer says it is.
func (m *machine) resend(queue int64) (place string) {
	m.t.Helper()
	eventually(m.t, func() error {
		conn, err := remoting.Dial(m.t.Context(), m.addr(10911))
		if err != nil {
			return err
		}
		defer conn.Close()
		fields := remoting.Fields{}.With("topic", "orders").WithInt("queueId", queue).WithInt("bornTimestamp", time.Now().UnixMilli()).
			With("properties", "UNIQ_KEY\x01ONCE\x02KEYS\x01paid\x02DELAY\x0118\x02")
		resp, err := conn.Call(m.t.Context(), remoting.NewRequest(protocol.SendMessage, fields, []byte("paid")))
		if err != nil {
			return err
		}
		if resp.Code != protocol.Success {
			return errors.New(resp.Remark)
		}
		place = fmt.Sprintf("%s in queue %s", resp.Fields.Get("msgId"), resp.Fields.Get("queueId"))
		return nil
	})
	return place
}

func TestReceiptsReachAReplicaWithItsCopy(t *testing.T) {
	group := newGroup(t, 3, nil, shortLog...)
	leader, p := group.whole(), group.producer()
	absent := group.without(leader)[0]
	check(t, absent.stop())
	admin, err := client.NewAdmin(group.options()...)
	check(t, err)
	defer admin.Close()
	eventually(t, func() error {
		return admin.CreateTopic(t.Context(), "orders", client.TopicSettings{DedupWindow: time.Hour})
	})
	first := leader.resend(1)

	group.without(absent).outgrow(p)
	absent.start(group, shortLog...)
	absent.logs("has expired on its leader")
	group.says("cluster transfer "+absent.peer(), "elected")
	if again := absent.resend(2); again != first {
		t.Errorf("the repeat got %s, and the first %s", again, first)
	}
	absent.serves("/metrics", "contrail_deduplicated_messages_total{")
}
