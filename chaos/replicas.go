//go:build linux

package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/store"
)

// historyPrefix begins the keys of the delivery history's events.
const historyPrefix = 'h'

// picture is all of a store that must be the same on every replica.
type picture struct {
	stored
	facts map[string]any
}

// compareReplicas kills the nodes, and reads their stores.
func (t *trial) compareReplicas() (stored, error) {
	// The last transactions are checked, and the last offsets logged, within that.
	t.pause(time.Second, time.Second)
	if err := t.await(recoveryLimit, func() error {
		g, err := t.findLeader(t.ctx, t.members())
		if err == nil && slices.ContainsFunc(g.Replicas, func(r protocol.ReplicaStatus) bool { return r.LagEntries > 0 }) {
			err = errors.New("a replica is behind")
		}
		return err
	}); err != nil {
		return stored{}, err
	}
	t.killAll()
	var stores []*store.Store
	for _, n := range t.members() {
		settings, _, err := config.Load("", t.settingsOf(n))
		if err != nil {
			return stored{}, err
		}
		s, err := store.Open(core.StoreConfig(&settings, disk.OS(), slog.New(slog.DiscardHandler)))
		if err != nil {
			return stored{}, violationf("node %s: %w", n.name, err)
		}
		defer s.Close()
		stores = append(stores, s)
	}
	// What all of them have is committed. One may have an entry more, of a check that was just made.
	end := slices.MinFunc(stores, func(a, b *store.Store) int { return int(a.Log().Last().Position - b.Log().Last().Position) }).Log().Last().Position
	var first picture
	for i, s := range stores {
		p, err := draw(s, end)
		if err != nil {
			return stored{}, violationf("node %s: %w", t.members()[i].name, err)
		}
		if i == 0 {
			first = p
		}
		if err := first.differsFrom(&p); err != nil {
			return stored{}, err
		}
	}
	return first.stored, nil
}

// draw checks every frame of a store's log, and applies it up to end. The last frame's mark has a
// checksum that covers all before it, so two logs with the same one have the same bytes.
func draw(s *store.Store, end message.Position) (p picture, err error) {
	for frame, err := range s.Log().Frames(s.Log().First(), end) {
		if err == nil && frame.End.Position > s.End() {
			err = s.Apply(&frame)
		}
		if err != nil {
			return p, err
		}
	}
	p.ends, p.messages = make(map[place]int64), make(map[place]int)
	for _, topic := range s.State().Topics() {
		for id := range topic.Queues() {
			if slices.Contains(kinds, kind(topic.Name)) {
				err = errors.Join(err, p.readQueue(s, place{topic: kind(topic.Name), queue: int(id)}, topic.Queue(id)))
			}
		}
	}
	p.facts = map[string]any{"log": s.Progress(), "queue ends": s.QueueEnds(), "messages": p.messages}
	return p, errors.Join(err, p.readState(s))
}

// readState takes every row but the history's events, which each replica packs by its own checkpoints.
func (p *picture) readState(s *store.Store) error {
	if err := s.Checkpoint(); err != nil {
		return err
	}
	return s.State().DB().Scan(nil, nil, func(key, value []byte) bool {
		if key[0] != historyPrefix {
			p.facts[fmt.Sprintf("row %q", key)] = strconv.Quote(string(value))
		}
		return true
	})
}

// differsFrom names the first fact that two pictures do not share.
func (p *picture) differsFrom(other *picture) error {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(p.facts)), slices.Sorted(maps.Keys(other.facts))) {
		if !reflect.DeepEqual(p.facts[name], other.facts[name]) {
			return violationf("two replicas differ in their %s:\n%.2000s\n%.2000s", name, fmt.Sprint(p.facts[name]), fmt.Sprint(other.facts[name]))
		}
	}
	return nil
}

func (p *picture) readQueue(s *store.Store, at place, q control.Queue) error {
	bounds, err := s.Bounds(q)
	if err != nil {
		return err
	}
	p.ends[at] = int64(bounds.End)
	entries, _, err := s.Entries(make([]queues.Entry, bounds.End-bounds.First), q, bounds.First)
	reader := s.NewReader()
	defer reader.Close()
	for i := 0; i < len(entries) && err == nil; i++ {
		var r message.Record
		if _, r, err = reader.Append(nil, entries[i]); err == nil {
			at.offset = int64(bounds.First) + int64(i)
			p.messages[at] = idOf(r.Body())
		}
	}
	return err
}
