package protocol

import "fmt"

// ExpectedField makes an [UpdateTopic] or an [UpdateGroup] conditional, since those carry every
// setting, also the ones that their sender has only read. It has the stamp of what was read, or
// [Absent]. A broker that has something else by now changes nothing, and answers [IllegalOperation].
// Apache's brokers ignore it.
//
// A stamp leaves out the attributes, of which a request lists only the changes.
const ExpectedField = "expectedSettings"

// Absent is the stamp of a topic or a group that does not exist.
const Absent = "absent"

// Stamp returns the value of [ExpectedField] for a change that starts from t.
func (t TopicConfig) Stamp() string {
	return fmt.Sprintf("%d:%d:%d:%d:%t", t.ReadQueueNums, t.WriteQueueNums, t.Perm, t.TopicSysFlag, t.Order)
}

// Stamp returns the value of [ExpectedField] for a change that starts from g.
func (g GroupSettings) Stamp() string {
	return fmt.Sprintf("%t:%t:%t:%t:%d:%d", g.Enabled, g.Broadcasting, g.Notices, g.Ordered, g.RetryQueues, g.MaxRetries)
}
