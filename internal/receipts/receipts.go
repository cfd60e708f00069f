// Package receipts is the state store's tables for topics that de-duplicate: what each recent send
// was answered, and who has repeated one. They are on disk, so their size costs no restart time
// and little memory, and they owe nothing to the key index or to a log that may have been trimmed.
//
// Big-endian keys:
//
//	'D' | end | topic id | start of the unique key | digest    a packed [control.Receipt]
//	'E' | first copy's position | record's position | n u32    time u64, then the sender's address
//
// A topic's receipts are grouped in generations of one window each. A generation ends a window after
// its last receipt, so a search has two to look in, and one range deletion drops all that have ended.
//
// As in package parking, writes go to Pebble at once, and replay repeats them.
//
// One goroutine at a time calls Issue and Note; the others are safe for concurrent use.
package receipts

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	receiptPrefix = 'D'
	repeatPrefix  = 'E'
	// generationSize is the length of the part of a key that names its generation.
	generationSize = 1 + 8 + 8
)

// Fences sets the two tables apart; see [kv.Config].
const Fences = string(receiptPrefix) + string(repeatPrefix) + string(repeatPrefix+1)

// Book is the receipts and their repeats.
type Book struct {
	db *kv.DB
	mu struct {
		sync.RWMutex
		generations map[control.TopicID][]*generation
		// spare is what is left of sieveWords.
		spare int
	}
}

type generation struct {
	end   int64
	sieve sieve
}

// Open returns the book in a state store's database. It reads one key of each generation.
func Open(db *kv.DB) (*Book, error) {
	b := &Book{db: db}
	b.mu.generations, b.mu.spare = make(map[control.TopicID][]*generation), sieveWords
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte{receiptPrefix}, UpperBound: []byte{receiptPrefix + 1}})
	if err != nil {
		return nil, db.Classify(err)
	}
	for ok := it.First(); ok; {
		// A negative topic id could make the seek below go backwards.
		if len(it.Key()) < generationSize || int8(it.Key()[9]) < 0 {
			return nil, errors.Join(db.Damage(fmt.Errorf("the key %q is no receipt's", it.Key())), it.Close())
		}
		end, topic := int64(binary.BigEndian.Uint64(it.Key()[1:])), control.TopicID(binary.BigEndian.Uint64(it.Key()[9:]))
		b.mu.generations[topic] = append(b.mu.generations[topic], &generation{end: end})
		ok = it.SeekGE(appendKey(nil, receiptPrefix, end, int64(topic)+1))
	}
	return b, db.Classify(it.Close())
}

func appendKey(dst []byte, prefix byte, numbers ...int64) []byte {
	dst = append(dst, prefix)
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}

func appendReceiptKey(dst []byte, end int64, id *control.SendID) []byte {
	return append(append(appendKey(dst, receiptPrefix, end, int64(id.Topic)), id.Key...), id.Digest[:]...)
}

func endOf(r *control.Issued) int64 {
	window := max(r.WindowMillis, 1)
	return (r.StoreMillis/window + 2) * window
}

// enter puts receipts in their generations. Only one that begins here gets a sieve.
func (b *Book) enter(receipts control.Receipts) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range receipts {
		r := &receipts[i]
		all, end := b.mu.generations[r.Topic], endOf(r)
		at := slices.IndexFunc(all, func(g *generation) bool { return g.end == end })
		if at < 0 {
			at, all = len(all), append(all, &generation{end: end, sieve: sieve{complete: true}})
			b.mu.generations[r.Topic] = all
		}
		all[at].sieve.add(&r.Digest, &b.mu.spare)
	}
}

// candidates appends the ends of the generations that may have a send at a time.
func (b *Book) candidates(ends []int64, id *control.SendID, millis int64) []int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, g := range b.mu.generations[id.Topic] {
		if g.end > millis && g.sieve.passes(&id.Digest) {
			ends = append(ends, g.end)
		}
	}
	return ends
}

// Issue keeps receipts.
func (b *Book) Issue(receipts control.Receipts) error {
	b.enter(receipts)
	batch := b.db.NewBatch() // A plain batch's Set cannot fail.
	defer batch.Close()
	key, row := make([]byte, 0, 96), make([]byte, 0, 64)
	for i := range receipts {
		r := &receipts[i]
		_ = batch.Set(appendReceiptKey(key, endOf(r), &r.SendID), r.AppendTo(row), nil)
	}
	return batch.Commit(pebble.NoSync)
}

// Find returns the newest receipt of a send that is still kept at a time. Its position is 0 if
// there is none. It may be older than its window.
func (b *Book) Find(id *control.SendID, millis int64) (newest control.Receipt, _ error) {
	var key []byte
	for _, end := range b.candidates(make([]int64, 0, 2), id, millis) {
		key = appendReceiptKey(slices.Grow(key[:0], generationSize+len(id.Key)+len(id.Digest)), end, id)
		row, err := b.db.Read(nil, key)
		if err != nil {
			return newest, err
		}
		if row == nil {
			continue
		}
		r, err := control.ParseReceipt(row)
		if err != nil {
			return newest, b.db.Damage(err)
		}
		if r.Position > newest.Position {
			newest = r
		}
	}
	return newest, nil
}

// Note keeps the repeats in the record at a position.
func (b *Book) Note(position message.Position, millis int64, repeats control.Repeats) error {
	batch := b.db.NewBatch()
	defer batch.Close()
	for i, r := range repeats {
		key := binary.BigEndian.AppendUint32(appendKey(nil, repeatPrefix, int64(r.First), int64(position)), uint32(i))
		_ = batch.Set(key, r.From.AppendTo(binary.BigEndian.AppendUint64(nil, uint64(millis))), nil)
	}
	return batch.Commit(pebble.NoSync)
}

// Repeat is a send or a commit that stored no copy.
type Repeat struct {
	Millis int64
	From   netip.AddrPort
}

// Repeats returns the first limit repeats of the message at a position, oldest first.
func (b *Book) Repeats(first message.Position, limit int) (repeats []Repeat, _ error) {
	var damage error
	err := b.db.Scan(appendKey(nil, repeatPrefix, int64(first)), appendKey(nil, repeatPrefix, int64(first)+1), func(key, row []byte) bool {
		var from netip.AddrPort
		if len(row) < 8 || from.UnmarshalText(row[8:]) != nil {
			damage = b.db.Damage(fmt.Errorf("the row %q is no repeat", key))
			return false
		}
		repeats = append(repeats, Repeat{int64(binary.BigEndian.Uint64(row)), from})
		return len(repeats) < limit
	})
	return repeats, errors.Join(err, damage)
}

// Expire drops the generations that have ended by a time, and the repeats of the messages before
// the start of the log.
func (b *Book) Expire(millis int64, start message.Position) error {
	b.mu.Lock()
	for topic, all := range b.mu.generations {
		kept := all[:0]
		for _, g := range all {
			if g.end > millis {
				kept = append(kept, g)
			} else {
				g.sieve.giveUp(&b.mu.spare)
			}
		}
		if b.mu.generations[topic] = kept; len(kept) == 0 {
			delete(b.mu.generations, topic)
		}
	}
	b.mu.Unlock()
	return errors.Join(b.dropBefore(appendKey(nil, receiptPrefix, millis+1)), b.dropBefore(appendKey(nil, repeatPrefix, int64(start))))
}

// dropBefore leaves no tombstone where there is nothing to drop, since each slows every read.
func (b *Book) dropBefore(key []byte) error {
	var first []byte
	err := b.db.Scan(key[:1], key, func(k, _ []byte) bool {
		first = bytes.Clone(k)
		return false
	})
	if err != nil || first == nil {
		return err
	}
	return b.db.DeleteRange(first, key, pebble.NoSync)
}
