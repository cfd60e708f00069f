package core

import (
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/admin"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/core/progress"
	"github.com/contrailmq/contrail/internal/core/recent"
	"github.com/contrailmq/contrail/internal/core/retention"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/core/tuning"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// Operations is the services for operators and their tools.
type Operations struct {
	Stats    *stats.Registry
	Tuning   *tuning.Live
	Progress *progress.Service
	Recent   *recent.Recorder
	Admin    *admin.Service
}

// assembleOperations follows assemble and assembleLeases, which need Stats and Tuning.
func (b *Broker) assembleOperations() {
	st, state := b.store, b.store.State()
	b.keeper.Topics = state.Topics
	c := b.Consumer
	c.Members, c.Delayed, c.Stats, c.Subscribed, c.Habits = b.Members, b.Parked, b.Stats, state.Subscribed, state.Habits
	c.ReadLane = st.Leases().Read
	b.Retries.Failed = b.Stats.Failed
	b.Progress = &progress.Service{
		Store: st, State: state, Offsets: b.offsets, Parked: b.Parked, Stats: b.Stats, GetTopic: b.Topics.Get, GetGroup: b.Groups.Existing,
		Online: b.Members.Online, LockOwner: b.Locks.Owner, Settings: b.Tuning.Now, Refusal: b.keeper.Refusal,
		AwaitAcknowledged: b.node.AwaitAcknowledged, ReadLane: st.Leases().Read, LastReceive: b.Leases.LastReceive,
	}
	b.clock.log = b.log
	b.Progress.Clock = func() protocol.ClockHealth { return b.clock.health(time.Now(), st.Progress().Millis) }
	b.Recent = &recent.Recorder{Stats: b.Stats, Groups: b.Progress.GroupPage, Disk: st.DiskBytes}
	b.Admin = &admin.Service{
		Topics: b.Topics, Groups: b.Groups, Stats: b.Stats, Online: b.Members.Online,
		ForgetOffsets: b.offsets.Forget, DropLocks: b.Locks.Drop, Wake: st.Wake, Purge: b.Parked.Purge,
	}
	b.Tuning.Follow(func(s *config.Settings) {
		permission := control.Permission(s.Permission)
		b.Producer.SetLimits(produce.Limits{MaxBodyBytes: s.MaxMessageBytes, Writable: permission&control.Write != 0})
		b.Consumer.Readable.Store(permission&control.Read != 0)
	})
}

func (o *Operations) retentionPolicy() retention.Policy {
	s := o.Tuning.Now()
	return retention.Policy{
		RetainFor: s.RetainFor, DeleteHours: s.DeleteHours, RetainBytes: s.RetainBytes,
		CleanPercent: s.DiskCleanPercent, RefusePercent: s.DiskRefusePercent,
	}
}

func (o *Operations) logRetention() time.Duration { return o.Tuning.Now().RetainFor }

func (o *Operations) checks() (time.Duration, int32) {
	s := o.Tuning.Now()
	return s.CheckInterval, s.MaxChecks
}

// newScrubber follows assembleOperations.
func (b *Broker) newScrubber(s *config.Settings) *store.Scrubber {
	scrubber := &store.Scrubber{Store: b.store, Interval: s.ScrubInterval, BytesPerSecond: s.ScrubBytesPerSecond, HasPeers: b.node.Grouped}
	b.Progress.Data = func() protocol.DataHealth {
		h := scrubber.Health()
		data := protocol.DataHealth{Damaged: len(h.Damage), Repairs: h.Repairs, ScrubbedMillis: h.FinishedMillis, ScrubbedBytes: h.Bytes, LostMessages: h.Lost}
		if len(h.Damage) > 0 {
			data.Damage = h.Damage[0].Error()
		}
		if len(h.Repaired) > 0 {
			data.Repair = h.Repaired[0].Error()
		}
		return data
	}
	return scrubber
}
