package server

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

// mqadmin itself is run in interop. These are the further requests of Apache's dashboard and exporter.

func (p *peer) holds(r reply, parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(p.ok(r).Body), part) {
			p.t.Errorf("%s lacks %s", r.Body, part)
		}
	}
}

func TestRuntimeStatisticsHaveEveryKeyOfTheExporterInItsFormat(t *testing.T) {
	b := start(t)
	b.keyed("a", "bcd")
	b.ok(b.pull(1))
	var stats struct{ Table map[string]string }
	check(t, json.Unmarshal(b.ok(b.call(protocol.GetRuntimeStats, "")).Body, &stats))
	const size = `\d+(\.\d)? (B|[KMGTPE]iB)`
	for format, keys := range map[string]string{
		`\d+`: `brokerVersion bootTimestamp commitLogMinOffset commitLogMaxOffset dispatchBehindBytes dispatchMaxBuffer putMessageEntireTimeMax
			getMessageEntireTimeMax startAcceptSendRequestTimeStamp remainTransientStoreBufferNumbs pageCacheLockTimeMills earliestMessageTimeStamp
			queryThreadPoolQueueSize queryThreadPoolQueueHeadWaitTimeMills queryThreadPoolQueueCapacity
			sendThreadPoolQueueSize sendThreadPoolQueueHeadWaitTimeMills sendThreadPoolQueueCapacity
			pullThreadPoolQueueSize pullThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueCapacity
			msgPutTotalYesterdayMorning msgPutTotalTodayMorning msgGetTotalYesterdayMorning msgGetTotalTodayMorning`,
		`2`: "msgPutTotalTodayNow putMessageTimesTotal", `1`: "msgGetTotalTodayNow", `4`: "putMessageSizeTotal", `2\.0+`: "putMessageAverageSize",
		`\d+\.\d+`:                   "commitLogDiskRatio consumeQueueDiskRatio putLatency99 putLatency999",
		`\d+\.\d+ \d+\.\d+ \d+\.\d+`: "putTps getTransferredTps getTransferedTps getFoundTps getMissTps getTotalTps",
		size:                         "remainHowManyDataToFlush",
		`Total : ` + size + `, Free : ` + size + `\.`:                     "commitLogDirCapacity",
		`\[<=0ms]:\d+ \[0~10ms]:\d+ (\[[0-9ms~]+]:\d+ ){10}\[10s~]:\d+ ?`: "putMessageDistributeTime",
	} {
		for key := range strings.FieldsSeq(keys) {
			if !regexp.MustCompile("^" + format + "$").MatchString(stats.Table[key]) {
				t.Errorf("%s is %q, want %s", key, stats.Table[key], format)
			}
		}
	}
}

func TestStatisticsItemsAreWhatHappened(t *testing.T) {
	b := start(t)
	sent := b.keyed("a", "bc", "defg")
	b.ok(b.pull(1))
	b.ok(b.pull(0, "consumerGroup", "TOOLS_CONSUMER"))
	b.sendBack(sent.position(), 18)
	for item, want := range map[string]int64{
		"TOPIC_PUT_NUMS T": 3, "TOPIC_PUT_SIZE T": 7, "GROUP_GET_NUMS T@G": 2, "GROUP_GET_SIZE T@G": 6, "SNDBCK_PUT_NUMS T@G": 1,
		"BROKER_PUT_NUMS DefaultCluster": 3, "BROKER_GET_NUMS DefaultCluster": 2,
	} {
		var got struct{ StatsMinute, StatsHour, StatsDay struct{ Sum int64 } }
		name, key, _ := strings.Cut(item, " ")
		check(t, json.Unmarshal(b.ok(b.call(protocol.GetStatsItem, "", "statsName", name, "statsKey", key)).Body, &got))
		expect(t, item, [...]int64{got.StatsMinute.Sum, got.StatsHour.Sum, got.StatsDay.Sum}, [...]int64{want, want, want})
	}
	b.wants(b.call(protocol.GetStatsItem, "", "statsName", "TOPIC_PUT_NUMS", "statsKey", "U"), protocol.SystemError, "nothing has been counted")
}

func TestListsOfSystemTopicsAndProducers(t *testing.T) {
	b := start(t)
	b.ok(b.call(protocol.Heartbeat, `{"clientID":"one","producerDataSet":[{"groupName":"P"}]}`))
	b.holds(b.nameServer().call(protocol.GetClusterNames, ""), `"DefaultCluster"`, `"brokerAddr":"`+b.server.BrokerAddr().String())
	b.holds(b.call(protocol.GetSystemTopics, ""), `"TBW102"`, `"SCHEDULE_TOPIC_XXXX"`)
	b.holds(b.call(protocol.GetAllProducers, ""), `{"data":{"P":[{"clientId":"one"`, `"remoteIP":"127.0.0.1:`)
}

func TestANameServersValues(t *testing.T) {
	ns := start(t).nameServer()
	key := []any{"namespace", "N", "key", "k"}
	ns.ok(ns.call(protocol.PutValue, "", append(key, "value", "v")...))
	expect(t, "the value", ns.ok(ns.call(protocol.GetValue, "", key...)).text("value"), "v")
	ns.ok(ns.call(protocol.DeleteValue, "", key...))
	ns.wants(ns.call(protocol.GetValue, "", key...), protocol.QueryNotFound, "")
	ns.wants(ns.call(protocol.WipeWritePermission, "", "brokerName", "typo"), protocol.SystemError, "typo")
}

func TestADeletedTopicLeavesARemoteNameServer(t *testing.T) {
	a := start(t)
	b, ns := a.second(), a.nameServer()
	a.ok(a.putTopic(1))
	b.ok(b.putTopic(1))
	b.ok(b.call(protocol.DeleteTopic, "", "topic", "T"))
	route := string(ns.ok(ns.call(protocol.GetRoute, "", "topic", "T")).Body)
	expect(t, "the route has the broker that deleted it", strings.Contains(route, "broker-b"), false)
	b.ok(b.putTopic(1))
	ns.holds(ns.call(protocol.GetRoute, "", "topic", "T"), "broker-b")
}
