package upgrade

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/importer"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// What is to stay pending under the real clock is due in the year 2200.
var (
	never     = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
	farDelays = []string{"timerMaxDelaySec=2400000h", "messageDelayLevel=1s 2h"}
)

func writeLone(t *testing.T, all files) {
	d := disktest.New()
	b := open(t, d, farDelays...)
	b.addAccounts()
	check(t, b.Tuning.Change(map[string]string{"transactionCheckMax": "1"}))
	for n := range 130 { // They fill a chunk of their queue, and a file of the index.
		b.send("bulk", fmt.Sprint("bulk-", n))
	}
	b.send("invoices", "before-loss")
	b.send("invoices", "lost")
	b.send("invoices", "after-loss")
	pass(time.Second)
	killed := d.Kill()
	b.close()

	d = killed
	open(t, d, farDelays...).close()
	for _, segment := range d.Glob(t, dataDir+"/commitlog/0*") {
		if at := bytes.Index(d.Content(t, segment), []byte("body of lost")); at >= 0 {
			d.FlipBit(t, segment, int64(at))
		}
	}
	_, err := store.Salvage(t.Context(), storeOn(t, d), nil)
	check(t, err)

	b = open(t, d, farDelays...)
	b.deleteThings()
	b.holdBack()
	b.leaseParcels()
	b.consumeOrders()
	b.putTopic("payments", protocol.DedupAttribute, "24h")
	b.send("payments", "repeated")
	b.send("payments", "repeated")
	pass(time.Second)
	b.close()

	all.add(t, "lone", d, dataDir)
	var backup bytes.Buffer
	_, err = store.Backup(t.Context(), storeOn(t, d), &backup, nil)
	check(t, err)
	all["lone.backup"] = backup.Bytes()
}

func (b *broker) addAccounts() {
	check(b.t, b.Accounts.Install(admin.AccessKey, control.Secret(admin.SecretKey)))
	for _, change := range []protocol.UserChange{
		{Operation: protocol.CreateUserOp, Name: clerk.AccessKey, Secret: clerk.SecretKey},
		{Operation: protocol.GrantOp, Name: clerk.AccessKey, Rules: []protocol.Rule{
			{Resource: "Topic:*", Actions: []string{"Sub", "Get"}, Sources: []string{"127.0.0.0/8"}},
			{Resource: "Group:*", Actions: []string{"Sub"}},
			{Resource: "Topic:pay*", Actions: []string{"Sub", "Get"}, Deny: true},
		}},
		{Operation: protocol.CreateUserOp, Name: "former", Secret: clerk.SecretKey},
		{Operation: protocol.DeleteUserOp, Name: "former"},
	} {
		check(b.t, b.Accounts.Apply(&change))
	}
}

func (b *broker) putTopic(name, attribute, value string) {
	check(b.t, b.Topics.Put(control.TopicConfig{
		Name: name, ReadQueues: 2, WriteQueues: 2, Permission: control.Read | control.Write, Attributes: map[string]string{attribute: value},
	}))
}

// join adds the one member of a group.
func (b *broker) join(m control.Member, topic string, f control.Filter) *groups.Presence {
	m.Client, m.Subscriptions = m.Group+"-1", []control.Subscription{{Topic: topic, Filter: f}}
	p := b.Members.Connect(func(string) {})
	check(b.t, p.Join(&m, time.Now()))
	return p
}

func (b *broker) commit(group, topic string, next message.QueueOffset) {
	check(b.t, b.Consumer.Commit(consume.Place{Group: group, Topic: topic}, next, nil))
	pass(time.Second)
}

func (b *broker) deleteThings() {
	b.send("scratch", "deleted")
	check(b.t, b.Admin.DeleteTopic("scratch"))
	b.putTopic("clicks", "reserve.time", "1m")
	b.send("clicks", "expired")
	for _, group := range []string{"disbanded", "unsubscribed"} {
		b.join(control.Member{Group: group}, "bulk", everything).Close()
		b.commit(group, "bulk", 7)
	}
	check(b.t, b.Admin.DeleteGroup(&protocol.RemoveGroupRequest{Group: "disbanded"}))
	check(b.t, b.Admin.Unsubscribe("unsubscribed", "bulk"))
	check(b.t, b.Groups.Pause("unsubscribed", true))
}

func (b *broker) half(topic, key, producers string) produce.Item {
	return b.send(topic, key, message.PropertyHalf, "true", message.PropertyProducerGroup, producers)
}

// undecided is a producer that is asked, and gives no verdict.
type undecided struct{}

func (undecided) CheckBack(message.Record) bool { return true }

// holdBack leaves a parked message of each status.
func (b *broker) holdBack() {
	b.send("reminders", "released", "TIMER_DELAY_SEC", "1")
	b.send("reminders", "due", "TIMER_DELAY_SEC", "3600")
	b.send("reminders", "scheduled", message.PropertyDeliverAt, fmt.Sprint(never))
	recalled := b.send("reminders", "recalled", message.PropertyDeliverAt, fmt.Sprint(never))
	_, err := b.Parked.Settle(&protocol.SettleRequest{Action: protocol.SettleCancel, Positions: []message.Position{recalled.At.Position}}, func(string) bool { return true })
	check(b.t, err)

	end := func(half produce.Item, commit bool) error {
		return b.Parked.End(&parked.Verdict{Position: half.At.Position, Group: []byte("shop"), Commit: commit})
	}
	check(b.t, end(b.half("sales", "committed", "shop"), true))
	rolledBack := b.half("sales", "rolled-back", "shop")
	check(b.t, end(rolledBack, false))
	_ = end(rolledBack, true) // It is refused, and noted.
	b.half("sales", "uncommitted", "shop")
	b.half("sales", "unresolved", "kiosk")
	b.Parked.Producers.Add([]byte("kiosk"), undecided{}, time.Now())
	pass(90 * time.Second)
}

// leaseParcels ends a lease in each way. The group packing is ordered, and so holds messages.
func (b *broker) leaseParcels() {
	for _, key := range []string{"acked", "buried", "deferred", "suspended", "leased", "renewed"} {
		b.send("parcels", key, message.PropertyMessageGroup, "one-customer")
	}
	ordered := groups.Defaults("packing")
	ordered.Ordered, ordered.MaxRetries = true, 5
	check(b.t, b.Groups.Put(ordered))
	b.join(control.Member{Group: "packing", Leases: true}, "parcels", everything)
	b.lease("packing", 1, time.Hour)
	b.lease("packing", 1, time.Hour)

	b.join(control.Member{Group: "shipping", Leases: true}, "parcels", everything)
	got := b.lease("shipping", 5, 2*time.Hour)
	b.ack("shipping", got[0])
	check(b.t, b.Leases.Bury("shipping", got[1].Handle, 1))
	for i, suspend := range []bool{false, true} {
		_, err := b.Leases.Defer("shipping", got[2+i].Handle, time.Hour, suspend)
		check(b.t, err)
	}
	b.lease("shipping", 1, 0)
	pass(40 * time.Second)
}

func (b *broker) consumeOrders() {
	billing := b.join(control.Member{Group: "billing", Start: control.StartFirst}, "orders", control.Filter{Language: "TAG", Expression: "paid"})
	audit := b.join(control.Member{Group: "audit", Polls: true}, "orders", control.Filter{Language: "SQL92", Expression: "amount > 10"})
	order := func(key string) message.Position {
		return b.send("orders", key, message.PropertyTags, "paid", "amount", "25").At.Position
	}
	order("consumed")
	b.send("orders", "filtered", message.PropertyTags, "draft", "amount", "5")
	failures := []retry.Failure{
		{Position: order("retried"), Level: 1}, {Position: order("retrying"), Level: 2},
		{Position: order("dead"), Level: -1}, {Position: order("redelivered"), Level: -1},
	}
	b.commit("billing", "orders", 0)
	b.pull(billing, "billing", "orders", 0, nil)
	for _, f := range failures {
		f.Group, f.MaxRetries = "billing", -1
		check(b.t, b.Retries.SendBack(f))
	}
	b.commit("billing", "orders", 6)
	caller := (&access.Guard{}).Anonymous(netip.MustParseAddr("127.0.0.1"))
	_, err := b.Redeliveries.Redeliver(caller, &protocol.RedeliverRequest{Group: "billing", Positions: []message.Position{failures[3].Position}})
	check(b.t, err)

	b.pull(audit, "audit", "orders", 0, nil)
	b.commit("audit", "orders", 3)
	b.commit("audit", "orders", 2)
	_, err = b.Consumer.Reset(&protocol.ResetRequest{Group: "audit", Topic: "orders", To: protocol.ResetToEnd})
	check(b.t, err)
	_, err = b.Locks.Lock("audit", "audit-1", []control.Queue{b.queue("orders")}, time.Now())
	check(b.t, err)

	m := keyed("orders", "订单-7", message.PropertyTags, "paid")
	m.BornHost, m.Flag = netip.MustParseAddrPort("[2001:db8::7]:40000"), 7
	b.store(m)
}

func writeTrimmed(t *testing.T, all files) {
	d := disktest.New()
	b := open(t, d, append(farDelays, "deleteWhen=*", "fileReservedTime=1")...)
	b.send("orders", "gone")
	large := keyed("orders", "kept-timer", message.PropertyDeliverAt, fmt.Sprint(never)) // It takes a step of keeping by itself.
	large.Body = append(large.Body, bytes.Repeat([]byte("."), 256<<10)...)
	b.store(large)
	b.send("orders", "kept-due", "TIMER_DELAY_SEC", "7200")
	b.half("orders", "kept-half", "shop")
	b.send("parcels", "kept-lease")
	b.join(control.Member{Group: "shipping", Leases: true}, "parcels", everything)
	b.lease("shipping", 1, 3*time.Hour)
	filler := keyed("orders", "filler") // It closes the segment.
	filler.Body = make([]byte, 16<<10)
	b.store(filler)
	b.send("orders", "retained")

	var mu sync.Mutex
	var trimming *disktest.Disk
	d.Before(func(op disktest.Op) error {
		if op.Kind == disktest.OpCreate && strings.HasSuffix(op.Path, ".sst") {
			mu.Lock()
			defer mu.Unlock()
			if killed := d.Kill(); trimming == nil && hasTrim(t, killed) {
				trimming = killed
			}
		}
		return nil
	})
	pass(61 * time.Minute)
	b.close()
	all.add(t, "trimmed", d, dataDir)
	all.add(t, "trimming", trimming, dataDir)
}

func hasTrim(t *testing.T, d *disktest.Disk) bool {
	segments := d.Glob(t, dataDir+"/commitlog/0*")
	return bytes.Contains(d.Content(t, segments[len(segments)-1]), []byte("CTLC\x00\x07"))
}

func writeImported(t *testing.T, all files) {
	w := apachetest.New(t.TempDir(), 4096, time.Now().UnixMilli())
	w.Put(keyed("emptied", "expired-there"))
	for w.End < 4096 {
		w.Put(keyed("scratch", "deleted-there"))
	}
	w.DeleteTopic("scratch")
	w.Expire(w.End)
	w.Begin("orders", 0, 1000)
	w.Put(keyed("orders", "consumed-there"))
	w.Put(keyed("orders", "waiting"))
	w.Release(w.Delay(keyed("orders", "released"), 1, 1))
	w.Timer(keyed("orders", "scheduled"), never)
	w.Delay(keyed("orders", "due"), 17, time.Hour.Milliseconds())
	w.Half(keyed("orders", "uncommitted"), "shop")
	w.Settle(w.Half(keyed("orders", "rolled-back"), "shop"))
	w.Commit("billing", "orders", 0, 1001)
	check(t, w.Stop(false))

	pass(time.Second)
	d := disktest.New()
	_, err := importer.Run(t.Context(), importer.Config{Source: w.Dir, Target: storeOn(t, d), DelayLevels: []time.Duration{time.Second}})
	check(t, err)
	b := open(t, d)
	b.send("orders", "native")
	b.close()
	all.add(t, "imported", d, dataDir)
}
