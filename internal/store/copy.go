package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

// A copy is a stream of pieces: a head, the log, the state store's rows, and a tail. The log comes
// first and as it is applied, so nothing is pinned while that takes hours, and any replica can go
// on where another stopped. The views are left out, and built by the receiver.
const (
	pieceHead   = 'h' // JSON
	pieceFrames = 'f' // entries, each as uvarints term, type and length, and its data
	pieceRows   = 'r' // keys and values, each after its length as a uvarint
	pieceTail   = 't' // JSON

	pieceBytes = 1 << 20
)

type copyHead struct {
	Genesis commitlog.Genesis `json:"genesis"`
	// From is what the first frame follows.
	From commitlog.Mark `json:"from"`
}

type copyTail struct {
	// End follows the last frame. Applied and Start are those of the rows.
	End     commitlog.Mark   `json:"end"`
	Applied commitlog.Mark   `json:"applied"`
	Start   message.Position `json:"start"`
}

// Sink takes a piece of a copy, which is valid during the call. backlog is false for what was
// written since the copy began, which must not be slowed down or the copy might never end.
type Sink func(piece []byte, backlog bool) error

// Copy sends the store to a replica whose copy of the log ends at from, which is zero if it has none.
func (s *Store) Copy(from commitlog.Mark, sink Sink) (err error) {
	if first := s.log.First(); from.Index < first.Index {
		from = first
	}
	if from.Position > s.End() {
		return errors.New("this replica has less of the log than the copy has")
	}
	if err := sendJSON(sink, pieceHead, copyHead{s.log.Genesis(), from}); err != nil {
		return err
	}
	if from, err = s.sendFrames(from, s.End(), sink, true); err != nil {
		return err
	}
	s.applyMu.Lock()
	progress, err := s.progress, s.halted
	if err == nil {
		err = s.saveState()
	}
	rows := s.state.DB().NewSnapshot()
	s.applyMu.Unlock()
	defer rows.Close()
	if err != nil {
		return err
	}
	if from, err = s.sendFrames(from, progress.Applied.Position, sink, false); err != nil {
		return err
	}
	if err := sendRows(s.state.DB(), rows, sink); err != nil {
		return err
	}
	return sendJSON(sink, pieceTail, copyTail{from, progress.Applied, progress.Start})
}

func sendJSON(sink Sink, kind byte, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return sink(append([]byte{kind}, text...), false)
}

func (s *Store) sendFrames(from commitlog.Mark, end message.Position, sink Sink, backlog bool) (_ commitlog.Mark, err error) {
	var piece []byte
	for err == nil && from.Position < end {
		if piece, from, err = s.appendFrames(piece[:0], from, end); err == nil {
			err = sink(piece, backlog)
		}
	}
	return from, err
}

// appendFrames makes one piece. It ends before damage, which is an error only if it comes first.
func (s *Store) appendFrames(piece []byte, from commitlog.Mark, end message.Position) ([]byte, commitlog.Mark, error) {
	piece = append(piece, pieceFrames)
	for frame, err := range s.log.Frames(from, end) {
		if err != nil && len(piece) == 1 {
			return nil, from, err
		}
		if err != nil {
			break
		}
		if piece, from = appendEntry(piece, &frame), frame.End; len(piece) >= pieceBytes {
			break
		}
	}
	return piece, from, nil
}

func sendRows(db *kv.DB, rows *pebble.Snapshot, sink Sink) error {
	it, err := rows.NewIter(nil)
	if err != nil {
		return db.Classify(err)
	}
	piece := []byte{pieceRows}
	for ok := it.First(); ok && err == nil; {
		piece = appendSized(appendSized(piece, it.Key()), it.Value())
		if ok = it.Next(); !ok || len(piece) >= pieceBytes {
			err, piece = sink(piece, true), piece[:1]
		}
	}
	return errors.Join(err, db.Classify(it.Close()))
}

func appendEntry(piece []byte, frame *commitlog.Frame) []byte {
	return appendSized(binary.AppendUvarint(binary.AppendUvarint(piece, uint64(frame.Term)), uint64(frame.Type)), frame.Data)
}

func appendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

var errBadPiece = errors.New("a peer sent a piece of its store that cannot be read")

// pieceReader takes a piece apart. After a failure it is empty, and bad is set.
type pieceReader struct {
	rest []byte
	bad  bool
}

func (r *pieceReader) number() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.bad = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

func (r *pieceReader) sized() (data []byte) {
	size := r.number()
	if size > uint64(len(r.rest)) {
		r.rest, r.bad = nil, true
		return nil
	}
	data, r.rest = r.rest[:size], r.rest[size:]
	return data
}

// parseFrames returns the entries of a piece that follow the entry after. They borrow its bytes.
func parseFrames(piece []byte, after commitlog.Index) (entries []commitlog.Entry, err error) {
	if len(piece) < 2 || piece[0] != pieceFrames {
		return nil, errBadPiece
	}
	for r := (pieceReader{rest: piece[1:]}); len(r.rest) > 0; {
		after++
		entries = append(entries, commitlog.Entry{Index: after, Term: commitlog.Term(r.number()), Type: uint8(r.number()), Data: r.sized()})
		if r.bad {
			return nil, errBadPiece
		}
	}
	return entries, nil
}

func parseJSON(piece []byte, v any) error {
	if err := json.Unmarshal(piece[1:], v); err != nil {
		return fmt.Errorf("%w: %w", errBadPiece, err)
	}
	return nil
}
