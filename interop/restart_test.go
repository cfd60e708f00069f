package interop

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// A ledger holds the receipts of acknowledged messages, by their body, which
// is also their key.
type ledger struct {
	mu       sync.Mutex
	receipts map[string]client.Receipt
}

func (l *ledger) send(p producer, body string) error {
	receipt, err := p.Send(client.Sync, nil, p.scene.keyed(body, body))
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.receipts[body] = receipt
	return nil
}

// lateSends bounds each library's share of a ledger, all of which is looked up.
const lateSends = 100

// interruptSends has every library send until its first failure, and calls
// interrupt once all are under way.
func interruptSends(s *scene, producers []producer, interrupt func() error) *ledger {
	s.t.Helper()
	l := &ledger{receipts: map[string]client.Receipt{}}
	for i, p := range producers {
		for _, body := range numbered("early-"+libraries[i].name, 20) {
			check(s.t, l.send(p, body))
		}
	}
	var underWay, senders sync.WaitGroup
	for i, p := range producers {
		underWay.Add(1)
		started := sync.OnceFunc(underWay.Done)
		senders.Go(func() {
			defer started()
			for n := 0; n < lateSends && l.send(p, fmt.Sprintf("late-%s-%d", libraries[i].name, n)) == nil; n++ {
				started()
			}
		})
	}
	underWay.Wait()
	err := interrupt()
	senders.Wait()
	check(s.t, err)
	return l
}

// survive interrupts a broker under load and starts it again. Then every
// acknowledged message must reach running consumers and new ones, and be found.
func survive(t *testing.T, n *node, interrupt func() error) {
	s := n.newScene(t, 4)
	var producers []producer
	var running []*member
	for _, lib := range libraries {
		producers = append(producers, s.producer(lib))
		running = append(running, s.withNewGroup().pushConsumer(lib))
	}
	s.producer(golang).sendBodies("hello")
	for _, m := range running {
		m.await("hello")
	}

	l := interruptSends(s, producers, interrupt)
	n.restart(t)
	n.awaitRoute(t, s.topic, brokerA)
	for i, p := range producers {
		// A client may have dropped the broker from its route until its next refresh.
		await(t, libraries[i].name+" to send again", func() bool { return l.send(p, "after-"+libraries[i].name) == nil })
	}
	acknowledged := slices.Sorted(maps.Keys(l.receipts))
	t.Logf("%d messages were acknowledged", len(acknowledged))

	for _, r := range s.pushConsumer(java5).await(acknowledged...) {
		// A retry may have stored a second copy, under the same unique key.
		if receipt, ok := l.receipts[string(r.Body)]; ok {
			expect(t, "the unique key of "+string(r.Body), r.UniqueKey, receipt.UniqueKey)
		}
	}
	s.awaitIndexed()
	expectFoundByJava(s, l.receipts)
	if contrail, ok := run.target.(target.Contrail); ok {
		expectFoundByContrail(s, contrail, l.receipts)
	}
	for _, m := range running {
		m.await(acknowledged...)
	}
}

func expectFoundByJava(s *scene, receipts map[string]client.Receipt) {
	s.t.Helper()
	a := s.admin(java5)
	for body, receipt := range receipts {
		expect(s.t, "by offset id", string(a.view(receipt.OffsetID).Body), body)
		for index, key := range map[client.Index]string{client.ByUniqueKey: receipt.UniqueKey, client.ByKey: body} {
			if !slices.ContainsFunc(a.find(index, key), func(r client.Record) bool { return r.OffsetID == receipt.OffsetID }) {
				s.t.Errorf("a query for %s missed %s at %s", key, body, receipt.OffsetID)
			}
		}
	}
}

func expectFoundByContrail(s *scene, contrail target.Contrail, receipts map[string]client.Receipt) {
	s.t.Helper()
	for body, receipt := range receipts {
		for _, term := range []string{receipt.OffsetID, receipt.UniqueKey, body} {
			found, err := contrail.Find(s.t.Context(), s.node.nameServer, term)
			check(s.t, err)
			if len(found) == 0 {
				s.t.Fatalf("contrail find %s printed nothing", term)
			}
			for _, f := range found {
				want := target.Found{Topic: s.topic, UniqueKey: receipt.UniqueKey, OffsetID: receipt.OffsetID, Keys: []string{body}, State: "stored", Body: body}
				if term != receipt.OffsetID {
					want.OffsetID = f.OffsetID // any copy will do
				}
				expect(s.t, "contrail find "+term, f, want)
			}
		}
	}
}

func TestAcknowledgedMessagesSurviveKill9(t *testing.T) {
	n := ownNode(t, target.Config{})
	survive(t, n, n.Kill)
}

func TestAcknowledgedMessagesSurviveSIGTERM(t *testing.T) {
	n := ownNode(t, target.Config{})
	survive(t, n, n.Stop)
}

// Go does not notice a closed connection while it waits for an answer, so a
// pull that is left unanswered stalls its queue for 30 s.
func TestSIGTERMAnswersHeldPulls(t *testing.T) {
	n := ownNode(t, target.Config{})
	s := n.newScene(t, 1)
	conn, err := wire.Dial(n.broker)
	check(t, err)
	s.closeAtEnd(conn)
	check(t, conn.Write(wire.Pull, s.pullFields(0, 600_000), nil))
	// The answer to a later request shows that the pull has been read.
	check(t, conn.Write(wire.Heartbeat, nil, []byte(s.heartbeat("puller"))))
	first, err := conn.Read()
	check(t, err)
	expect(t, "the request answered first", first.Opaque, 2)

	check(t, n.Stop())
	_, err = conn.Read()
	expect(t, "the pull was answered", err == nil, !apacheDiffers(t, "it closes the connection on held pulls"))
}
