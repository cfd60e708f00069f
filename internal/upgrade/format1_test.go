package upgrade

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
	"github.com/contrailmq/contrail/internal/store"
)

const format1 = "format1.tar.gz"

var views = []string{"consumequeue", "index", "orderedindex"}

// inEachShape serves a directory as it is and without its views, and has it verified before and after.
func inEachShape(t *testing.T, name string, test func(*testing.T, *process)) {
	all := readArchive(t, format1)
	for shape, without := range map[string][]string{"as it is": nil, "without its views": views} {
		t.Run(name+" "+shape, func(t *testing.T) { exercise(t, all.directory(t, name, without...).onDisk(t), test) })
	}
}

func exercise(t *testing.T, dir string, test func(*testing.T, *process)) {
	t.Parallel()
	succeeds(t, "store", "verify", "--data", dir)
	p := serve(t, dir)
	test(t, p)
	p.stop()
	expect(t, "something was taken for damaged", p.rebuilt(), false)
	succeeds(t, "store", "verify", "--data", dir)
}

// commit gives the verdict of a producer of the group shop.
func (p *process) commit(key string) remoting.Code {
	p.t.Helper()
	var position int64
	_, err := fmt.Sscanf(p.ask("find", key).OffsetID[16:], "%X", &position)
	check(p.t, err)
	return p.call(admin, protocol.EndTransaction, "producerGroup", "shop", "commitLogOffset", fmt.Sprint(position),
		"commitOrRollback", "8").Code
}

func TestFormat1OfALoneBroker(t *testing.T) {
	t.Parallel()
	inEachShape(t, "lone", loneGoesOn)
	all := readArchive(t, format1)
	t.Run("from its log alone", func(t *testing.T) {
		exercise(t, all.directory(t, "lone", append(views, "state")...).onDisk(t), loneGoesOn)
	})
	t.Run("from its backup", func(t *testing.T) {
		backup, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
		check(t, os.WriteFile(backup, all["lone.backup"], 0o600))
		succeeds(t, "store", "restore", backup, "--data", dir)
		exercise(t, dir, loneGoesOn)
	})
}

// loneGoesOn runs long after the archive was written, so a timer and a retry are due at once.
func loneGoesOn(t *testing.T, p *process) {
	p.delivers("reminders", 0, "released due")
	p.delivers("%RETRY%billing", 0, "retried redelivered retrying")
	p.delivers("%DLQ%billing", 0, "dead redelivered")
	p.delivers("%DLQ%shipping", 0, "buried")
	p.delivers("orders", 0, "consumed filtered retried retrying dead redelivered 订单-7")
	p.delivers("bulk", 126, "bulk-126 bulk-127 bulk-128 bulk-129")
	p.delivers("invoices", 0, "before-loss after-loss")
	p.delivers("payments", 0, "repeated")
	p.delivers("sales", 0, "committed")
	p.tells(map[string]string{
		"bulk-129":    "bulk 7F00000100002A9F000000000000A1DC stored",
		"after-loss":  "invoices 7F00000100002A9F000000000000A61E stored",
		"consumed":    "orders 7F00000100002A9F000000000000E2B1 stored; audit consumed (inferred); billing consumed (inferred)",
		"filtered":    "orders 7F00000100002A9F000000000000E3F8 stored; audit filtered (seen); billing filtered (seen)",
		"retried":     "orders 7F00000100002A9F000000000000E53F stored, copy stored in %RETRY%billing; audit consumed (inferred); billing retrying (seen)",
		"dead":        "orders 7F00000100002A9F000000000000E7CB stored, copy stored in %DLQ%billing; audit unknown (inferred); billing dead-lettered (seen)",
		"redelivered": "orders 7F00000100002A9F000000000000E90A stored, copy stored in %DLQ%billing, copy stored in %RETRY%billing; audit unknown (inferred); billing waiting (seen)",
		"订单-7":        "orders 7F00000100002A9F000000000000F86E stored; audit waiting (seen); billing waiting (seen)",
		"released":    "reminders 7F00000100002A9F000000000000C78E stored, copy stored in reminders",
		"scheduled":   "reminders 7F00000100002A9F000000000000BA5C scheduled",
		"recalled":    "reminders 7F00000100002A9F000000000000BBD5 recalled",
		"committed":   "sales 7F00000100002A9F000000000000C009 stored, copy stored in sales",
		"rolled-back": "sales 7F00000100002A9F000000000000C1B7 rolled-back",
		"uncommitted": "sales 7F00000100002A9F000000000000C443 uncommitted",
		"unresolved":  "sales 7F00000100002A9F000000000000C5E9 unresolved",
		"acked":       "parcels 7F00000100002A9F000000000000CB1A stored; packing retrying (seen); shipping consumed (seen)",
		"buried":      "parcels 7F00000100002A9F000000000000CC63 stored, copy stored in %DLQ%shipping; packing waiting (seen); shipping dead-lettered (seen)",
		"leased":      "parcels 7F00000100002A9F000000000000D04E stored; packing waiting (seen); shipping retrying (seen)",
		"repeated":    "payments 7F00000100002A9F000000000000FA74 stored",
	})
	p.says("find 订单-7 --json", `"bornHost":"[2001:db8::7]:40000"`, `"tag":"paid"`)
	p.says("find scheduled --json", `"dueTime":"2200-01-01T00:00:00.000Z"`)
	p.says("find rolled-back --json", `"contradictedTime":"2000-01-01T00:00:03.000Z"`)
	p.says("find unresolved --json", `"checks":1`)
	expect(t, "the keys that begin with bulk-12", strings.Count(p.run("find bulk-12 --prefix --json"), "\n"), 11)
	p.says("why repeated --json", `"kind":"deduplicated"`, "192.0.2.7:40000")
	p.says("why consumed --json", `"client":"billing-1"`)
	p.says("why recalled", "operator")
	p.says("why lost", "salvage")
	p.says("why deleted", "scratch", "deleted")
	p.says("why expired", "clicks", "retention")

	p.says("topic show payments --json", `"readQueues":2`, `"dedupWindow":"24h`)
	p.says("topic show clicks --json", `"retention":"1m`)
	p.says("group show packing --json", `"maxRetries":5`)
	p.says("group show unsubscribed --json", `"paused":true`)
	p.says("cluster show --json", `"transactionCheckMax":"1"`)
	for listing, gone := range map[string]string{"topic list": "scratch", "group list": "disbanded", "user list": "former", "group show unsubscribed": "bulk"} {
		expect(t, listing+" has "+gone, strings.Contains(p.run(listing), gone), false)
	}
	expect(t, "the offsets", fmt.Sprintln(p.offset("billing", "orders"), p.offset("audit", "orders"), p.offset("shipping", "parcels")), "6 6 2\n")

	p.says("user show clerk --json", `"127.0.0.0/8"`, `"deny":true`)
	expect(t, "the clerk's pull", keysIn(t, p.tryPull(clerk, "sales", 0).Body), "committed")
	expect(t, "the clerk's pull of payments", p.tryPull(clerk, "payments", 0).Code, protocol.NoPermission)
	expect(t, "a stranger's pull", p.tryPull(remoting.Credentials{}, "sales", 0).Code, protocol.NoPermission)

	expect(t, "a second, opposite verdict", p.commit("rolled-back"), protocol.IllegalOperation)
	expect(t, "a first verdict", p.commit("uncommitted"), protocol.Success)
	p.run("topic commit unresolved --yes")
	p.delivers("sales", 0, "committed uncommitted unresolved")
	p.run("topic cancel scheduled --yes")
	expect(t, "the cancelled timer", p.ask("find", "scheduled").State, "recalled")
	p.sendKeyed("new")
	p.delivers("orders", 7, "new")
}

// What a few seconds or hours would end is checked under a fake clock, from when the archive was written.
func TestFormat1KeepsItsTimes(t *testing.T) {
	t.Parallel()
	all := readArchive(t, format1)
	at := func(clock string) {
		when, _ := time.Parse(time.DateTime, "2000-01-01 "+clock) // They are literals.
		pass(time.Until(when))
	}
	for _, without := range [][]string{nil, append(views, "state")} {
		synctest.Test(t, func(t *testing.T) {
			at("00:03:00")
			b := open(t, all.directory(t, "lone", without...).inMemory(t), "cleanResourceInterval=1h")
			reader := b.Members.Connect(nil)
			expect(t, "the members", fmt.Sprint(b.Members.List("billing"), b.Members.List("shipping"), b.Members.List("unsubscribed")), "[billing-1] [shipping-1] []")
			expect(t, "the lock", b.Locks.Owner(control.GroupQueue{Group: "audit", Queue: b.queue("orders")}, time.Now()), "audit-1")
			expect(t, "a pull by the stored subscription", b.pull(reader, "billing", "orders", 0, nil), "consumed retried retrying dead redelivered 订单-7")
			check(t, b.Consumer.Commit(consume.Place{Group: "audit", Topic: "orders"}, 2, nil))
			offset, _ := b.Consumer.Committed(consume.Place{Group: "audit", Topic: "orders"})
			expect(t, "a reset after a commit of the old offset", offset, 6)
			repeat := b.send("payments", "repeated")
			expect(t, "a repeat", fmt.Sprint(repeat.Repeat, repeat.At.Position, repeat.At.QueueOffset), "true 64116 0")

			at("00:05:00")
			expect(t, "the leases that have ended", attempts(b.lease("shipping", 32, 3*time.Hour)), "renewed#2")
			expect(t, "those of the ordered group", attempts(b.lease("packing", 32, time.Hour)), "")
			at("01:00:02")
			expect(t, "before the timer is due", b.pull(reader, "viewer", "reminders", 0, &everything), "released")
			at("01:00:03")
			expect(t, "when it is due", b.pull(reader, "viewer", "reminders", 0, &everything), "released due")
			at("01:02:00")
			expect(t, "the leases that were put off", attempts(b.lease("shipping", 32, 3*time.Hour)), "deferred#2 suspended#1")
			first := b.lease("packing", 1, time.Hour)
			expect(t, "the ordered group's first", attempts(first), "acked#2")
			b.ack("packing", first[0])
			expect(t, "the next, which was held", attempts(b.lease("packing", 1, time.Hour)), "buried#1")
			expect(t, "the retries so far", b.pull(reader, "viewer", "%RETRY%billing", 0, &everything), "retried redelivered")
			at("02:03:00")
			expect(t, "the last lease", attempts(b.lease("shipping", 32, time.Hour)), "leased#2")
			expect(t, "all retries", b.pull(reader, "viewer", "%RETRY%billing", 0, &everything), "retried redelivered retrying")
		})
	}
	for _, name := range []string{"trimmed", "trimming"} {
		synctest.Test(t, func(t *testing.T) {
			at("03:00:01")
			b := open(t, all.directory(t, name).inMemory(t))
			got := b.lease("shipping", 32, time.Hour)
			expect(t, "the lease that has outlived its log", attempts(got), "kept-lease#2")
			b.ack("shipping", got[0])
		})
	}
}

func TestFormat1AfterATrim(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"trimmed", "trimming"} {
		inEachShape(t, name, func(t *testing.T, p *process) {
			p.delivers("orders", 2, "retained kept-due")
			p.tells(map[string]string{
				"retained":   "orders 7F00000100002A9F0000000000044FEF stored",
				"kept-timer": "orders 7F00000100002A9F00000000000005BC scheduled",
				"kept-half":  "orders 7F00000100002A9F000000000004089D uncommitted",
				"kept-lease": "parcels 7F00000100002A9F0000000000040AE8 stored; shipping retrying (seen)",
			})
			expect(t, "the length of the kept body", len(p.ask("find", "kept-timer").Body), 262162)
			_, _, status := contrail(t, p.command("find gone")...)
			expect(t, "the status of a search for what has expired", status, 1)
			expect(t, "a verdict", p.commit("kept-half"), protocol.Success)
			p.delivers("orders", 4, "kept-half")
		})
	}
}

func TestFormat1OfAnImport(t *testing.T) {
	t.Parallel()
	goesOn := func(t *testing.T, p *process) {
		p.delivers("orders", 1000, "consumed-there waiting released native due")
		p.tells(map[string]string{
			"consumed-there": "orders 7F00000100002A9F00000000000010B4 stored; billing unknown (inferred)",
			"waiting":        "orders 7F00000100002A9F0000000000001169 stored; billing waiting (seen)",
			"released":       "orders 7F00000100002A9F00000000000012EB stored, copy stored in orders; billing waiting (seen)",
			"scheduled":      "orders 7F00000100002A9F00000000000013B1 scheduled; billing waiting (seen)",
			"uncommitted":    "orders 7F00000100002A9F0000000000001592 uncommitted; billing waiting (seen)",
			"rolled-back":    "orders 7F00000100002A9F000000000000168A rolled-back; billing skipped (seen)",
			"native":         "orders 7F00000100002A9F0000000000001F01 stored; billing waiting (seen)",
		})
		expect(t, "the offset", p.offset("billing", "orders"), "1001")
		p.says("send emptied x --json", `"queueOffset":1`)
		expect(t, "a verdict", p.commit("uncommitted"), protocol.Success)
		p.delivers("orders", 1005, "uncommitted")
	}
	inEachShape(t, "imported", goesOn)
	t.Run("from its log alone", func(t *testing.T) {
		exercise(t, readArchive(t, format1).directory(t, "imported", append(views, "state")...).onDisk(t), goesOn)
	})
}

func TestFormat1OfRareSettings(t *testing.T) {
	t.Parallel()
	all := readArchive(t, format1)
	for _, without := range [][]string{nil, append(views, "state")} {
		synctest.Test(t, func(t *testing.T) {
			pass(time.Minute)
			d := all.directory(t, "options", without...).inMemory(t)
			open(t, d).close()
			replayed, err := store.Open(storeOn(t, d))
			check(t, err)
			defer func() { check(t, replayed.Close()) }()
			s := replayed.State()
			topic, group, account := s.Topic("shrunk"), s.Group("quiet"), s.Account(clerk.AccessKey)
			expect(t, "the topic", fmt.Sprint(topic.ReadQueues, topic.HadQueues, topic.SysFlag, topic.Ordered), "2 4 1 true")
			expect(t, "the end of a queue that it had", s.QueueEnds()[topic.Queue(3)], 1)
			expect(t, "the group", fmt.Sprint(group.NoBroadcasting, group.NoMemberNotices, group.Attributes), "true true map[owner:shop]")
			expect(t, "the account", fmt.Sprint(account.Disabled, account.Rules[0].Default), "true true")
			offset, _ := s.Offset(control.GroupQueue{Group: "retired", Queue: s.Topic("orders").Queue(0)})
			expect(t, "a deleted group, and the offset that it left", fmt.Sprint(s.Group("retired") == nil, offset), "true 1")
			for _, m := range s.Members() {
				expect(t, "whether "+m.Group+" broadcasts", m.Broadcasting, m.Group == "radio")
			}
			expect(t, "the members", len(s.Members()), 2)
		})
	}
}

// switchboard connects the addresses in an archive to the free ports that its replicas have now. No
// other address is dialled.
type switchboard struct{ lines sync.Map }

func (s *switchboard) launch(t *testing.T, n int, dir files, sets ...string) *process {
	p := launch(t, server.Config{
		Settings: settings(t, append(sets, "stopDelaySeconds=0")...), FS: dir.inMemory(t),
		WrapPeerDialer: func(dial peering.Dialer) peering.Dialer {
			return func(ctx context.Context, addr string) (net.Conn, error) {
				if to := s.route(addr); to != "" {
					return dial(ctx, to)
				}
				return nil, fmt.Errorf("nobody is at %s", addr)
			}
		},
	})
	s.lines.Store(peerAddr(n), p)
	return p
}

func (s *switchboard) route(addr string) string {
	for name, p := range s.lines.Range {
		if running := p.(*process).server.Load(); running != nil && (name == addr || running.PeerAddr().String() == addr) {
			return running.PeerAddr().String()
		}
	}
	return ""
}

func TestFormat1OfAReplicaGroup(t *testing.T) {
	t.Parallel()
	all, board := readArchive(t, format1), new(switchboard)
	var members []*process
	for n := 1; n <= 3; n++ {
		members = append(members, board.launch(t, n, all.directory(t, fmt.Sprint("group/", n))))
	}
	defer stopAll(members...)
	leaderOf(members...).sendKeyed("new")
	eventually(t, func() error {
		if leader := leaderOf(members...); leader != members[2] {
			_, notices, _ := contrail(t, leader.command("cluster transfer 127.0.0.1:24972")...)
			return fmt.Errorf("the member that has fetched a copy does not lead: %s", notices)
		}
		return nil
	})
	members[2].delivers("orders", 0, "on-all on-two new")
	members[2].says("cluster status --json", `"127.0.0.1:24932"`, `"127.0.0.1:24952"`, `"127.0.0.1:24972"`)
}

func TestFormat1OfAPair(t *testing.T) {
	t.Parallel()
	all, board := readArchive(t, format1), new(switchboard)
	master := board.launch(t, 4, all.directory(t, "master"), "brokerRole=SYNC_MASTER")
	names := master.ready().NameServerAddr().String()
	free, err := net.Listen("tcp", "127.0.0.1:0") // A slave needs a fixed port.
	check(t, err)
	check(t, free.Close())
	slave := board.launch(t, 5, all.directory(t, "slave"), "brokerRole=SLAVE", "namesrvAddr="+names, fmt.Sprint("haListenPort=", free.Addr().(*net.TCPAddr).Port))
	defer stopAll(master, slave)
	expect(t, "the leader", leaderOf(master, slave), master)
	master.sendKeyed("new")
	slave.delivers("orders", 0, "paired new")
	expect(t, "the slave's role", slave.ready().Replicas().Self().BrokerRole, protocol.Slave)
}

func TestFormat1OfWhatHasLeftItsPair(t *testing.T) {
	t.Parallel()
	all := readArchive(t, format1)
	for name, role := range map[string]string{"promoted": protocol.AsyncMaster, "restored": ""} {
		for _, without := range [][]string{nil, append(views, "state")} {
			p := new(switchboard).launch(t, 5, all.directory(t, name, without...))
			leaderOf(p).sendKeyed("new")
			p.delivers("orders", 0, "paired new")
			expect(t, "the role of "+name, p.ready().Replicas().Self().BrokerRole, role)
			p.stop()
		}
	}
}
