package core

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/message"
)

func (b *testBroker) isKept(position message.Position) bool {
	b.t.Helper()
	_, _, kept, err := b.store.Parked().AppendKept(nil, position)
	check(b.t, err)
	return kept
}

func TestARetryAmidTheStepsOfTheFirstTrim(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a")
		c := b.borrower("one")
		c.takes(1, "a")
		check(t, b.node.Record(&control.Keep{Before: b.store.End()}))
		pass(invisible)
		c.takes(1, "a#2")
		pass(invisible)
		b.killed().borrower("one").takes(1, "a#3")
	})
}

func TestAMessageThatExpiresUnderItsGrantIsNotKept(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		position := b.send("a").At.Position
		b.borrower("one")
		end := b.store.End()
		check(t, b.node.Record(&control.Keep{Before: end}, &control.Expire{Topic: "T", Before: end}, &control.Grants{
			Reader: control.Reader{Group: "G", Client: "one"}, InvisibleMillis: 1,
			Queues: []control.QueueGrant{{Queue: b.Topics.Find("T").Queue(0), Was: control.NoCursor, To: 1, Messages: []control.Granted{{Position: position}}}},
		}))
		expect(t, "leases, and whether it is kept", fmt.Sprint(b.store.Leases().Count(), b.isKept(position)), "0 false")
	})
}

// parcel is a message as a model of an ordered group has it.
type parcel struct {
	body           string
	position       message.Position
	reached, acked bool
	handle         lease.Handle
}

// orderModel checks that no message overtakes one of its message group that is not acknowledged.
type orderModel struct {
	*testBroker
	parcels []*parcel
}

func (m *orderModel) receive(count int, renew bool) (received int) {
	c := m.borrower("one")
	c.Renew = renew
	defer c.presence.Close()
	got, err := c.receive(count, 0)
	check(m.t, err)
	inBatch := make(map[*parcel]bool)
	for _, d := range got {
		at := slices.IndexFunc(m.parcels, func(p *parcel) bool { return p.body == string(d.Record.Body()) })
		p := m.parcels[at]
		if p.acked {
			m.t.Fatalf("%s came after its ack", p.body)
		}
		for _, earlier := range m.parcels[:at] {
			if earlier.body[0] == p.body[0] && !earlier.acked && !inBatch[earlier] {
				m.t.Fatalf("%s overtook %s", p.body, earlier.body)
			}
			earlier.reached = true
		}
		p.reached, p.handle, inBatch[p] = true, d.Handle, true
	}
	return len(got)
}

func (m *orderModel) ack(chosen func() bool) {
	for _, p := range m.parcels {
		if !p.acked && p.handle != (lease.Handle{}) && chosen() {
			check(m.t, (&borrower{testBroker: m.testBroker, Request: lease.Request{Reader: control.Reader{Group: "G"}}}).tryAck(p.handle))
			p.acked = true
		}
	}
}

// trim expires the log as far as receives have reached.
func (m *orderModel) trim() {
	limit := m.store.End()
	if i := slices.IndexFunc(m.parcels, func(p *parcel) bool { return !p.reached }); i >= 0 {
		limit = m.parcels[i].position
	}
	for _, mark := range slices.Backward(m.store.Boundaries()) {
		if mark.Position <= limit {
			check(m.t, m.node.Record(&control.Trim{Before: mark.Position}))
			return
		}
	}
}

func TestOrderHoldsAndNothingIsLostThroughTrimsAndCrashes(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				m := &orderModel{testBroker: lone(t, append([]string{"mappedFileSizeCommitLog=4KiB"}, unhurried...)...)}
				m.configureGroup(func(g *control.GroupConfig) { g.Ordered, g.MaxRetries = true, 1000 })
				random := rand.New(rand.NewPCG(seed, 9))
				send := func() {
					body := fmt.Sprintf("%c%d", 'a'+random.IntN(5), len(m.parcels))
					sent := m.send(body, message.PropertyMessageGroup, body[:1], "padding", strings.Repeat("x", 300))
					m.parcels = append(m.parcels, &parcel{body: body, position: sent.At.Position})
				}
				send()
				for range 300 {
					switch n := random.IntN(100); {
					case n < 35:
						send()
					case n < 65:
						m.receive(1+random.IntN(6), n%2 == 0)
					case n < 77:
						m.ack(func() bool { return random.IntN(3) == 0 })
					case n < 87:
						pass(invisible / 2)
					case n < 93:
						check(t, m.node.Record(&control.Keep{Before: m.store.End()}))
					case n < 97:
						m.trim()
					default:
						m.testBroker = m.killed()
					}
				}
				for pass(2 * invisible); m.receive(32, false) > 0; {
					m.ack(func() bool { return true })
				}
				expect(t, "the log has been trimmed", m.store.Start() > 0, true)
				for _, p := range m.parcels {
					expect(t, p.body+": acknowledged, and kept", fmt.Sprint(p.acked, m.isKept(p.position)), "true false")
				}
			})
		})
	}
}
