package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

const hour = 3_600_000

// expectParked checks a record of one of Apache's system topics, and returns its row.
func (im imported) expectParked(was message.Record, status control.Status, copied message.Position) control.Parked {
	im.t.Helper()
	r, err := im.view(was.Position())
	must(im.t, err)
	p, old := im.status(was), was.Properties()
	expect(im.t, string(was.Body()),
		fmt.Sprintf("%d %d %s %d %s %v %q", p.Status, p.Copy, r.Topic(), r.QueueID(), r.Body(), r.IsParked(), r.Properties()),
		fmt.Sprintf("%d %d %s %s %s %v %q", status, copied, old.Get(apachestore.PropertyRealTopic), old.Get(apachestore.PropertyRealQueue), was.Body(), true,
			old.AppendWithout(nil, apachestore.PropertyRealTopic, apachestore.PropertyRealQueue)))
	return p
}

func TestDelayedMessagesAndRetries(t *testing.T) {
	w := newApache(t)
	w.Put(note("orders", "plain"))
	w.Commit("billing", "orders", 0, 1)
	released := w.Delay(note("orders", "released"), 1, 1000)
	copied := w.Release(released) // delayOffset.json has not caught up with it.
	elsewhere := note("orders", "pending")
	elsewhere.QueueID = 3
	pending, twin := w.Delay(elsewhere, 2, 5*hour), w.Delay(note("orders", "released"), 1, 1000)
	failed := note("%RETRY%billing", "plain")
	failed.ReconsumeCount = 1
	first := w.Delay(failed, 1, 1000)
	retried := w.Release(first)
	failed.ReconsumeCount = 2
	w.Lagging = true
	second := w.Delay(failed, 2, 5*hour)

	im := stopAndImport(t, w, killed)
	im.expectParked(released, control.Released, copied.Position())
	im.expectParked(twin, control.Scheduled, 0)
	im.expectParked(first, control.Released, retried.Position())
	expect(t, "the delay by Apache's levels", im.expectParked(pending, control.Scheduled, 0).DueMillis-pending.StoreMillis(), 5*hour)
	expect(t, "the delay by ours", im.expectParked(second, control.Scheduled, 0).DueMillis-second.StoreMillis(), 60_000)
	expect(t, "the count", fmt.Sprint(im.Pending, im.Settled), fmt.Sprint(Pending{Delayed: 2, Retries: 1}, 2))
}

func TestTimers(t *testing.T) {
	w := newApache(t)
	expired := w.Timer(note("orders", "outlived its first record"), epoch+60*hour)
	for w.End < 4096 {
		w.Put(note("orders", "filler"))
	}
	survivor := w.Repeat(expired, apachestore.PropertyRolls, 1)
	pending, rolled, fired := w.Timer(note("orders", "pending"), epoch+hour+123), w.Timer(note("orders", "rolled"), epoch+60*hour), w.Timer(note("orders", "fired"), epoch+2000)
	roll := w.Repeat(rolled, apachestore.PropertyRolls, 1)
	copied := w.Release(w.Repeat(fired, apachestore.PropertyRolls, 1))
	recalled, recalledWithTopic := w.Timer(note("orders", "recalled"), epoch+hour), w.Timer(note("orders", "recalled too"), epoch+hour)
	w.Recall("orders", "id-recalled", epoch+hour)
	w.Recall("orders", "orders+id-recalled too", epoch+hour)
	w.Recall("orders", "id-pending", epoch+2*hour)
	w.Recall("orders", "id-fired", epoch+2000)
	w.Expire(4096)

	im := stopAndImport(t, w, !killed)
	expect(t, "the time", im.expectParked(pending, control.Scheduled, 0).DueMillis, epoch+hour+123)
	im.expectParked(survivor, control.Scheduled, 0)
	im.expectParked(rolled, control.Scheduled, 0)
	im.expectParked(fired, control.Released, copied.Position())
	im.expectParked(recalled, control.Recalled, 0)
	im.expectParked(recalledWithTopic, control.Recalled, 0)
	expect(t, "the repeat", im.status(roll), control.Parked{})
	expect(t, "the count", fmt.Sprint(im.Pending, im.Settled, im.Internal), fmt.Sprint(Pending{Timers: 3}, 3, 6))
}

func TestTransactions(t *testing.T) {
	w := newApache(t)
	half := func(body string) message.Record { return w.Half(note("orders", body), "shop") }
	committed, unmarked, rolledBack, late, open, checked, givenUp := half("committed"), half("unmarked"), half("rolled back"), half("late"), half("open"), half("checked"), half("given up")
	copies := []message.Record{w.Release(committed), w.Release(unmarked)}
	w.Settle(committed, rolledBack, w.Repeat(late, apachestore.PropertyChecks, 1))
	w.Repeat(w.Repeat(checked, apachestore.PropertyChecks, 1), apachestore.PropertyChecks, 2)
	w.Put(w.Repeat(givenUp, apachestore.PropertyChecks, 15).Copy(apachestore.GivenUpTopic))
	delayed := half("committed with a delay")
	commit := delayed.Copy("orders")
	commit.SysFlag, commit.Body = message.FlagCommitted, []byte("inflated on the way")
	waiting := w.Delay(commit, 1, 1000)

	im := stopAndImport(t, w, killed)
	im.expectParked(delayed, control.Committed, waiting.Position())
	im.expectParked(waiting, control.Scheduled, 0)
	im.expectParked(committed, control.Committed, copies[0].Position())
	im.expectParked(unmarked, control.Committed, copies[1].Position())
	im.expectParked(rolledBack, control.RolledBack, 0)
	im.expectParked(late, control.RolledBack, 0)
	im.expectParked(open, control.Uncommitted, 0)
	im.expectParked(givenUp, control.Unresolved, 0)
	expect(t, "the checks", im.expectParked(checked, control.Uncommitted, 0).Checks, 2)
	expect(t, "the count", fmt.Sprint(im.Pending, im.Settled), fmt.Sprint(Pending{Delayed: 1, Halves: 2, Unresolved: 1}, 5))
}

// Apache's files can be ahead of its log after a power cut, but not after a clean stop.
func TestWhatApacheHasPassedWithoutACopy(t *testing.T) {
	for wasKilled, want := range map[bool][2]control.Status{killed: {control.Scheduled, control.Uncommitted}, !killed: {control.Released, control.Unresolved}} {
		w := newApache(t)
		w.Put(note("orders", "plain"))
		delayed, timer, half := w.Delay(note("orders", "delayed"), 1, 1000), w.Timer(note("orders", "timer"), epoch+1000), w.Half(note("orders", "half"), "shop")
		unloaded := w.Timer(note("orders", "not yet in the wheel"), epoch+1000)
		w.DelayOffsets[1], w.TimerMillis, w.TimerOffset = 1, epoch+5000, 1
		w.Commit(apachestore.CheckGroup, apachestore.HalfTopic, 0, 1)

		im := stopAndImport(t, w, wasKilled)
		im.expectParked(delayed, want[0], 0)
		im.expectParked(timer, want[0], 0)
		im.expectParked(half, want[1], 0)
		im.expectParked(unloaded, control.Scheduled, 0)
		expect(t, "those without a copy", im.Uncopied, im.Settled)
	}
}

func TestWhatPopConsumersWereNotDoneWithIsRetried(t *testing.T) {
	for _, separator := range []string{"_", "+"} {
		w := newApache(t)
		topic, revive := strings.Repeat("t", 120), apachestore.ReviveTopicPrefix+"DefaultCluster"
		retries := "%RETRY%billing" + separator + topic
		for _, body := range []string{"revived", "acked", "open", "extended", "batch", "unread"} {
			w.Put(note(topic, body))
		}
		for _, body := range []string{"retried", "retrying", "waiting"} {
			w.Put(note(retries, body))
		}
		pop := func(tag, topic, fields string) message.Message {
			body := fmt.Appendf(nil, `{"c":"billing","t":%q,"q":0,%s}`, topic, fields)
			return apachetest.With(message.Message{Topic: revive, Body: body}, message.PropertyTags, tag)
		}
		w.Put(pop("ck", topic, `"pt":1,"so":0,"n":1`))
		w.Commit(apachestore.ReviveGroup, revive, 0, 0)
		w.Timer(pop("ck", topic, `"pt":2,"so":1,"n":4,"d":[0,1,2,3]`), epoch+hour)
		w.Timer(pop("ack", topic, `"pt":2,"ao":1`), epoch+hour)
		w.Timer(pop("ck", topic, `"pt":3,"so":3,"n":1`), epoch+hour)
		w.Put(pop("bAck", topic, `"pt":2,"aol":[3,4]`))
		w.Put(pop("ck", retries, `"pt":4,"so":0,"n":2,"bm":1`))
		w.Commit("billing", topic, 0, 5)
		w.Commit("billing", retries, 0, 2)

		im := stopAndImport(t, w, !killed)
		expect(t, "the retries", im.bodies("%RETRY%billing", 0), "retrying open extended waiting")
		for _, r := range im.records("%RETRY%billing", 0) {
			expect(t, "the first topic", string(r.FirstTopic()), topic)
		}
		expect(t, "the count", fmt.Sprint(im.Pending, im.Topics, im.offset("billing", topic, 0)), fmt.Sprint(Pending{Popped: 4}, 2, 5))
	}
}

func TestATopicThatIsNewerThanTheBackupOfTopicsKeepsItsMessages(t *testing.T) {
	w := newApache(t)
	w.Put(note("deleted", "stays deleted"))
	w.DeleteTopic("deleted")
	w.Put(note("orders", "listed"))
	closing := note("timeouts", "close")
	closing.QueueID = 2
	delayed := w.Delay(closing, 1, 1000)
	w.Lagging = true
	w.Put(note("refunds", "unqueued"))
	delete(w.Topics, "refunds")
	must(t, w.Stop(killed))
	topics := filepath.Join(w.Dir, "config", "topics.json")
	must(t, os.Rename(topics, topics+".bak"))

	im := importInto(t, configFor(w, disktest.New()))
	expect(t, "the delayed message", im.status(delayed).Status, control.Scheduled)
	expect(t, "its topic", fmt.Sprint(im.State().Topic("timeouts").TopicConfig), "{timeouts 3 3 6 0 false map[]}")
	expect(t, "the message", im.bodies("refunds", 0), "unqueued")
	expect(t, "what is left out", fmt.Sprint(im.Deleted, im.State().Topic("deleted") == nil), "1 true")
}

func TestADelayWhoseCopyIsGivenUpIsPendingAgain(t *testing.T) {
	w := newApache(t)
	delayed := w.Delay(note("orders", "close"), 1, 1000)
	damaged := w.Release(delayed)
	w.DelayOffsets[1] = 1
	must(t, w.Stop(!killed))
	spoil(t, w, damaged.Position()+88, "D")
	cfg := configFor(w, disktest.New())
	cfg.Until = damaged.Position()
	expect(t, "the delayed message", importInto(t, cfg).status(delayed).Status, control.Scheduled)
}
