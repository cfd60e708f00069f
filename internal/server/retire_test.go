package server_test

import (
	"testing"
	"time"
)

func TestADrainOfAReplicaGroupHoldsThroughFailovers(t *testing.T) {
	t.Parallel()
	all := newMachines(t, 4, nil)
	group, other := all[:3], all[3]
	group.start()
	first, p := group.whole(), group.producer()
	send(t, p, keyed("unread"))
	timer := keyed("timer")
	timer.Delay = time.Hour
	send(t, p, timer)
	group.says("group create billing", "on broker-a")
	group.says("group reset billing --topic orders --to start --yes --json", `"group":"billing"`)
	other.start(nil, "brokerName=broker-b", "namesrvAddr="+group.join(9876))
	group.says("cluster copy broker-b", "from broker-a to broker-b")
	group.says("cluster drain broker-a", "backlog", "timers", "has not drained")

	check(t, first.stop())
	rest := group.without(first)
	rest.says("cluster drain broker-a --json", `"closed":0,"remains":[{"kind":"backlog","topic":"orders","group":"billing","count":1},{"kind":"timers"`)
	rest.says("topic show orders --broker broker-a --json", `"writable":false,"draining":true`)
	first.start(group)
	second := group.whole()
	second.serves("/metrics", `kind="timers",node_id="broker-a",node_type="broker"} 1`)
	group.says("cluster drain broker-a --ignore topic:orders --settle 1ms", "broker-a has drained")

	check(t, second.stop())
	rest = group.without(second)
	rest.says("cluster show broker-a", "brokerPermission=4")
	rest.says("cluster drain broker-a --undo", "opened")
	rest.says("topic show orders --broker broker-a --json", `"writable":true`)
	rest.says("cluster show broker-a", "brokerPermission=6")
}
