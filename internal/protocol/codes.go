// Package protocol names what remoting commands mean: request and response codes, and the JSON
// bodies that clients, brokers and name servers exchange. It reads and writes those, and holds no rules.
//
// Bodies must be written compactly and with field names in exact case: the official Go client
// cuts some of them up by hand, and Java 5.5 skips a field in the wrong case.
package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// Requests to a broker.
const (
	SendMessage          remoting.Code = 10
	PullMessage          remoting.Code = 11
	QueryMessage         remoting.Code = 12
	QueryConsumerOffset  remoting.Code = 14
	UpdateConsumerOffset remoting.Code = 15
	UpdateTopic          remoting.Code = 17
	SearchOffsetByTime   remoting.Code = 29
	GetMaxOffset         remoting.Code = 30
	GetMinOffset         remoting.Code = 31
	GetEarliestStoreTime remoting.Code = 32
	ViewMessageByID      remoting.Code = 33
	Heartbeat            remoting.Code = 34
	UnregisterClient     remoting.Code = 35
	SendBack             remoting.Code = 36
	EndTransaction       remoting.Code = 37
	GetConsumerList      remoting.Code = 38
	LockQueues           remoting.Code = 41
	UnlockQueues         remoting.Code = 42
	CheckClientConfig    remoting.Code = 46
	UpdateGroup          remoting.Code = 200
	SendMessageV2        remoting.Code = 310
	SendBatch            remoting.Code = 320
	SendReply            remoting.Code = 324
	SendReplyV2          remoting.Code = 325
	GetTopicConfig       remoting.Code = 351
	LitePullMessage      remoting.Code = 361
	RecallMessage        remoting.Code = 370
)

// Requests to a broker about accounts: those of mqadmin 4, and those of mqadmin 5.
const (
	UpdatePlainAccount remoting.Code = 50
	DeletePlainAccount remoting.Code = 51
	GetPlainVersion    remoting.Code = 52
	UpdateWhitelist    remoting.Code = 53
	CreateUser         remoting.Code = 3001
	UpdateUser         remoting.Code = 3002
	DeleteUser         remoting.Code = 3003
	GetUser            remoting.Code = 3004
	ListUsers          remoting.Code = 3005
	CreateACL          remoting.Code = 3006
	UpdateACL          remoting.Code = 3007
	DeleteACL          remoting.Code = 3008
	GetACL             remoting.Code = 3009
	ListACLs           remoting.Code = 3010
)

// Contrail's own requests. They stay below 32768 to fit a binary header.
const (
	// Find is described at [FindRequest].
	Find remoting.Code = 28001
	// Why is described at [WhyRequest].
	Why remoting.Code = 28002
	// Redeliver is described at [RedeliverRequest].
	Redeliver remoting.Code = 28003
	// DescribeUsers is answered with a JSON list of [User]: all, or the one in the field "name".
	DescribeUsers remoting.Code = 28010
	// ChangeUsers is described at [UserChange].
	ChangeUsers remoting.Code = 28011
)

// Requests from a broker to a client.
const (
	CheckTransaction     remoting.Code = 39
	NotifyMembersChanged remoting.Code = 40
	PushReply            remoting.Code = 326
)

// Requests to a name server.
const (
	RegisterBroker   remoting.Code = 103
	UnregisterBroker remoting.Code = 104
	GetRoute         remoting.Code = 105
	GetClusterInfo   remoting.Code = 106
	GetTopicList     remoting.Code = 206
	QueryDataVersion remoting.Code = 322
	BrokerHeartbeat  remoting.Code = 904
)

// Response codes.
const (
	Success                 remoting.Code = 0
	SystemError             remoting.Code = 1
	NotSupported            remoting.Code = 3
	MessageIllegal          remoting.Code = 13
	ServiceNotAvailable     remoting.Code = 14
	NoPermission            remoting.Code = 16
	TopicNotExist           remoting.Code = 17
	PullNotFound            remoting.Code = 19
	PullRetryImmediately    remoting.Code = 20
	PullOffsetMoved         remoting.Code = 21
	QueryNotFound           remoting.Code = 22
	SubscriptionParseFailed remoting.Code = 23
	SubscriptionNotExist    remoting.Code = 24
	GroupNotExist           remoting.Code = 26
	InvalidParameter        remoting.Code = 29
	IllegalOperation        remoting.Code = 604
)

// Bits of a pull's sysFlag field.
const (
	PullCommitsOffset   = 1
	PullMayBeHeld       = 2
	PullHasSubscription = 4
	PullHasClassFilter  = 8
)
