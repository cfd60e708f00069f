package store

import (
	"cmp"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/parking"
	"github.com/contrailmq/contrail/internal/queues"
)

// census works out which messages lay in the log's holes. Any witness may be missing, so it asks
// four: the damaged bytes, the consume queues, the parked rows, and the offsets that the log skips.
type census struct {
	img   *image
	holes control.Spans
	// placed are by position. skipped are the offsets that no whole record has.
	placed  map[message.Position]*control.LostMessage
	skipped []slot
	seen    map[string]map[int32]*sighting
	// held are parked messages that are whole, but whose step may have been lost beside them.
	held []control.LostMessage
}

// slot is a place in a queue.
type slot struct {
	topic  string
	id     int32
	offset message.QueueOffset
}

// sighting is a queue's latest whole message.
type sighting struct {
	position message.Position
	next     message.QueueOffset
}

func newCensus(img *image) census {
	return census{img: img, placed: make(map[message.Position]*control.LostMessage), seen: make(map[string]map[int32]*sighting)}
}

func lostMessage(position message.Position, r *message.Record) control.LostMessage {
	labels := r.Properties().Labels()
	m := control.LostMessage{Position: position, Topic: string(r.Topic()), QueueID: r.QueueID(), QueueOffset: r.QueueOffset(), UniqueKey: string(labels.UniqueKey)}
	for key := range labels.Keys() {
		m.Keys = append(m.Keys, string(key))
	}
	return m
}

func (c *census) addHole(src batch.Source, hole control.Span) {
	c.holes = c.holes.With(hole)
	batch.Remains(src, hole, func(position message.Position, r message.Record) {
		if position >= c.img.progress.Start {
			c.placed[position] = new(lostMessage(position, &r))
		}
	})
}

func (c *census) noteHeld(r *message.Record) {
	if r.IsParked() && r.Position() > c.img.progress.Applied.Position {
		c.held = append(c.held, lostMessage(r.Position(), r))
	}
}

// pass takes the next whole message.
func (c *census) pass(r *message.Record) {
	if r.IsParked() {
		return
	}
	if c.seen[string(r.Topic())] == nil {
		c.seen[string(r.Topic())] = make(map[int32]*sighting)
	}
	last := c.seen[string(r.Topic())][r.QueueID()]
	if last == nil {
		last = c.unseen()
		c.seen[string(r.Topic())][r.QueueID()] = last
	}
	if last.next < r.QueueOffset() {
		c.skip(string(r.Topic()), r.QueueID(), last, r.Position(), r.QueueOffset())
	}
	*last = sighting{r.Position(), r.QueueOffset() + 1}
}

// unseen describes a queue before its first whole message. In a log that has never been trimmed, it begins at 0.
func (c *census) unseen() *sighting {
	if c.img.progress.Start == 0 && !c.img.log.Imported(0) {
		return new(sighting)
	}
	return &sighting{next: -1}
}

// skip notes the offsets between a sighting and a later point, if holes that are unexpired explain them.
func (c *census) skip(topic string, id int32, last *sighting, position message.Position, next message.QueueOffset) {
	holes := c.holes.After(last.position)
	if last.next < 0 || len(holes) == 0 || holes[0].From >= position || holes[0].To <= c.img.progress.Start {
		return
	}
	if gaps := c.gaps().After(last.position); len(gaps) > 0 && gaps[0].From < position {
		return // An earlier salvage may have lost them.
	}
	for offset := last.next; offset < next; offset++ {
		c.skipped = append(c.skipped, slot{topic, id, offset})
	}
}

func (c *census) gaps() control.Spans {
	if c.img.state == nil {
		return nil
	}
	return c.img.state.Gaps()
}

// at returns the message at a position, or nil unless this damage has cost it.
func (c *census) at(position message.Position) *control.LostMessage {
	if position < c.img.progress.Start || !c.holes.Has(position) || c.gaps().Has(position) {
		return nil
	}
	if c.placed[position] == nil {
		c.placed[position] = &control.LostMessage{Position: position}
	}
	return c.placed[position]
}

func (c *census) askQueues(v *frozenView) error {
	if len(c.holes) == 0 || c.img.state == nil {
		return nil
	}
	return v.view.(*queues.View).Each(func(q control.Queue, offset message.QueueOffset, e queues.Entry) bool {
		if m := c.at(e.Position); m != nil {
			if t := c.img.state.TopicByID(q.Topic); t != nil {
				m.Topic, m.QueueID, m.QueueOffset = t.Name, q.ID, offset
			}
		}
		return true
	})
}

func (c *census) askParked() error {
	lot := parking.New(c.img.state.DB())
	for _, hole := range c.holes {
		if err := lot.Each(hole.From, hole.To, func(p control.Parked) bool {
			if m := c.at(p.Position); m != nil {
				m.QueueOffset = message.NotQueued
			}
			return true
		}); err != nil {
			return err
		}
	}
	return nil
}

// conclude returns each lost message once: those with a position in that order, and then the others.
func (c *census) conclude() (lost []control.LostMessage) {
	if st := c.img.state; st != nil {
		for q, end := range st.QueueEnds() {
			if t := st.TopicByID(q.Topic); t != nil {
				c.skip(t.Name, q.ID, cmp.Or(c.seen[t.Name][q.ID], c.unseen()), c.img.progress.Applied.Position, end)
			}
		}
	}
	named := make(map[slot]bool)
	for _, position := range slices.Sorted(maps.Keys(c.placed)) {
		m := c.placed[position]
		lost, named[slot{m.Topic, m.QueueID, m.QueueOffset}] = append(lost, *m), true
	}
	slices.SortFunc(c.skipped, func(a, b slot) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.id, b.id), cmp.Compare(a.offset, b.offset))
	})
	for _, s := range c.skipped {
		if !named[s] {
			lost = append(lost, control.LostMessage{Position: control.Unplaced, Topic: s.topic, QueueID: s.id, QueueOffset: s.offset})
		}
	}
	return lost
}
