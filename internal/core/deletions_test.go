package core

import (
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
)

// These tests put a deletion between a decision and its proposal.

func (b *testBroker) replaceTopic() {
	check(b.t, b.Admin.DeleteTopic("T"))
	b.send("new")
}

func (b *testBroker) deleteGroup() error {
	return b.Admin.DeleteGroup(&protocol.RemoveGroupRequest{Group: "G"})
}

func TestASendBackThatADeletionOvertakesLeavesNoRetry(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		sendBack := func(body string) {
			check(t, b.Retries.SendBack(retry.Failure{Group: "G", Position: b.send(body).At.Position, MaxRetries: -1}))
			pass(time.Minute)
		}
		b.Retries.View = func(dst []byte, position message.Position) ([]byte, message.Record, error) {
			defer b.replaceTopic()
			return b.Search.View(dst, position)
		}
		sendBack("overtaken")
		b.Retries.View = b.Search.View
		sendBack("in time")
		expect(t, "the retries", b.bodies(message.RetryPrefix+"G"), "in time")
	})
}

func TestARepublicationThatADeletionOvertakesIsRefused(t *testing.T) {
	b := lone(t)
	b.configureGroup(func(*control.GroupConfig) {})
	req := protocol.RedeliverRequest{Group: "G", Republish: true, Positions: []message.Position{b.send("old").At.Position}}
	b.Redeliveries.Commit = func(fill func(*replica.Batch)) error {
		b.replaceTopic()
		return b.node.Commit(fill)
	}
	resp, err := b.Redeliveries.Redeliver(b.Guard.Anonymous(b.cfg.Addr.Addr()), &req)
	check(t, err)
	expect(t, "the result", resp.Results[0].Result, protocol.Refused)
	expect(t, "the topic that took the old one's name", b.bodies("T"), "new")
}

func TestTheTopicsOfADeletedGroupDoNotComeBackWithoutIt(t *testing.T) {
	b := lone(t)
	position := b.send("m").At.Position
	b.Retries.View = func(dst []byte, position message.Position) ([]byte, message.Record, error) {
		check(t, b.deleteGroup())
		return b.Search.View(dst, position)
	}
	for level, prefix := range map[int32]string{0: message.RetryPrefix, -1: message.DeadLetterPrefix} {
		err := b.Retries.SendBack(retry.Failure{Group: "G", Position: position, Level: level, MaxRetries: -1})
		expect(t, "the refusal", fault.KindOf(err), fault.NoGroup)
		expect(t, prefix+"G", b.Topics.Find(prefix+"G"), nil)
	}
}

func TestADeletionKeepsTheLocksOfAConsumerThatHasJustCome(t *testing.T) {
	b := lone(t)
	b.send("m")
	b.configureGroup(func(*control.GroupConfig) {})
	b.Admin.DropLocks = func(group string, inUse func() bool) error {
		check(t, b.Members.Connect(func(string) {}).Join(member("newcomer"), time.Now()))
		expect(t, "the newcomer's lock", b.lock("newcomer"), true)
		return b.Locks.Drop(group, inUse)
	}
	check(t, b.deleteGroup())
	expect(t, "a rival's lock", b.lock("rival"), false)
}

// overtakenLog lets a test act on either side of a change of a group.
type overtakenLog struct {
	groups.Log
	before, after func()
}

func (l overtakenLog) Record(records ...control.Record) error {
	l.before()
	defer l.after()
	return l.Log.Record(records...)
}

// rival returns a function that starts work and waits a little for it, since work may rightly
// have to wait for the caller. Time is real here: a wait for a mutex would stop a fake clock.
func rival(running *sync.WaitGroup, work func()) func() {
	return func() {
		done := make(chan struct{})
		running.Go(func() {
			defer close(done)
			work()
		})
		select {
		case <-done:
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func TestAGroupThatIsDeletedAsItIsCreatedOrPaused(t *testing.T) {
	b := lone(t)
	var running sync.WaitGroup
	deletion := rival(&running, func() { expect(t, "the deletion", b.deleteGroup(), nil) })

	b.Groups.Log = overtakenLog{b.node, func() {}, deletion}
	if g, err := b.Groups.Get("G"); g == nil {
		t.Errorf("its first use got no group, and the error %v", err)
	}
	running.Wait()

	b.Groups.Log = b.node
	b.configureGroup(func(*control.GroupConfig) {})
	b.Groups.Log = overtakenLog{b.node, deletion, func() {}}
	check(t, b.Groups.Pause("G", true))
	running.Wait()
	expect(t, "the group after a pause and its deletion", b.Groups.Find("G"), nil)
}
