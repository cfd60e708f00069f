package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// fuzzedPairs reads "name=value&…". No pull is held, whatever it says.
func fuzzedPairs(header string) (pairs []any) {
	for _, pair := range strings.SplitN(header, "&", 100) {
		name, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, name, value)
	}
	return append(pairs, "suspendTimeoutMillis", 0)
}

// FuzzSends reaches the readers of the properties that make a message a timer, a half or a retry,
// and of batches. What was acknowledged must not keep the broker from starting.
func FuzzSends(f *testing.F) {
	const header = "b=T&c=TBW102&d=4&e=0&f=0&g=1&h=0&j=0&l=16"
	for _, property := range []string{
		"KEYS=a b", "DELAY=2", "TIMER_DELAY_SEC=5", "TIMER_DELAY_MS=5", message.PropertyDeliverAt + "=1", message.PropertyHalf + "=true",
	} {
		f.Add(header, properties(property, "UNIQ_KEY=U", "PGROUP=P", "CHECK_IMMUNITY_TIME_IN_SECONDS=9"), "body")
	}
	f.Add(header+"&b=%RETRY%G&j=17", properties("RETRY_TOPIC=T", "RECONSUME_TIME=3", "MAX_RECONSUME_TIMES=2"), "body")
	entry := message.BatchEntry{Body: []byte("a"), Properties: message.Properties(properties("KEYS=k"))}.AppendTo(nil)
	f.Add(header+"&m=true", "", strings.Repeat(string(entry), 2))
	f.Fuzz(func(t *testing.T, header, props, body string) {
		b := startOn(t, disktest.New())
		r := b.call(protocol.SendMessageV2, body, append(fuzzedPairs(header), "i", props)...)
		if r.Code != protocol.Success {
			if r.Remark == "" {
				t.Errorf("it was refused by %d, without a reason", r.Code)
			}
			return
		}
		// A send-back that cannot be stored ends its connection.
		_, _ = b.another().try(protocol.SendBack, "", "group", "G", "offset", r.position())
		b.call(protocol.Why, fmt.Sprintf(`{"term":%.32q}`, r.text("msgId")))
		b.killed().send("after")
	})
}

// FuzzToolRequests has the requests of tools that FuzzBrokerRequests leaves out. They are signed by
// an administrator, since the first account would lock anyone else out.
func FuzzToolRequests(f *testing.F) {
	codes := []remoting.Code{
		protocol.CreateUser, protocol.UpdateUser, protocol.CreateACL, protocol.GetACL, protocol.ListACLs, protocol.DeleteACL, protocol.GetUser,
		protocol.ListUsers, protocol.UpdatePlainAccount, protocol.ChangeUsers, protocol.DescribeUsers, protocol.DeleteUser, protocol.DeletePlainAccount,
		protocol.GetTopicStats, protocol.GetTopicGroups, protocol.GetGroupConfig, protocol.GetBrokerConsumeStats, protocol.GetConsumerConnections,
		protocol.GetProducerConnections, protocol.ShowGroup, protocol.ListGroups, protocol.ShowTopic, protocol.ShowRecent, protocol.ShowHoldings,
		protocol.UnlockQueues, protocol.PauseGroup, protocol.Unsubscribe, protocol.RemoveGroup, protocol.DeleteGroup, protocol.DeleteTopic,
	}
	const header = "username=u&subject=User:u&resource=Topic:T&policyType=Custom&accessKey=plain&secretKey=a-long-enough-secret&admin=false&" +
		"defaultTopicPerm=DENY&topicPerms=T=PUB|SUB&groupPerms=G=SUB&topic=T&group=G&groupName=G&consumerGroup=G&producerGroup=P&cleanOffset=true"
	const body = `{"username":"u","password":"a-long-enough-secret","userType":"Normal","userStatus":"enable","name":"u","group":"G","topic":"T",` +
		`"policies":[{"policyType":"Custom","entries":[{"resource":"Topic:T","actions":["Pub"],"sourceIps":["127.0.0.0/8"],"decision":"Allow"}]}],` +
		`"operation":"grant","rules":[{"resource":"Group:*","actions":["Sub"]}],"paused":true}`
	for i := range codes {
		f.Add([]byte{0, byte(i)}, header, body)
	}
	f.Fuzz(func(t *testing.T, picks []byte, header, body string) {
		b := startOn(t, disktest.New())
		b.send("first", "KEYS=k")
		b.join("one", "*")
		check(t, b.server.broker.Accounts.Install("fuzzing-admin", "only-for-this-test"))
		conn, err := (&remoting.Dialer{Credentials: remoting.Credentials{AccessKey: "fuzzing-admin", SecretKey: "only-for-this-test"}}).Dial(t.Context(), b.server.BrokerAddr().String())
		check(t, err)
		defer conn.Close()
		for _, pick := range picks[:min(len(picks), 32)] {
			code := codes[int(pick)%len(codes)]
			if r := (&peer{t, conn}).call(code, body, fuzzedPairs(header)...); r.Code != protocol.Success && r.Remark == "" {
				t.Errorf("request %d was refused by %d, without a reason", code, r.Code)
			}
		}
	})
}
