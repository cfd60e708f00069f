package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestPullOutcomes(t *testing.T) {
	b := start(t)
	for i := range 40 {
		b.send(fmt.Sprint(i), "TAGS="+[]string{"Aa", "BB"}[i/39]) // The two have the same hash.
	}
	for _, c := range []struct {
		from        int64
		more        []any
		code        remoting.Code
		count, next int64
	}{
		{0, []any{"maxMsgNums", 1000}, protocol.Success, 32, 32},
		{5, []any{"maxMsgNums", 3}, protocol.Success, 3, 8},
		{0, []any{"subscription", " BB||x "}, protocol.Success, 1, 40},
		{0, []any{"subscription", "none"}, protocol.PullRetryImmediately, 0, 40},
		{40, nil, protocol.PullNotFound, 0, 40},
		{41, nil, protocol.PullOffsetMoved, 0, 40},
		{-1, nil, protocol.PullOffsetMoved, 0, 0},
		{40, held("suspendTimeoutMillis", 1), protocol.PullNotFound, 0, 40},
	} {
		r := b.wants(b.pull(c.from, c.more...), c.code, "")
		expect(t, fmt.Sprint("records and next offset of ", c), [2]int64{int64(len(r.records())), r.number("nextBeginOffset")}, [2]int64{c.count, c.next})
	}
	b.wants(b.pull(0, "topic", "None"), protocol.TopicNotExist, "None")
	b.wants(b.pull(0, "queueId", 4), protocol.InvalidParameter, "no queue 4")
	b.wants(b.pull(0, "consumerGroup", "a b"), protocol.InvalidParameter, "contains ' '")
	b.wants(b.pull(0, "sysFlag", 0), protocol.SubscriptionNotExist, "heartbeat")
	b.wants(b.pull(0, "subscription", "||"), protocol.SubscriptionParseFailed, "names no tag")
	b.wants(b.pull(0, "sysFlag", protocol.PullHasClassFilter), protocol.SubscriptionParseFailed, "SQL92")
}

func TestAPullIsBoundedInBytesButTakesOneMessage(t *testing.T) {
	b := start(t)
	for _, size := range []int{300 << 10, 100 << 10, 100 << 10, 100 << 10} {
		b.send(strings.Repeat("x", size))
	}
	expect(t, "after the large one", b.pull(0).number("nextBeginOffset"), 1)
	expect(t, "after the smaller ones", b.pull(1).number("nextBeginOffset"), 3)
}

// holdPull returns once the broker has read a pull of its own connection.
func (b *bench) holdPull(from int64, more ...any) <-chan reply {
	return b.holdPullCommitting(77, from, more...)
}

// holdPullCommitting is for a test that reads the history, which has the offset if it is logged in time.
func (b *bench) holdPullCommitting(offset, from int64, more ...any) <-chan reply {
	answer, p := make(chan reply, 1), b.another()
	flags := protocol.PullHasSubscription | protocol.PullMayBeHeld | protocol.PullCommitsOffset
	go func() {
		r, _ := p.try(protocol.PullMessage, "", pullPairs(from, held(append(more, "sysFlag", flags, "commitOffset", offset)...)...)...)
		answer <- r
	}()
	await(b.t, "the pull", func() bool { return b.call(protocol.QueryConsumerOffset, "", place()...).number("offset") == offset })
	return answer
}

func TestAHeldPullWakesOnlyForWhatItWants(t *testing.T) {
	b := start(t)
	b.send("old")
	answer := b.holdPull(1, "subscription", "wanted")
	b.send("no", "TAGS=other")
	b.send("yes", "TAGS=wanted")
	expect(t, "the answer", b.ok(<-answer).bodies(), "yes")
}

func TestAStopAnswersHeldPullsAndKeepsTheirOffsets(t *testing.T) {
	b := start(t)
	b.send("old")
	answer := b.holdPull(1)
	b = b.restarted()
	b.wants(<-answer, protocol.ServiceNotAvailable, "stopping")
	expect(t, "the offset", b.call(protocol.QueryConsumerOffset, "", place()...).number("offset"), 77)
}

func TestEachMemberPullsWithItsOwnSubscription(t *testing.T) {
	b := start(t)
	b.send("a", "TAGS=a")
	b.send("b", "TAGS=b")
	second := b.another()
	b.join("one", "a")
	second.join("two", "b")
	expect(t, "the first's", b.pull(0, "sysFlag", 0, "subVersion", int64(1)<<62).bodies(), "a")
	expect(t, "the second's", second.pull(0, "sysFlag", 0).bodies(), "b")
	expect(t, "that of a connection with no heartbeat", b.another().pull(0, "sysFlag", 0).bodies(), "b")

	b = b.killed()
	expect(t, "the members after a crash", b.members(), "one two")
	expect(t, "a pull after a crash", b.pull(0, "sysFlag", 0).bodies(), "b")
}

func TestMembersLeaveWithTheirLastConnectionButNotWithTheBroker(t *testing.T) {
	b := start(t)
	first, twin, polite := b.another(), b.another(), b.another()
	first.join("twice", "*")
	twin.join("twice", "*")
	polite.join("polite", "*")
	b.join("stays", "*")
	expect(t, "the members", b.members(), "polite stays twice")

	polite.ok(polite.call(protocol.UnregisterClient, "", "clientID", "polite", "consumerGroup", "G"))
	first.ok(first.call(protocol.UnregisterClient, "", "clientID", "twice", "consumerGroup", "G"))
	expect(t, "after two goodbyes", b.members(), "stays twice")
	twin.Close()
	await(t, "the twin to leave", func() bool { return b.members() == "stays" })
	expect(t, "after a restart", b.restarted().members(), "stays")
}

func TestAHeartbeatWithUnescapedTagsIsRead(t *testing.T) {
	b := start(t)
	b.send("wanted", `TAGS=5"\d`)
	b.send("other")
	b.ok(b.call(protocol.Heartbeat, `{"clientID":"go","consumerDataSet":[{"groupName":"G","subscriptionDataSet":[`+
		`{"topic":"T","subString":"5\"\\d","tagsSet":["5"\d"],"codeSet":["1"]}]}]}`))
	expect(t, "the pull", b.pull(0, "sysFlag", 0).bodies(), "wanted")
}

func TestARefusedGroupDoesNotFailItsClientsOtherOnes(t *testing.T) {
	b := start(t)
	for refused, remark := range map[string]string{
		`{"groupName":"` + strings.Repeat("g", 121) + `"}`:                                                         "shorten it to 120",
		`{"groupName":"H","subscriptionDataSet":[{"topic":"T","subString":"` + strings.Repeat("<", 1<<20) + `"}]}`: "limit is 1048576",
	} {
		b.wants(b.call(protocol.Heartbeat, `{"clientID":"c","consumerDataSet":[`+refused+`]}`), protocol.InvalidParameter, remark)
		b.wants(b.call(protocol.Heartbeat, `{"clientID":"c","consumerDataSet":[`+refused+`,{"groupName":"G"}]}`), protocol.Success, remark)
		expect(t, "the members", b.members(), "c")
	}
}

func TestAClientIDThatIsNotUTF8IsOneClient(t *testing.T) {
	const id = "host-\xd6\xd0\xce"
	b := start(t)
	b.ok(b.call(protocol.Heartbeat, `{"clientID":"`+id+`","consumerDataSet":[{"groupName":"G"}]}`))
	b = b.killed()
	expect(t, "the members", b.members(), "host-\uFFFD\uFFFD\uFFFD")
	b.ok(b.call(protocol.UnregisterClient, "", "clientID", id, "consumerGroup", "G"))
	expect(t, "the members after its goodbye", b.members(), "")
}

func TestWhereANewGroupBegins(t *testing.T) {
	for _, c := range []struct {
		from, strict string
		code         remoting.Code
	}{
		{"LAST_OFFSET", "false", protocol.Success},
		{"LAST_OFFSET", "true", protocol.QueryNotFound},
		{"FIRST_OFFSET", "true", protocol.Success},
		{"TIMESTAMP", "false", protocol.QueryNotFound},
	} {
		t.Run(c.from+"/"+c.strict, func(t *testing.T) {
			b := start(t, "strictConsumeFromLastOffset="+c.strict)
			b.send("backlog")
			b.join("one", "*", `"consumeFromWhere":"CONSUME_FROM_`+c.from+`",`)
			vip := dial(t, b.server.VIPAddr().String())
			vip.wants(vip.call(protocol.QueryConsumerOffset, "", place()...), c.code, "")
			expect(t, "in the retry topic", vip.call(protocol.QueryConsumerOffset, "", place("topic", "%RETRY%G")...).number("offset"), 0)
			vip.wants(vip.call(protocol.QueryConsumerOffset, "", place("setZeroIfNotFound", false)...), protocol.QueryNotFound, "")
		})
	}
}

func TestOffsetsByTime(t *testing.T) {
	b := start(t)
	var times []int64
	await(t, "three milliseconds", func() bool {
		millis := b.view(b.send("m").position()).records()[0].StoreMillis()
		times = append(times, millis)
		return millis > times[0]+2
	})
	at := func(millis int64, boundary string) int64 {
		return b.call(protocol.SearchOffsetByTime, "", place("timestamp", millis, "boundaryType", boundary)...).number("offset")
	}
	last := int64(len(times) - 1)
	expect(t, "before all", [2]int64{at(0, "LOWER"), at(0, "upper")}, [2]int64{0, 0})
	expect(t, "at the last", [2]int64{at(times[last], "LOWER"), at(times[last], "UPPER")}, [2]int64{last, last})
	expect(t, "after all", [2]int64{at(times[last]+1, ""), at(1<<63-1, "UPPER")}, [2]int64{last + 1, last})
	expect(t, "the earliest time", b.call(protocol.GetEarliestStoreTime, "", place()...).number("timestamp"), times[0])
}

func TestAConsumerThatOutlivedAPowerCutIsMovedBack(t *testing.T) {
	b := start(t, "flushIntervalCommitLog=1h")
	b.send("synced")
	b.join("one", "*")
	b = b.restarted()
	b.send("lost 1")
	b.send("lost 2")

	b = b.after(b.disk.PowerCut(0, 1))
	for range 3 {
		b.send("new")
	}
	b.ok(b.call(protocol.UpdateConsumerOffset, "", place("commitOffset", 3)...))
	expect(t, "where its pull is sent", b.wants(b.pull(3), protocol.PullOffsetMoved, "").number("nextBeginOffset"), 1)
	expect(t, "its commit", b.call(protocol.QueryConsumerOffset, "", place()...).number("offset"), 1)
	expect(t, "a later pull", b.pull(3).bodies(), "new")
	expect(t, "another group's pull", b.pull(3, "consumerGroup", "H").bodies(), "new")
}

// lock reports whether a client got queue 0 of T, or unlocks it.
func (p *peer) lock(code remoting.Code, client string) bool {
	p.t.Helper()
	r := p.ok(p.call(code, fmt.Sprintf(
		`{"consumerGroup":"G","clientId":%q,"mqSet":[{"topic":"T","brokerName":"b","queueId":0},{"topic":"None","queueId":0}]}`, client)))
	return string(r.Body) == `{"lockOKMQSet":[{"brokerName":"b","queueId":0,"topic":"T"}]}`
}

func TestALockHasOneOwnerThroughACrash(t *testing.T) {
	b := start(t)
	b.send("m")
	expect(t, "the first claim", b.lock(protocol.LockQueues, "one"), true)
	b.lock(protocol.UnlockQueues, "two")
	b = b.killed()
	expect(t, "a rival's claim", b.lock(protocol.LockQueues, "two"), false)
	expect(t, "a renewal", b.lock(protocol.LockQueues, "one"), true)
	b.lock(protocol.UnlockQueues, "one")
	expect(t, "a claim after the release", b.killed().lock(protocol.LockQueues, "two"), true)
}

func TestTopicsAndGroupsAreCheckedAndKept(t *testing.T) {
	b := start(t)
	put := func(more ...any) reply {
		return b.call(protocol.UpdateTopic, "", append([]any{"topic", "T", "readQueueNums", 2, "writeQueueNums", 2, "perm", 6}, more...)...)
	}
	b.wants(put("topic", "TBW102"), protocol.InvalidParameter, "belongs to the broker")
	b.wants(put("readQueueNums", 1<<30), protocol.InvalidParameter, "0 to 16384")
	b.wants(put("perm", 64), protocol.InvalidParameter, "permission 64")
	b.wants(put("attributes", "type=FIFO"), protocol.InvalidParameter, "+name=value")
	b.ok(put("attributes", "+a=1,+b=2"))
	b.ok(put("attributes", "-a", "perm", 2))
	b.ok(b.call(protocol.UpdateGroup, `{"groupName":"Paused","consumeEnable":false}`))

	b = b.killed()
	expect(t, "the topic", string(b.call(protocol.GetTopicConfig, "", "topic", "T").Body), `{"topicName":"T","readQueueNums":2,`+
		`"writeQueueNums":2,"perm":2,"topicFilterType":"SINGLE_TAG","topicSysFlag":0,"order":false,"attributes":{"b":"2"}}`)
	b.wants(b.pull(0), protocol.NoPermission, "closed to reading")
	b.wants(b.pull(0, "consumerGroup", "Paused"), protocol.NoPermission, "paused")
}
