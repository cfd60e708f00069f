package classic

import (
	"errors"

	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// verdictRun is the verdicts of one read, which are stored together like its sends.
type verdictRun struct {
	moves   *parked.Moves
	session *session
	// accepted are those whose senders want an answer.
	accepted []remoting.Header
}

func (s *session) endTransaction(req *remoting.Command) {
	r := remoting.FieldReader{Fields: req.Fields}
	decision := message.SysFlag(r.Int32("commitOrRollback"))
	v := parked.Verdict{
		Position: message.Position(r.Int64("commitLogOffset")), Commit: decision == message.FlagCommitted,
		Group: req.Fields.Get("producerGroup"), UniqueKey: req.Fields.Get("msgId"), Writes: s.mayWrite,
	}
	err := r.Err()
	switch {
	case err != nil:
	case decision == 0: // The producer does not know yet.
		s.conn.Reply(&req.Header, protocol.Success, "", nil, nil)
		return
	case decision != message.FlagCommitted && decision != message.FlagRolledBack:
		err = fault.Invalid.Errorf("commitOrRollback is %d, and not 8 (commit), 12 (roll back) or 0 (unknown)", decision)
	default:
		if err = s.verdictRun().moves.End(&v); errors.Is(err, parked.ErrBusy) {
			s.flushVerdicts()
			err = s.verdictRun().moves.End(&v)
		}
	}
	if err != nil {
		s.refuse(&req.Header, err)
	} else if !req.IsOneWay() {
		s.verdicts.accepted = append(s.verdicts.accepted, req.Header)
	}
	if s.verdicts != nil && s.verdicts.moves.Full() {
		s.flushVerdicts()
	}
}

func (s *session) verdictRun() *verdictRun {
	if s.verdicts == nil {
		if s.verdicts, _ = s.verdictRuns.Get().(*verdictRun); s.verdicts == nil {
			s.verdicts = &verdictRun{moves: s.Parked.NewMoves()}
		}
		s.verdicts.session = s
	}
	return s.verdicts
}

func (s *session) flushVerdicts() {
	if run := s.verdicts; run != nil {
		s.verdicts = nil
		s.unanswered.Add(1)
		run.moves.Submit(run)
	}
}

// Done implements [replica.Waiter].
func (run *verdictRun) Done(err error) {
	s := run.session
	var out []byte
	for i := range run.accepted {
		if req := &run.accepted[i]; err != nil {
			s.refuse(req, err)
		} else {
			out = (&remoting.Command{Header: req.Response(protocol.Success, "")}).AppendTo(out)
		}
	}
	if len(out) > 0 {
		s.conn.Write(out)
	}
	run.session, run.accepted = nil, run.accepted[:0]
	s.verdictRuns.Put(run)
	s.unanswered.Done()
}

// CheckBack implements [parked.Producer].
func (s *session) CheckBack(half message.Record) bool {
	if !s.writes(half.Topic()) {
		return false // Anybody can claim a producer group, and the check holds the message.
	}
	key := string(half.Properties().Get(message.PropertyUniqueKey))
	return s.conn.Notify(remoting.NewRequest(protocol.CheckTransaction, remoting.Fields{}.
		WithInt("commitLogOffset", int64(half.Position())).WithInt("tranStateTableOffset", shownOffset(half.QueueOffset())).
		With("msgId", key).With("transactionId", key).With("offsetMsgId", half.OffsetID().String()).
		With("topic", string(half.Topic())).With("bname", s.BrokerName), half.Bytes()))
}

// shownOffset gives a parked message the queue offset 0, since clients expect one.
func shownOffset(offset message.QueueOffset) int64 { return int64(max(offset, 0)) }
