// Package parking is the state store's tables of parked messages: timers, retries and half
// messages. There can be many millions, so unlike the rest of the state they are not in memory.
//
// Big-endian keys; a row is a packed [control.Parked]:
//
//	'p' | position               the row of a message in the log, or of one that is settled
//	'd' | due time | position    the row again, while something is due
//	'P' | position               the row of a kept message: one still pending when its log expired
//	'b' | position               its record
//	'k' | hash u32 | ^position   nothing; one for each of its keys
//
// Writes go to Pebble at once, so after a crash these tables may be ahead of the checkpoint. That
// is harmless: replay repeats the same writes in the same order, and ends in the same state.
//
// One goroutine at a time calls Apply, Keep and Trim; the others are safe for concurrent use.
package parking

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	rowPrefix     = 'p'
	duePrefix     = 'd'
	keptRowPrefix = 'P'
	recordPrefix  = 'b'
	keyPrefix     = 'k'

	positionKeySize = 1 + 8
	hashKeySize     = 1 + 4 + 8
)

// Fences sets the two large tables apart; see [kv.Config].
const Fences = string(duePrefix) + string(duePrefix+1) + string(rowPrefix) + string(rowPrefix+1)

// Lot is the parked messages.
type Lot struct {
	db *kv.DB
	agenda
	// settled has long runs of rows that are all final, as scans have found them. A status never
	// leaves final, and new rows come after all others, so that stays true.
	settled atomic.Pointer[control.Spans]
}

// New returns the parked messages in a state store's database.
func New(db *kv.DB) *Lot {
	l := &Lot{db: db, agenda: agenda{earlier: make(chan struct{}, 1)}}
	l.settled.Store(new(control.Spans))
	return l
}

func positionKey(dst []byte, prefix byte, position message.Position) []byte {
	return binary.BigEndian.AppendUint64(append(dst, prefix), uint64(position))
}

func hashKey(dst []byte, hash uint32, position message.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(append(dst, keyPrefix), hash), ^uint64(position))
}

// Apply carries out steps. The pending messages before kept have been moved by [Lot.Keep].
func (l *Lot) Apply(steps control.Steps, kept message.Position) error {
	b := l.db.NewBatch() // A plain batch's Set and Delete cannot fail.
	defer b.Close()
	key, row, earliest := make([]byte, 0, 24), make([]byte, 0, 80), never
	for i := range steps {
		s := &steps[i]
		row = s.AppendTo(row[:0])
		if s.WasDueMillis != 0 {
			_ = b.Delete(slot{s.WasDueMillis, s.Position}.key(key), nil)
		}
		if due := (slot{s.DueMillis, s.Position}); s.Status.Timed() {
			_ = b.Set(due.key(key), row, nil)
			earliest = earliest.min(due)
		}
		prefix := byte(rowPrefix)
		if s.Position < kept && s.Status.Pending() {
			prefix = keptRowPrefix
		} else if s.Position < kept {
			if err := l.dropKept(b, s.Position); err != nil {
				return err
			}
		}
		_ = b.Set(positionKey(key, prefix, s.Position), row, nil)
	}
	if err := b.Commit(pebble.NoSync); err != nil {
		return err
	}
	l.lower(earliest)
	return nil
}

// Keep moves the pending messages from one position up to another out of the log, which read reads.
func (l *Lot) Keep(from, before message.Position, read func(control.Parked) (message.Record, error)) error {
	b := l.db.NewBatch()
	defer b.Close()
	var readErr error
	err := l.Each(from, before, func(p control.Parked) bool {
		if !p.Status.Pending() {
			return true
		}
		var r message.Record
		if r, readErr = read(p); readErr != nil {
			return false
		}
		_ = b.Delete(positionKey(nil, rowPrefix, p.Position), nil)
		_ = b.Set(positionKey(nil, keptRowPrefix, p.Position), p.AppendTo(nil), nil)
		_ = b.Set(positionKey(nil, recordPrefix, p.Position), r.Bytes(), nil)
		for _, hash := range hashesOf(r) {
			_ = b.Set(hashKey(nil, hash, p.Position), nil, nil)
		}
		return true
	})
	if err = errors.Join(err, readErr); err != nil {
		return err
	}
	return b.Commit(pebble.NoSync)
}

func hashesOf(r message.Record) []uint32 {
	labels := r.Properties().Labels()
	return keyindex.AppendHashes(nil, &r, &labels)
}

func (l *Lot) dropKept(b *pebble.Batch, position message.Position) error {
	_, r, ok, err := l.AppendKept(nil, position)
	if ok {
		for _, hash := range hashesOf(r) {
			_ = b.Delete(hashKey(nil, hash, position), nil)
		}
	}
	_ = b.Delete(positionKey(nil, recordPrefix, position), nil)
	_ = b.Delete(positionKey(nil, keptRowPrefix, position), nil)
	return err
}

// Trim forgets the settled messages before the start of the log. The pending ones have been kept.
func (l *Lot) Trim(start message.Position) error {
	l.changeSettled(func(known control.Spans) control.Spans { return known.After(start) })
	return l.db.DeleteRange([]byte{rowPrefix}, positionKey(nil, rowPrefix, start), pebble.NoSync)
}

// Get returns what is known of the parked message at a position, if there is one.
func (l *Lot) Get(position message.Position) (control.Parked, bool, error) {
	// A row can move from the first table to the second and back, but once each way.
	for _, prefix := range [...]byte{rowPrefix, keptRowPrefix, rowPrefix} {
		var room [80]byte
		row, err := l.db.Read(room[:0], positionKey(make([]byte, 0, positionKeySize), prefix, position))
		if err != nil {
			return control.Parked{}, false, err
		}
		if len(row) > 0 {
			p, err := l.parse(row)
			return p, err == nil, err
		}
	}
	return control.Parked{}, false, nil
}

// Each visits the rows that are not kept, from one position up to another, until visit returns false.
func (l *Lot) Each(from, before message.Position, visit func(control.Parked) bool) error {
	return l.scanRows(positionKey(nil, rowPrefix, from), positionKey(nil, rowPrefix, before), visit)
}

func (l *Lot) parse(row []byte) (control.Parked, error) {
	p, err := control.ParseParked(row)
	if err != nil {
		return p, l.db.Damage(err)
	}
	return p, nil
}

func (l *Lot) badKey(key []byte) error {
	return l.db.Damage(fmt.Errorf("the key %.40q is no parked message's", key))
}

func (l *Lot) scanRows(lower, upper []byte, visit func(control.Parked) bool) error {
	var parseErr error
	err := l.db.Scan(lower, upper, func(_, row []byte) bool {
		var p control.Parked
		p, parseErr = l.parse(row)
		return parseErr == nil && visit(p)
	})
	return errors.Join(err, parseErr)
}

// AppendKept appends the record of a kept message to dst, if there is one at that position.
func (l *Lot) AppendKept(dst []byte, position message.Position) (_ []byte, r message.Record, ok bool, err error) {
	out, err := l.db.Read(dst, positionKey(nil, recordPrefix, position))
	if err == nil && len(out) > len(dst) {
		if r, err = message.ParseRecord(out[len(dst):]); err == nil {
			return out, r, true, nil
		}
		err = l.db.Damage(err)
	}
	return dst, r, false, err
}

// SearchKept visits the kept messages before a position that have a hash of the key index's,
// newest first, until visit returns false.
func (l *Lot) SearchKept(hash uint32, before message.Position, visit func(message.Position) bool) error {
	if before <= 0 {
		return nil
	}
	var damage error
	err := l.db.Scan(hashKey(nil, hash, before-1), append(hashKey(nil, hash, 0), math.MaxUint8), func(key, _ []byte) bool {
		if len(key) != hashKeySize {
			damage = l.badKey(key)
			return false
		}
		return visit(message.Position(^binary.BigEndian.Uint64(key[hashKeySize-8:])))
	})
	return errors.Join(err, damage)
}

// Before returns the positions of the newest parked messages before one, newest first: at most
// limit of them, whatever their status.
func (l *Lot) Before(before message.Position, limit int) ([]message.Position, error) {
	// One iterator sees one moment, so no row moves between the tables meanwhile.
	it, err := l.db.NewIter(nil)
	if err != nil {
		return nil, l.db.Classify(err)
	}
	var positions []message.Position
	for _, prefix := range [...]byte{rowPrefix, keptRowPrefix} {
		it.SetBounds([]byte{prefix}, positionKey(nil, prefix, before))
		for n, ok := 0, it.Last(); ok && n < limit; n, ok = n+1, it.Prev() {
			if len(it.Key()) != positionKeySize {
				return nil, errors.Join(l.badKey(it.Key()), it.Close())
			}
			positions = append(positions, message.Position(binary.BigEndian.Uint64(it.Key()[1:])))
		}
		err = errors.Join(err, it.Error())
	}
	if err = errors.Join(err, it.Close()); err != nil {
		return nil, l.db.Classify(err)
	}
	slices.Sort(positions)
	slices.Reverse(positions)
	return positions[:min(limit, len(positions))], nil
}
