package message

import "bytes"

// GroupOf returns the group whose retry or dead-letter topic a record is in, and which of the two.
// The group is empty for any other record.
func (r Record) GroupOf() (group []byte, dead bool) {
	if group, ok := bytes.CutPrefix(r.Topic(), []byte(RetryPrefix)); ok {
		return group, false
	}
	if group, ok := bytes.CutPrefix(r.Topic(), []byte(DeadLetterPrefix)); ok {
		return group, true
	}
	return nil, false
}

// FirstTopic returns the topic to which the message was sent. With its unique key, this tells
// which records are one message.
func (r Record) FirstTopic() []byte {
	if group, _ := r.GroupOf(); len(group) > 0 {
		if first := r.Properties().Get(PropertyRetryTopic); len(first) > 0 {
			return first
		}
	}
	return r.Topic()
}
