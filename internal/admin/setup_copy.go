package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// commitsAtOnce is high, since a broker answers commits only as it logs them, a few times a second.
	commitsAtOnce = 512
	// typeAttribute is the one attribute that means the same to both kinds of broker.
	typeAttribute = "message.type"
)

// sharedSettings are those in which clients would notice a difference between two brokers.
var sharedSettings = []string{
	"autoCreateSubscriptionGroup", "autoCreateTopicEnable", "fileReservedTime", "flushDiskType", "maxMessageSize", "messageDelayLevel",
	"timerMaxDelaySec", "transactionCheckInterval", "transactionCheckMax", "transactionTimeOut",
}

// SetupCopy gives a broker the topics, groups and accounts that it lacks and others have.
type SetupCopy struct {
	Target  string   `json:"target"`
	Sources []string `json:"sources"`
	// Topics, Groups and Accounts are those to create, and Offsets counts the queues in which a group gets one.
	Topics   []string `json:"topics"`
	Groups   []string `json:"groups"`
	Accounts []string `json:"accounts"`
	Offsets  int      `json:"offsets"`
	// Broadcast are the topics that open only once their consumers have had the time to find them.
	Broadcast []string `json:"broadcast,omitempty"`
	// Warnings name what will not be as it was. Risks do too, and need an operator's consent.
	Warnings []string `json:"warnings,omitempty"`
	Risks    []string `json:"risks,omitempty"`

	target   *setup
	topics   map[string]protocol.TopicConfig
	groups   map[string]groupConfig
	accounts []accountBatch
	starts   []start
	// unfinished has the topics that an earlier copy has left closed, and this one opens.
	unfinished []protocol.TopicConfig
	exposes    bool
}

// start is a queue of the target in which a group has no offset.
type start struct {
	group string
	queue link.Queue
}

// source is a broker that is copied from.
type source struct {
	*setup
	groups map[string]groupConfig
	places map[reading]place
}

func (c *SetupCopy) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(c.Warnings, text) {
		c.Warnings = append(c.Warnings, text)
	}
}

// listed names the first few.
func listed(names []string) string {
	const most = 5
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func (s *Service) readSource(ctx context.Context, name string) (from source, _ error) {
	b, err := s.master(ctx, name)
	if err != nil {
		return from, err
	}
	if from.setup, err = s.setupOf(ctx, b); err == nil {
		from.groups, err = s.groupConfigs(ctx, b)
	}
	if err == nil {
		from.places, err = s.places(ctx, from.setup)
	}
	return from, failedOn(ctx, b, err)
}

// neighbours returns the other brokers of a broker's cluster.
func (s *Service) neighbours(ctx context.Context, u *setup) (others []string, _ error) {
	cluster := u.cluster()
	for _, addr := range s.cluster.Config().NameServers {
		var info protocol.ClusterInfo
		_ = s.get(ctx, link.Broker{Addr: addr}, protocol.GetClusterInfo, nil, &info) // One has just answered.
		others = append(others, info.ClusterAddrTable[cluster]...)
	}
	if others = slices.DeleteFunc(others, func(name string) bool { return name == u.broker.Name }); len(others) == 0 {
		return nil, fmt.Errorf("%s is the only broker of the cluster %s; give it the others' brokerClusterName, or name them with --from", u.broker.Name, cluster)
	}
	return others, nil
}

// PlanSetupCopy finds what target lacks of some brokers or, with none, of the others in its
// cluster. Where they differ, a topic gets the most queues and the widest access that any gives it,
// and the first by name decides the rest. What target has stays as it is.
func (s *Service) PlanSetupCopy(ctx context.Context, target string, from []string, withAccounts bool) (*SetupCopy, error) {
	if slices.Contains(from, target) {
		return nil, fmt.Errorf("%s cannot be copied to itself", target)
	}
	to, err := s.readSource(ctx, target)
	if err == nil && len(from) == 0 {
		from, err = s.neighbours(ctx, to.setup)
	}
	if err != nil {
		return nil, err
	}
	c := &SetupCopy{
		Target: target, Sources: slices.Compact(slices.Sorted(slices.Values(from))), Accounts: []string{},
		target: to.setup, topics: make(map[string]protocol.TopicConfig), groups: make(map[string]groupConfig),
	}
	sources := make([]source, len(c.Sources))
	for i, name := range c.Sources {
		if sources[i], err = s.readSource(ctx, name); err != nil {
			return nil, err
		}
		c.planGroups(&sources[i], &to)
		c.planTopics(&sources[i])
		c.compareSettings(sources[i].setup)
	}
	c.Topics, c.Groups = sortedKeys(c.topics), sortedKeys(c.groups)
	c.Topics = slices.DeleteFunc(c.Topics, func(name string) bool { return strings.HasPrefix(name, message.RetryPrefix) })
	if err := c.checkNames(); err != nil {
		return nil, err
	}
	if err := s.planStarts(ctx, c, sources, &to); err != nil {
		return nil, failedOn(ctx, to.broker, err)
	}
	c.planUnfinished(sources)
	if err := s.findRisks(ctx, c, sources); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(to.ordinaryTopics(), func(t protocol.TopicConfig) bool { return isHeld(&t, protocol.TopicDraining) }) {
		c.warn("%s has been drained, and stays so until 'contrail cluster drain %[1]s --undo'", target)
	} else if to.closed() {
		c.warn("%s takes no sends until 'contrail cluster update brokerPermission=6 --broker %[1]s'", target)
	}
	if withAccounts {
		err = s.planAccounts(ctx, c, sources)
	}
	return c, err
}

// sortedKeys is never nil, which JSON would show as null.
func sortedKeys[V any](m map[string]V) []string {
	return append([]string{}, slices.Sorted(maps.Keys(m))...)
}

func (c *SetupCopy) planGroups(from, to *source) {
	for name, config := range from.groups {
		if to.groups[name] == nil && c.groups[name] == nil {
			changes := make(map[string]any)
			if attributes, _ := config["attributes"].(map[string]any); from.apache == to.apache {
				for key, value := range attributes {
					changes["+"+key] = value
				}
			}
			c.groups[name] = maps.Clone(config)
			c.groups[name]["attributes"] = changes
		}
		// Apache makes a group's retry topic only at its first heartbeat, too late for an offset.
		if retry := message.RetryPrefix + name; to.topics[retry].TopicName == "" {
			queues, _ := config["retryQueueNums"].(float64)
			count := max(int32(queues), 1)
			c.topics[retry] = protocol.TopicConfig{TopicName: retry, ReadQueueNums: count, WriteQueueNums: count, Perm: protocol.PermRead | protocol.PermWrite}
		}
	}
}

func (c *SetupCopy) planTopics(from *source) {
	topics := from.ordinaryTopics()
	for r := range from.places {
		if t, ok := from.topics[r.topic]; ok && strings.HasPrefix(r.topic, message.DeadLetterPrefix) {
			topics = append(topics, t)
		}
	}
	var static, stripped []string
	for _, t := range topics {
		name := t.TopicName
		if _, has := c.target.topics[name]; has || c.target.isSystem(name) {
			continue
		}
		if _, ok := from.static[name]; ok {
			static = append(static, name)
			continue
		}
		t = released(t)
		t.Perm &= protocol.PermRead | protocol.PermWrite | protocol.PermInherit
		if had := len(t.Attributes); from.apache != c.target.apache {
			t.Attributes = maps.Clone(t.Attributes)
			if maps.DeleteFunc(t.Attributes, func(key, _ string) bool { return key != typeAttribute }); len(t.Attributes) < had {
				stripped = append(stripped, name)
			}
		}
		if first, ok := c.topics[name]; ok {
			first.ReadQueueNums, first.WriteQueueNums = max(first.ReadQueueNums, t.ReadQueueNums), max(first.WriteQueueNums, t.WriteQueueNums)
			first.Perm |= t.Perm
			t = first
		}
		c.topics[name] = t
	}
	if len(static) > 0 {
		c.warn("static topics are left out, since their queues are mapped by hand: %s", listed(static))
	}
	if len(stripped) > 0 {
		c.warn("attributes other than %s mean something else to the other kind of broker, and are left out of %s", typeAttribute, listed(stripped))
	}
}

// checkNames refuses before anything is changed: a group that the target cannot have would never
// get the messages sent there.
func (c *SetupCopy) checkNames() (err error) {
	for _, name := range c.Groups {
		err = cmp.Or(err, message.CheckGroup(name))
	}
	for _, name := range c.Topics {
		err = cmp.Or(err, message.CheckTopic(name))
	}
	if err != nil {
		return fmt.Errorf("%w; replace it on %s, or delete it", err, strings.Join(c.Sources, ", "))
	}
	return nil
}

func (c *SetupCopy) compareSettings(from *setup) {
	for _, key := range sharedSettings {
		theirs, ours := strings.TrimSpace(from.settings[key]), strings.TrimSpace(c.target.settings[key])
		if theirs != "" && ours != "" && theirs != ours {
			c.warn("%s is %s on %s, and %s on %s", key, theirs, from.broker.Name, ours, c.Target)
		}
	}
}

// topic returns a topic as the target has it, or is to have it.
func (c *SetupCopy) topic(name string) (t protocol.TopicConfig, isNew bool) {
	if t, isNew = c.topics[name]; !isNew {
		t = c.target.topics[name]
	}
	return t, isNew
}

// planStarts finds where groups need an offset. Without one, a running consumer that starts from
// the last offset would skip what a new queue got before the consumer learnt of it. Only an
// operator knows whether a group is to read what a queue has had for longer.
func (s *Service) planStarts(ctx context.Context, c *SetupCopy, sources []source, to *source) error {
	readings := make(map[reading]bool) // whether it broadcasts
	for _, from := range sources {
		for r, p := range from.places {
			if !from.isSystem(r.topic) && from.groups[r.group] != nil {
				readings[r] = readings[r] || p.broadcasts
			}
		}
	}
	var undecided []string
	for r, broadcasts := range readings {
		t, isNew := c.topic(r.topic)
		if broadcasts {
			if (isNew && t.Perm&protocol.PermWrite != 0 || isHeld(&t, protocol.TopicJoining)) && !message.IsGroupTopic(r.topic) {
				c.Broadcast = append(c.Broadcast, r.topic)
			}
			continue
		}
		for id := range t.ReadQueueNums {
			if _, committed := to.places[r].offsets[id]; committed {
				continue
			}
			q := link.Queue{Topic: r.topic, Broker: to.broker, ID: id}
			if !isNew {
				if first, end, err := s.bounds(ctx, q); err != nil {
					return err
				} else if end > first {
					undecided = append(undecided, r.group+" in "+r.topic)
					continue
				}
			}
			c.starts = append(c.starts, start{r.group, q})
		}
	}
	c.Offsets, c.Broadcast = len(c.starts), slices.Compact(slices.Sorted(slices.Values(c.Broadcast)))
	if len(undecided) > 0 {
		c.warn("%s has messages already, and no offset, for %s; choose one with 'contrail group reset GROUP --topic TOPIC --broker %[1]s --to start', or --to end",
			c.Target, listed(undecided))
	}
	return nil
}

// planUnfinished leaves a topic closed if no source has it, since its groups are then not known.
func (c *SetupCopy) planUnfinished(sources []source) {
	var strays []string
	for _, t := range c.target.ordinaryTopics() {
		switch {
		case !isHeld(&t, protocol.TopicJoining):
		case slices.ContainsFunc(sources, func(from source) bool { return from.hasOrdinary(t.TopicName) }):
			c.unfinished = append(c.unfinished, t)
		default:
			strays = append(strays, t.TopicName)
		}
	}
	if len(strays) > 0 {
		c.warn("an earlier copy from another broker has left %s closed; repeat that one, or use 'contrail topic update --access read-write'", listed(strays))
	}
}

// CopySetup carries a plan out. Accounts come first, and a new topic takes sends only once its
// groups have their offsets, so no client is sent to a broker that is not ready for it. After a
// failure, a new plan goes on where this one stopped.
//
// Consumers that broadcast keep their own offsets, so their topics open settle later.
func (s *Service) CopySetup(ctx context.Context, c *SetupCopy, settle time.Duration) error {
	if err := s.copyAccounts(ctx, c); err != nil {
		return err
	}
	b := c.target.broker
	err := together(ctx, atOnce, c.Groups, func(name string) error {
		if err := s.call(ctx, b, protocol.UpdateGroup, c.groups[name], nil); err != nil {
			return fmt.Errorf("the group %s: %w", name, err)
		}
		return nil
	})
	joining := slices.Clone(c.unfinished)
	var created []protocol.TopicConfig
	for name, t := range c.topics {
		if t.Perm&protocol.PermWrite != 0 && !message.IsGroupTopic(name) {
			t = held(t, protocol.TopicJoining)
			joining = append(joining, t)
		}
		created = append(created, t)
	}
	if err == nil {
		err = together(ctx, atOnce, created, func(t protocol.TopicConfig) error { return s.storeTopic(ctx, b, t, t.Attributes) })
	}
	if err == nil {
		err = together(ctx, commitsAtOnce, c.starts, func(at start) error { return s.commitStart(ctx, at) })
	}
	open := func(broadcast bool) error {
		return together(ctx, atOnce, joining, func(t protocol.TopicConfig) error {
			if _, ok := slices.BinarySearch(c.Broadcast, t.TopicName); ok != broadcast {
				return nil
			}
			return s.reviseTopic(ctx, b, t, released)
		})
	}
	if err == nil {
		err = open(false)
	}
	if err == nil && len(c.Broadcast) > 0 {
		link.Pause(ctx, settle)
		err = open(true)
	}
	return failedOn(ctx, b, err)
}

// commitStart commits the queue's oldest offset. Should a consumer have come meanwhile, it repeats
// messages, and skips none.
func (s *Service) commitStart(ctx context.Context, at start) error {
	first, err := s.cluster.MinOffset(ctx, at.queue)
	if err == nil {
		err = s.cluster.Commit(ctx, at.group, at.queue, first)
	}
	if err != nil {
		return fmt.Errorf("the offset of %s in %v: %w", at.group, at.queue.Name(), err)
	}
	return nil
}
