package interop

import (
	"slices"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// A transactor is a transactional producer whose group is named after its
// scene's topic.
type transactor struct {
	client.Transactor
	scene *scene
	// checks has the message of each check that reached it.
	checks *inbox
}

// transactor starts one behind a tap of its own.
func (s *scene) transactor(lib library, onCheck client.Verdict) transactor {
	s.t.Helper()
	return s.tapped().transactorOnTap(lib, onCheck)
}

// transactorOnTap starts one behind the scene's tap.
func (s *scene) transactorOnTap(lib library, onCheck client.Verdict) transactor {
	s.t.Helper()
	x := transactor{scene: s, checks: &inbox{scene: s}}
	config := client.TransactorConfig{Connection: s.connection, Group: "producers-of-" + s.topic, OnCheck: onCheck}
	var err error
	x.Transactor, err = lib.client(s.t).NewTransactor(config, x.checks)
	check(s.t, err)
	s.closeAtEnd(x)
	return x
}

// A transaction is a half message, and the request with which its producer
// first ended it.
type transaction struct {
	client.Receipt
	end *wire.Frame
}

func (x transactor) send(m client.Message, verdict client.Verdict) transaction {
	s := x.scene
	s.t.Helper()
	receipt, err := x.Send(m, verdict)
	check(s.t, err)
	var ends []wire.Exchange
	await(s.t, "the verdict to be written", func() bool {
		ends = x.requestsAbout(wire.EndTransaction, receipt)
		return len(ends) > 0
	})
	return transaction{receipt, ends[0].Request}
}

// requestsAbout returns the checks or the verdicts of a message, as its tap saw them.
func (x transactor) requestsAbout(code int16, r client.Receipt) []wire.Exchange {
	return slices.DeleteFunc(x.scene.requests(code), func(e wire.Exchange) bool { return e.Request.Fields["msgId"] != r.UniqueKey })
}

// checked returns the bodies that it was asked about, sorted and once each: a
// client that is slow to answer is asked again.
func (x transactor) checked() []string {
	return slices.Compact(slices.Sorted(slices.Values(bodies(x.checks.records()))))
}

func (x transactor) sendBody(body string, verdict client.Verdict) transaction {
	x.scene.t.Helper()
	return x.send(x.scene.message(body), verdict)
}

// commit repeats a client's request to end a transaction as a commit, on a new
// connection, and waits for the answer that no client reads.
func (s *scene) commit(end *wire.Frame) {
	s.t.Helper()
	call(s.t, s.node.broker, wire.EndTransaction, end.With("commitOrRollback", "8").Fields, "")
}

// outlastChecks returns when a half message that was sent to the quick node
// before the call has had the time for all its checks.
func (s *scene) outlastChecks() {
	s.t.Helper()
	clock := s.node.newScene(s.t, 1).transactor(golang, client.Undecided)
	for _, body := range numbered("tick", 2) {
		clock.sendBody(body, client.Undecided)
		clock.checks.awaitCopies(body, checkMax-1)
	}
}
