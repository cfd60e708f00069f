package server

import (
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func fillPool(pool *budget.Pool) *budget.Hold {
	others := pool.Hold(nil)
	others.Set(int(pool.Figures().Limit))
	return others
}

func TestAHeldPullIsNoDeliveryOnceItsConsumerHasLeft(t *testing.T) {
	b := start(t)
	b.keyed("old")
	consumer, answer := b.another(), make(chan reply, 1)
	consumer.join("one", "*")
	go func() {
		flags := protocol.PullHasSubscription | protocol.PullMayBeHeld | protocol.PullCommitsOffset
		r, _ := consumer.try(protocol.PullMessage, "", pullPairs(1, held("sysFlag", flags, "commitOffset", 1)...)...)
		answer <- r
	}()
	await(t, "the pull", func() bool { return b.call(protocol.QueryConsumerOffset, "", place()...).text("offset") == "1" })
	// The connection stays, as that of a client with other groups does.
	consumer.ok(consumer.call(protocol.UnregisterClient, "", "clientID", "one", "consumerGroup", "G"))
	b.wants(<-answer, protocol.PullNotFound, "")
	b.keyed("new")
	b.became("new", "waiting seen", "no consumer of the group has been online")
}

func TestAPullWaitsForRoomForItsAnswerAndIsNoDeliveryWithoutIt(t *testing.T) {
	b := start(t)
	b.keyed("a")
	b.join("one", "*")
	others := fillPool(b.server.memory.Replies)
	found := make(chan reply, 1)
	go func(p *peer) {
		r, _ := p.try(protocol.Find, `{"term":"a"}`)
		found <- r
	}(b.another())
	b.wants(b.pull(0), protocol.ServiceNotAvailable, budget.ErrFull.Error())
	b.wants(<-found, protocol.ServiceNotAvailable, budget.ErrFull.Error())
	others.Release()
	b.became("a", "waiting seen")
	b.ok(b.pull(0))
}

func TestAPullThatWaitedForRoomIsNoDeliveryOnceItsConsumerHasGone(t *testing.T) {
	for name, leave := range map[string]func(*peer){
		"left":    func(p *peer) { p.ok(p.call(protocol.UnregisterClient, "", "clientID", "one", "consumerGroup", "G")) },
		"hung up": func(p *peer) { p.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t)
			b.keyed("old")
			b.keyed("a")
			consumer, answer := b.another(), make(chan reply, 1)
			consumer.join("one", "*")
			others := fillPool(b.server.memory.Replies)
			go func() {
				flags := protocol.PullHasSubscription | protocol.PullCommitsOffset
				r, _ := consumer.try(protocol.PullMessage, "", pullPairs(1, "sysFlag", flags, "commitOffset", 1)...)
				answer <- r
			}()
			await(t, "the pull", func() bool { return b.call(protocol.QueryConsumerOffset, "", place()...).text("offset") == "1" })
			leave(consumer)
			await(t, "its leaving", func() bool { return b.members() == "" })
			others.Release()
			if r := <-answer; r.Command != nil && len(r.Body) > 0 {
				t.Errorf("it was given %s", r.bodies())
			}
			await(t, "the end of its read", func() bool { return b.server.memory.Replies.Figures().Used == 0 })
			b.became("a", "waiting seen")
		})
	}
}

func TestHeldPullsCountAgainstTheBudget(t *testing.T) {
	b := start(t)
	b.send("old")
	defer fillPool(b.server.memory.Waits).Release()
	b.wants(b.pull(1, held("subscription", strings.Repeat("t", 64<<10))...), protocol.ServiceNotAvailable, "the pull cannot wait")
	answer := b.holdPull(1)
	b.send("new")
	expect(t, "the answer to a usual one", b.ok(<-answer).bodies(), "new")
}

func TestBodiesOfTooManyValuesAreNotDecoded(t *testing.T) {
	b := start(t)
	many := strings.Repeat("{},", protocol.MaxValues) + "{}"
	for _, code := range []remoting.Code{protocol.Heartbeat, protocol.LockQueues, protocol.UpdateGroup, protocol.Find} {
		b.wants(b.call(code, `{"consumerDataSet":[`+many+`]}`), protocol.InvalidParameter, "more than 250000 values")
	}
	names := dial(t, b.server.NameServerAddr().String())
	names.wants(names.call(protocol.RegisterBroker, `{"filterServerList":[`+many+`]}`,
		"clusterName", "c", "brokerName", "b", "brokerId", 0, "brokerAddr", b.server.BrokerAddr()), protocol.SystemError, "more than 250000 values")
}

// FuzzBrokerRequests reaches the readers of fields and bodies behind each request. It leaves out
// those that name other machines, change settings, or would lock it out.
func FuzzBrokerRequests(f *testing.F) {
	codes := []remoting.Code{
		protocol.SendMessage, protocol.SendBatch, protocol.PullMessage, protocol.Heartbeat, protocol.UnregisterClient, protocol.CheckClientConfig,
		protocol.LockQueues, protocol.UpdateConsumerOffset, protocol.SearchOffsetByTime, protocol.QueryMessage, protocol.ViewMessageByID,
		protocol.EndTransaction, protocol.RecallMessage, protocol.UpdateTopic, protocol.UpdateGroup, protocol.Find, protocol.Why, protocol.Redeliver,
		protocol.ResetOffsets, protocol.ResetGroup, protocol.GetConsumeStats, protocol.GetStatsItem, protocol.ListPending, protocol.Settle,
		protocol.CreateACL, protocol.DeleteACL,
	}
	const header = "topic=T&consumerGroup=G&group=G&queueId=0&queueOffset=0&maxMsgNums=1&sysFlag=4&subscription=*&bornTimestamp=1&" +
		"readQueueNums=1&writeQueueNums=1&perm=6&attributes=+a=b,-c&key=k&maxNum=1&beginTimestamp=0&endTimestamp=9&timestamp=1&offset=0&" +
		"commitOffset=0&clientID=c&subject=User:u&statsName=GROUP_GET_NUMS&statsKey=T@G&commitOrRollback=8&commitLogOffset=0&recallHandle=h"
	const body = `{"clientID":"c","groupName":"G","group":"G","topic":"T","term":"k","consumerDataSet":[{"groupName":"G",` +
		`"subscriptionDataSet":[{"topic":"T","subString":"a","tagsSet":["a"b"],"codeSet":[]}]}]}`
	f.Add([]byte{0, 2, 3, 13, 14, 15, 16, 21, 24}, header, body)
	f.Add([]byte{0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 17, 18, 19, 20, 22, 23, 25}, header, strings.Replace(body, `"a"b"`, "", 1))
	f.Fuzz(func(t *testing.T, picks []byte, header, body string) {
		b := startOn(t, disktest.New())
		b.send("first", "KEYS=k")
		pairs := fuzzedPairs(header)
		for _, pick := range picks[:min(len(picks), 32)] {
			code := codes[int(pick)%len(codes)]
			if r := b.call(code, body, pairs...); r.Code != protocol.Success && r.Remark == "" {
				t.Errorf("request %d was refused by %d, without a reason", code, r.Code)
			}
		}
	})
}
