package protocol

import (
	"encoding/json"

	"github.com/contrailmq/contrail/internal/remoting"
)

// Requests of Apache's tools to a broker.
const (
	GetAllTopics           remoting.Code = 21
	UpdateBrokerConfig     remoting.Code = 25
	GetBrokerConfig        remoting.Code = 26
	GetRuntimeStats        remoting.Code = 28
	GetAllGroups           remoting.Code = 201
	GetTopicStats          remoting.Code = 202
	GetConsumerConnections remoting.Code = 203
	GetProducerConnections remoting.Code = 204
	DeleteGroup            remoting.Code = 207
	GetConsumeStats        remoting.Code = 208
	DeleteTopic            remoting.Code = 215
	ResetOffsets           remoting.Code = 222
	GetTopicGroups         remoting.Code = 300
	GetSystemTopics        remoting.Code = 305
	GetStatsItem           remoting.Code = 315
	GetBrokerConsumeStats  remoting.Code = 317
	GetAllProducers        remoting.Code = 328
	GetGroupConfig         remoting.Code = 352
)

// Requests of Apache's tools to a name server.
const (
	PutValue            remoting.Code = 100
	GetValue            remoting.Code = 101
	DeleteValue         remoting.Code = 102
	WipeWritePermission remoting.Code = 205
	DeleteRoute         remoting.Code = 216
	GetClusterTopics    remoting.Code = 224
	GetClusterNames     remoting.Code = 304
	GetNameServerConfig remoting.Code = 319
	AddWritePermission  remoting.Code = 327
)

// ConsumerNotOnline is the response code for a group with no connected member.
const ConsumerNotOnline remoting.Code = 206

// OffsetTable is a map by queue in the one spelling that Java 5.5 reads, which is not JSON: its
// keys are objects. The zero value is empty.
type OffsetTable struct{ text []byte }

// Add adds a queue with its value, which must be one that JSON can hold.
func (t *OffsetTable) Add(broker, topic string, queue int32, value any) {
	key, _ := json.Marshal(struct {
		Broker string `json:"brokerName"`
		Queue  int32  `json:"queueId"`
		Topic  string `json:"topic"`
	}{broker, queue, topic})
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	if len(t.text) > 0 {
		t.text = append(t.text, ',')
	}
	t.text = append(append(append(t.text, key...), ':'), text...)
}

// Body returns an object that has the table as offsetTable, after some members that end in a comma.
func (t *OffsetTable) Body(members string) []byte {
	return append(append([]byte("{"+members+`"offsetTable":{`), t.text...), "}}"...)
}
