package namesrv

import (
	"maps"

	"github.com/contrailmq/contrail/internal/protocol"
)

// The members of a replica group register with the term that they have reached, as their state
// version. So of two claims to the master's id, the one from the later election wins, whichever
// comes last, and even over this process's own broker, which may not know yet that it is deposed.

// succeeds reports whether r comes from a later election than m's place.
func (r *registration) succeeds(m *member) bool {
	return m.version.StateVersion > 0 && r.version.StateVersion > m.version.StateVersion
}

// TopicsPerPart is how many topics Contrail's brokers send in a registration that has a sequel. A
// list ends with a part that has fewer.
const TopicsPerPart = 10_000

// sweep lets the list with which a leader begins its term, or a connection, replace the topics that
// were known, which may include one whose deletion was missed. No route goes before the list's last
// part: until then, sweep returns those that no part has named.
func (g *group) sweep(r *registration, known *member, part []protocol.TopicConfig) (unlisted map[string]protocol.QueueData) {
	switch {
	case known != nil && known.Name == r.Name && known.ID == r.ID && known.owner == r.owner:
		unlisted = known.unlisted
	case r.ID == protocol.MasterID && (r.version.StateVersion > 0 || r.isContrail()) && len(part) > 1:
		unlisted = maps.Clone(g.topics)
	}
	for i := range part {
		delete(unlisted, part[i].TopicName)
	}
	if len(part) == TopicsPerPart && !r.isLocal() {
		return unlisted
	}
	for name := range unlisted {
		delete(g.topics, name)
	}
	return nil
}
