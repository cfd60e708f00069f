package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// MasterID is the broker id of the member of a broker group that takes sends.
const MasterID int64 = 0

// Route is the body of the response to [GetRoute]: which brokers have a topic.
type Route struct {
	BrokerDatas []BrokerData `json:"brokerDatas"`
	// FilterServerTable is obsolete and always empty, but Java clients dereference it.
	FilterServerTable struct{} `json:"filterServerTable"`
	// OrderTopicConf, "name:count;...", replaces a producer's list of queues.
	OrderTopicConf string      `json:"orderTopicConf,omitempty"`
	QueueDatas     []QueueData `json:"queueDatas"`
}

// QueueData is one broker group's share of a topic.
type QueueData struct {
	BrokerName     string `json:"brokerName"`
	Perm           int32  `json:"perm"`
	ReadQueueNums  int32  `json:"readQueueNums"`
	TopicSysFlag   int32  `json:"topicSysFlag"`
	WriteQueueNums int32  `json:"writeQueueNums"`
}

// BrokerData is a broker group: the brokers that share a name and hold the same messages.
type BrokerData struct {
	// BrokerAddrs maps a broker id to "host:port". [MasterID] is absent while there is no master.
	BrokerAddrs        map[int64]string `json:"brokerAddrs"`
	BrokerName         string           `json:"brokerName"`
	Cluster            string           `json:"cluster"`
	EnableActingMaster bool             `json:"enableActingMaster"`
}

// ClusterInfo is the body of the response to [GetClusterInfo].
type ClusterInfo struct {
	// BrokerAddrTable is keyed by broker name.
	BrokerAddrTable map[string]BrokerData `json:"brokerAddrTable"`
	// ClusterAddrTable lists each cluster's broker names.
	ClusterAddrTable map[string][]string `json:"clusterAddrTable"`
}

// TopicList is the body of the response to [GetTopicList].
type TopicList struct {
	TopicList []string `json:"topicList"`
	// BrokerAddr is set in the response to [GetClusterNames].
	BrokerAddr string `json:"brokerAddr,omitempty"`
}

// RegisterBody is the body of [RegisterBroker], when it is not compressed.
type RegisterBody struct {
	FilterServerList []string   `json:"filterServerList"`
	Topics           TopicTable `json:"topicConfigSerializeWrapper"`
}

// TopicTable is some or all of a broker's topics, by name.
type TopicTable struct {
	DataVersion      DataVersion            `json:"dataVersion"`
	TopicConfigTable map[string]TopicConfig `json:"topicConfigTable"`
}

// DataVersion names one state of a broker's topics. It is also the body of [QueryDataVersion] and
// of its response. Apache's name server skips known topics while the version stays the same.
type DataVersion struct {
	Counter int64 `json:"counter"`
	// StateVersion grows with each election in a broker group.
	StateVersion int64 `json:"stateVersion"`
	Timestamp    int64 `json:"timestamp"`
}

// GetShares asks a name server about the topic in the field "topic". The answer is a JSON list of [Share].
const GetShares remoting.Code = 28072

// Share is one broker group's part of a topic, as gRPC clients need to know it.
type Share struct {
	QueueData
	// GRPCAddrs are the "host:port" of the group's members, sorted, or its one stable address.
	GRPCAddrs []string `json:"grpcAddrs"`
}
