package control

// Permission says what may be done with a topic, in RocketMQ's bits.
type Permission int32

// The bits of a Permission.
const (
	// Inherit lets a topic be the template of those created by a first send.
	Inherit Permission = 1
	Write   Permission = 2
	Read    Permission = 4
)

// TopicConfig is what can be set on a topic.
type TopicConfig struct {
	Name        string            `json:"name"`
	ReadQueues  int32             `json:"readQueues"`
	WriteQueues int32             `json:"writeQueues"`
	Permission  Permission        `json:"permission"`
	SysFlag     int32             `json:"sysFlag,omitempty"`
	Ordered     bool              `json:"ordered,omitempty"`
	Attributes  map[string]string `json:"attributes,omitempty"`
}

// PutTopic creates a topic or changes its settings.
type PutTopic struct {
	TopicConfig
	// IfAbsent leaves an existing topic alone, so that a creation on first use never undoes an
	// operator's that was sequenced just before it.
	IfAbsent bool `json:"ifAbsent,omitempty"`
}

// Type implements [Record].
func (*PutTopic) Type() Type { return typeTopic }
