package upgrade

import (
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/protocol"
)

// writeOptions sets the fields that the other directories leave at zero, and so do not store.
func writeOptions(t *testing.T, all files) {
	d := disktest.New()
	b := open(t, d)
	check(t, b.Accounts.Install(admin.AccessKey, control.Secret(admin.SecretKey)))
	for _, change := range []protocol.UserChange{
		{Operation: protocol.CreateUserOp, Name: clerk.AccessKey, Secret: clerk.SecretKey},
		{Operation: protocol.GrantOp, Name: clerk.AccessKey, Rules: []protocol.Rule{{Resource: "Topic:*", Actions: []string{"Sub"}, Default: true}}},
		{Operation: protocol.UpdateUserOp, Name: clerk.AccessKey, Disabled: new(true)},
	} {
		check(t, b.Accounts.Apply(&change))
	}

	topic := control.TopicConfig{Name: "shrunk", ReadQueues: 4, WriteQueues: 4, Permission: control.Read | control.Write, SysFlag: 1, Ordered: true}
	check(t, b.Topics.Put(topic))
	m := keyed("shrunk", "in-queue-3")
	m.QueueID = 3
	b.store(m)
	topic.ReadQueues, topic.WriteQueues = 2, 2
	check(t, b.Topics.Put(topic))
	b.send("orders", "first")

	quiet := groups.Defaults("quiet")
	quiet.NoBroadcasting, quiet.NoMemberNotices, quiet.Attributes = true, true, map[string]string{"owner": "shop"}
	check(t, b.Groups.Put(quiet))
	b.join(control.Member{Group: "radio", Broadcasting: true}, "orders", everything)
	b.join(control.Member{Group: "moved"}, "shrunk", everything).Close()
	b.join(control.Member{Group: "moved"}, "orders", everything)
	b.join(control.Member{Group: "retired"}, "orders", everything).Close()
	b.commit("retired", "orders", 1)
	check(t, b.Admin.DeleteGroup(&protocol.RemoveGroupRequest{Group: "retired", KeepOffsets: true}))
	b.close()
	all.add(t, "options", d, dataDir)
}
