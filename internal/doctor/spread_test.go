package doctor

import (
	"testing"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/server"
)

func TestBrokersAreCompared(t *testing.T) {
	p := admit(t, "brokerName=a")
	service := admin.New(p.cluster)
	_, err := service.CreateGroup(t.Context(), p.Group, admin.GroupSettings{})
	p.Check(err)
	_, err = service.Reset(t.Context(), protocol.ResetRequest{Group: p.Group, Topic: p.Topic, To: protocol.ResetToStart})
	p.Check(err)
	b, _ := start(t, server.RoleBroker, "brokerName=b", "namesrvAddr="+p.NameServer)
	p.Await("b to get the topic", func() bool {
		_, err := service.On("b").CreateTopic(t.Context(), p.Topic, admin.TopicSettings{})
		return err == nil
	})
	p.expect(UnevenBrokers, "b takes sends for "+p.Topic, "does not know the group "+p.Group, "contrail cluster copy b")

	c, err := service.PlanSetupCopy(t.Context(), "b", nil, true)
	p.Check(err)
	p.Check(service.CopySetup(t.Context(), c, 0))
	p.expectHealth()

	_, err = service.Drain(t.Context(), "a", admin.DrainOptions{})
	p.Check(err)
	p.Check(b.Close())
	p.expect(Closed, "no broker takes sends for "+p.Topic, "contrail cluster drain a --undo")
}
