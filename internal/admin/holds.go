package admin

import "github.com/contrailmq/contrail/internal/protocol"

// holdMarks are the bits under which a topic is held.
const holdMarks = protocol.TopicDraining | protocol.TopicJoining

// isHeld reports whether a topic is closed to sends under a mark. One that an operator has opened
// since is not.
func isHeld(t *protocol.TopicConfig, mark int32) bool {
	return t.TopicSysFlag&mark != 0 && t.Perm&protocol.PermWrite == 0
}

func held(t protocol.TopicConfig, mark int32) protocol.TopicConfig {
	t = released(t)
	t.Perm, t.TopicSysFlag = t.Perm&^protocol.PermWrite, t.TopicSysFlag|mark
	return t
}

// released returns a topic as it was before it was held.
func released(t protocol.TopicConfig) protocol.TopicConfig {
	if t.TopicSysFlag&holdMarks != 0 {
		t.Perm, t.TopicSysFlag = t.Perm|protocol.PermWrite, t.TopicSysFlag&^holdMarks
	}
	return t
}
