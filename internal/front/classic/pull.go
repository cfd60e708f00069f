package classic

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// maxHold is twice what any official client waits for a pull.
	maxHold = 60 * time.Second
	// maxHolds bounds the held pulls of one connection.
	maxHolds = 65_536
	// heldBytes is what a held pull takes, beside its text.
	heldBytes = 768
)

var (
	// Not "nothing new", which would bring the pull straight back.
	errClosing      = fault.Unavailable.Errorf("the broker is stopping")
	errTooManyHolds = fault.Unavailable.Errorf("this connection has its limit of %d waiting pulls", maxHolds)
	errNoRoomToHold = fault.Unavailable.Errorf("the pull cannot wait: %w", budget.ErrFull)
	// errGone reaches no client; see [pull.withhold].
	errGone = errors.New("the consumer may have gone")
)

// pull is a pull that has not been answered yet. While it is held, it has no goroutine.
type pull struct {
	consume.Pull
	session  *session
	grant    grant
	header   remoting.Header
	asked    message.QueueOffset
	count    int
	deadline time.Time // zero if it may not be held
	size     int
	room     replyRoom
	// departures is that of its holds while its consumer is known to stay, and last what its last read found.
	departures int64
	last       consume.Result

	// Set while it is held, under holds.mu.
	watch *store.Watch
	timer *time.Timer
}

// holds is a connection's held pulls. Whoever takes one out of it has to answer it.
type holds struct {
	mu    sync.Mutex
	pulls map[*pull]struct{}
	// These change under mu. departures counts the times that a consumer has left a group.
	closed     atomic.Bool
	departures atomic.Int64
}

func readPlace(req *request) consume.Place {
	return consume.Place{Group: req.Text("consumerGroup"), Topic: req.Text("topic"), QueueID: req.Int32("queueId")}
}

func (s *session) pull(req *request) (_ response, err error) {
	at, from, flags := readPlace(req), message.QueueOffset(req.Int64("queueOffset")), req.Int32("sysFlag")
	p := &pull{session: s, header: req.Header, asked: from, count: int(req.Int32("maxMsgNums")), size: heldBytes + req.Size(), departures: s.holds.departures.Load()}
	commit, hold := req.Int64Or("commitOffset", -1), req.Int64Or("suspendTimeoutMillis", 0)
	if err := req.Err(); err != nil {
		return response{}, err
	}
	p.grant = grant{req.caller, at.Group, at.Topic}
	if err := p.grant.check(); err != nil {
		return response{}, err
	}
	var brought *control.Filter
	if flags&protocol.PullHasClassFilter != 0 {
		brought = &control.Filter{Language: filter.Class}
	} else if flags&protocol.PullHasSubscription != 0 {
		brought = &control.Filter{Language: cmp.Or(req.OptionalText("expressionType"), filter.Tags), Expression: req.OptionalText("subscription")}
	}
	if p.Pull, err = s.Consumer.Open(s.presence, at, from, brought); err != nil {
		return response{}, err
	}
	p.room.pool, p.Recipient = s.conn.Memory().Replies, p
	if flags&protocol.PullCommitsOffset != 0 && commit >= 0 {
		p.Commit(message.QueueOffset(commit))
	}
	if flags&protocol.PullMayBeHeld != 0 && hold > 0 {
		p.deadline = time.Now().Add(time.Duration(min(hold, maxHold.Milliseconds())) * time.Millisecond)
	}
	s.unanswered.Add(1)
	s.conn.Go(p.try)
	return response{later: true}, nil
}

// try answers the pull or holds it.
func (p *pull) try() {
	s := p.session
	if s.conn.Closed() {
		s.unanswered.Done()
		return
	}
	buffer := s.takeBuffer()
	defer s.giveBack(buffer)
	for {
		var err error
		buffer.records, p.last, err = p.Read(buffer.records[:0], p.count)
		waits := err == nil && p.last.AtEnd() && time.Now().Before(p.deadline)
		switch {
		case errors.Is(err, errGone):
			p.withhold()
		case err != nil:
			p.fail(err)
		case !waits:
			p.reply(buffer)
		}
		if p.room.release(); !waits { // Before it is held, and so another goroutine's.
			return
		}
		if held, err := p.hold(); held || err != nil {
			p.fail(err)
			return
		}
	}
}

// Reserve implements [consume.Recipient].
func (p *pull) Reserve(bytes int) error { return p.room.reserve(bytes) }

// Takes implements [consume.Recipient]. So nothing that is sent after a revocation can leave.
func (p *pull) Takes() error {
	if err := p.grant.check(); err != nil {
		return err
	}
	h := &p.session.holds
	if h.closed.Load() || p.session.conn.Closed() || h.departures.Load() != p.departures || p.header.IsOneWay() {
		return errGone
	}
	return nil
}

// withhold answers without what the last read came upon. If it was another of the connection's
// consumers that left, this one asks again at once.
func (p *pull) withhold() {
	if r := &p.last; r.Outcome == consume.Found || r.Outcome == consume.AllFiltered {
		r.Outcome, r.Next = consume.AllFiltered, p.asked
	}
	p.reply(new(recordBuffer))
}

// fail does nothing if err is nil.
func (p *pull) fail(err error) {
	if err != nil {
		p.session.refuse(&p.header, err)
		p.session.unanswered.Done()
	}
}

// hold reports false if a message has come since the last read, and the pull is still the caller's.
func (p *pull) hold() (bool, error) {
	h := &p.session.holds
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed.Load():
		return false, errClosing
	case len(h.pulls) >= maxHolds:
		return false, errTooManyHolds
	case h.departures.Load() != p.departures: // Its consumer may be the one that has left.
		p.reply(new(recordBuffer))
		return true, nil
	case h.pulls == nil:
		h.pulls = make(map[*pull]struct{})
	}
	if err := p.grant.check(); err != nil {
		return false, err // A review has just gone by.
	}
	if !p.session.waits.Add(p.size) {
		return false, errNoRoomToHold
	}
	if p.watch = p.Watch(func() { go p.resume() }); p.watch == nil {
		p.session.waits.Remove(p.size)
		return false, nil
	}
	h.pulls[p], p.timer = struct{}{}, time.AfterFunc(time.Until(p.deadline), p.resume)
	return true, nil
}

// resume may come twice for one hold, or late. Reading once too often does no harm.
func (p *pull) resume() {
	h := &p.session.holds
	h.mu.Lock()
	_, held := h.pulls[p]
	if held {
		p.unhold()
	}
	h.mu.Unlock()
	if held {
		p.session.conn.Do(p.try)
	}
}

// unhold needs holds.mu.
func (p *pull) unhold() {
	delete(p.session.holds.pulls, p)
	p.session.waits.Remove(p.size)
	p.watch.Stop()
	p.timer.Stop()
}

func (s *session) releaseHolds() {
	s.holds.mu.Lock()
	defer s.holds.mu.Unlock()
	s.holds.closed.Store(true)
	for p := range s.holds.pulls {
		p.unhold()
		p.fail(errClosing)
	}
}

// dropPulls answers the held pulls of a group that the client has left, and reads nothing for them.
// Its connection may stay open for other groups, and nobody there would take the messages.
func (s *session) dropPulls(group string) {
	s.holds.mu.Lock()
	defer s.holds.mu.Unlock()
	s.holds.departures.Add(1)
	for p := range s.holds.pulls {
		if p.grant.group == group {
			p.unhold()
			p.reply(new(recordBuffer))
		} else {
			p.departures++ // It was not its consumer that left.
		}
	}
}

// reviewHolds refuses the held pulls that are no longer allowed.
func (s *session) reviewHolds() {
	s.holds.mu.Lock()
	defer s.holds.mu.Unlock()
	for p := range s.holds.pulls {
		if err := p.grant.check(); err != nil {
			p.unhold()
			p.fail(err)
		}
	}
}

var pullStatuses = [...]struct {
	code remoting.Code
	name string
}{
	consume.Found:       {protocol.Success, "FOUND"},
	consume.NothingNew:  {protocol.PullNotFound, "OFFSET_OVERFLOW_ONE"},
	consume.AllFiltered: {protocol.PullRetryImmediately, "NO_MATCHED_MESSAGE"},
	consume.TooSmall:    {protocol.PullOffsetMoved, "OFFSET_TOO_SMALL"},
	consume.TooLarge:    {protocol.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY"},
}

// reply answers with the last read, whose records are in buffer.
func (p *pull) reply(buffer *recordBuffer) {
	r := &p.last
	status := pullStatuses[r.Outcome]
	p.session.replyWithRecords(&p.header, status.code, status.name, buffer, number{"nextBeginOffset", int64(r.Next)},
		number{"minOffset", int64(r.First)}, number{"maxOffset", int64(r.End)}, number{"suggestWhichBrokerId", protocol.MasterID})
	p.session.unanswered.Done()
}
