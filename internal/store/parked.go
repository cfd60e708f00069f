package store

import (
	"errors"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/parking"
	"github.com/contrailmq/contrail/internal/queues"
)

// Sends wait while a step of keeping is applied, so one covers no more than this.
const (
	keepRows  = 2048
	keepBytes = 256 << 10
)

// Parked returns the parked messages, to be read.
func (s *Store) Parked() *parking.Lot { return s.parked }

// keep needs applyMu.
func (s *Store) keep(before message.Position) error {
	// Never past its own frame, which cannot be read yet.
	if before = min(before, s.progress.Applied.Position); before <= s.progress.Kept {
		return nil
	}
	reader := s.NewReader()
	defer reader.Close()
	var buffer []byte
	err := s.parked.Keep(s.progress.Kept, before, func(p control.Parked) (r message.Record, err error) {
		buffer, r, err = reader.finish(buffer[:0], 0, p.Position, int(p.Size))
		return r, err
	})
	if err == nil {
		err = s.keepLeases(s.progress.Kept, before)
	}
	s.progress.Kept = before
	return err
}

// trim needs applyMu.
func (s *Store) trim(before message.Position) error {
	if err := s.keep(before); err != nil {
		return err
	}
	// Never past its own frame: recovery needs the log from the checkpoint on.
	s.progress.Start = max(s.progress.Start, min(before, s.progress.Applied.Position))
	gone := s.state.Trim(s.progress.Start, s.progress.Millis)
	s.heads.drop(gone)
	s.queues.change(func(v *queues.View) error { return v.Drop(gone) })
	return errors.Join(s.dropLanes(s.orphanLanes()), s.parked.Trim(s.progress.Start))
}

// NextKeep returns how far the next [control.Keep] should reach on the way to a trim. It reads
// what that will move, since damage met while applying it would stop the node.
func (s *Store) NextKeep(trim message.Position) (message.Position, error) {
	from := s.Progress().Kept
	if from >= trim {
		return trim, nil
	}
	reader := s.NewReader()
	defer reader.Close()
	var buffer []byte
	var readErr error
	reach, rows, bytes := trim, 0, 0
	err := s.parked.Each(from, trim, func(p control.Parked) bool {
		if rows++; rows > keepRows || bytes >= keepBytes {
			reach = p.Position
		} else if p.Status.Pending() {
			buffer, _, readErr = reader.finish(buffer[:0], 0, p.Position, int(p.Size))
			bytes += int(p.Size)
		}
		return reach == trim && readErr == nil
	})
	if readErr != nil {
		return 0, readErr
	}
	if err != nil {
		return 0, err
	}
	return s.leaseReach(from, reach)
}

// AppendParked reads the record of a parked message.
func (r *Reader) AppendParked(dst []byte, p *control.Parked) ([]byte, message.Record, error) {
	return r.fromLogOrKept(dst, p.Position, func() ([]byte, message.Record, error) {
		return r.finish(dst, 0, p.Position, int(p.Size))
	})
}

// fromLogOrKept reads with fromLog, unless the log has expired there, even meanwhile. A record
// that its topic no longer has counts as expired.
func (r *Reader) fromLogOrKept(dst []byte, position message.Position, fromLog func() ([]byte, message.Record, error)) ([]byte, message.Record, error) {
	out, record, err := r.fromEither(dst, position, fromLog)
	if err == nil {
		err = r.store.checkTopic(&record)
	} else if errors.Is(err, ErrNoMessage) {
		err = r.explainAbsence(position)
	}
	if err != nil {
		return dst, message.Record{}, err
	}
	return out, record, nil
}

func (r *Reader) fromEither(dst []byte, position message.Position, fromLog func() ([]byte, message.Record, error)) ([]byte, message.Record, error) {
	if position >= r.store.Start() {
		if out, record, err := fromLog(); err == nil || position >= r.store.Start() {
			return out, record, err
		}
	}
	out, record, ok, err := r.store.parked.AppendKept(dst, position)
	if !ok && err == nil {
		err = ErrExpired
	}
	return out, record, err
}
