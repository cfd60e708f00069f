package interop

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// A member is a running consumer, and all that it has reported.
type member struct {
	client.Consumer
	inbox
}

// An inbox keeps what a client reports.
type inbox struct {
	scene *scene

	mu struct {
		sync.Mutex
		records []client.Record
		share   []client.Queue
	}
}

// consumer starts a push consumer of everything in the scene's topic, from the
// first offset, unless c says otherwise.
func (s *scene) consumer(lib library, c client.ConsumerConfig) *member {
	s.t.Helper()
	c.Connection, c.Group, c.Topic = s.connection, s.group, s.topic
	c.Filter, c.Style, c.Start = cmp.Or(c.Filter, "*"), cmp.Or(c.Style, client.Push), cmp.Or(c.Start, client.First)
	m := &member{inbox: inbox{scene: s}}
	var err error
	m.Consumer, err = lib.client(s.t).NewConsumer(c, m)
	check(s.t, err)
	s.closeAtEnd(m)
	return m
}

func (s *scene) pushConsumer(lib library) *member {
	s.t.Helper()
	return s.consumer(lib, client.ConsumerConfig{})
}

func (m *inbox) Received(r client.Record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r.Arrived = time.Now()
	m.mu.records = append(m.mu.records, r)
}

func (m *inbox) Assigned(share []client.Queue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.share = share
}

func (m *inbox) records() []client.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.mu.records)
}

func (m *inbox) share() []client.Queue {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mu.share
}

func (m *inbox) has(body string) bool { return slices.Contains(bodies(m.records()), body) }

// awaitShare waits until the member has worked out a share of n queues.
func (m *inbox) awaitShare(n int) []client.Queue {
	m.scene.t.Helper()
	var share []client.Queue
	if !becomes(func() bool { share = m.share(); return len(share) == n }) {
		m.scene.t.Fatalf("the member's share is %v, want %d queues", share, n)
	}
	return share
}

// await waits for every one of the bodies, and returns all that has arrived.
func (m *inbox) await(want ...string) []client.Record {
	m.scene.t.Helper()
	missing := slices.Clone(want)
	if !becomes(func() bool {
		got := bodies(m.records())
		missing = slices.DeleteFunc(missing, func(body string) bool { return slices.Contains(got, body) })
		return len(missing) == 0
	}) {
		m.scene.t.Fatalf("%d of %d messages never came: %.40q", len(missing), len(want), missing)
	}
	return m.records()
}

// awaitOnly is await, and fails if anything else came, or came twice. A queue
// is consumed in order, so this rules out whatever was ahead of the bodies.
func (m *inbox) awaitOnly(want ...string) []client.Record {
	m.scene.t.Helper()
	records := m.await(want...)
	expectBodies(m.scene.t, "the messages consumed", records, want...)
	return records
}

// copies returns each delivery of a body so far.
func (m *inbox) copies(body string) []client.Record {
	return slices.DeleteFunc(m.records(), func(r client.Record) bool { return string(r.Body) != body })
}

// awaitCopies waits for a body to have come n times, and returns each delivery.
func (m *inbox) awaitCopies(body string, n int) []client.Record {
	m.scene.t.Helper()
	if !becomes(func() bool { return len(m.copies(body)) >= n }) {
		m.scene.t.Fatalf("%.40q came %d times, want %d", body, len(m.copies(body)), n)
	}
	return m.copies(body)
}
