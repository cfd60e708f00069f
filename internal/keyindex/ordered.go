package keyindex

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	progressKey = "c"
	entryPrefix = 'e'
	kindKey     = 'k'
	kindTag     = 't'
	// endOfText separates properties, so no key, tag or topic holds it.
	endOfText = 0x02
	// positionSize counts the endOfText before a position.
	positionSize = 9

	// spanBits cuts the log into spans of 1 GiB, each with its own range of keys. Expiry then deletes
	// a range, and compactions leave the old spans alone.
	spanBits = 30
	// prefixBatch is how many candidates one pass over a prefix's entries yields.
	prefixBatch = 4096
	seekEvery   = 64
)

// Ordered is the index on Pebble. It costs a send more than [Index] does, and adds search by
// prefix, and windows of time that cost the same however many entries a key has. Its rows are
//
//	'e' | span u32 | 'k' | key in upper case | 0x02 | ^position    store time
//	'e' | span u32 | 't' | topic | 0x02 | tag | 0x02 | ^position    store time
type Ordered struct {
	db      *kv.DB
	through commitlog.Mark
	key     []byte // Add's scratch space
	trimmed uint32 // the first span that Trim has left

	mu struct {
		sync.Mutex
		newest newest
	}
}

type newest struct {
	Millis   int64            `json:"millis"`
	Position message.Position `json:"position"`
}

type orderedProgress struct {
	Through commitlog.Mark `json:"through"`
	Newest  newest         `json:"newest"`
}

// OpenOrdered opens the ordered index, or creates an empty one. Rows beyond its checkpoint do no
// harm: the log has their messages, and replay writes the same rows.
func OpenOrdered(cfg kv.Config) (*Ordered, error) {
	db, err := kv.Open(cfg)
	if err != nil {
		return nil, err
	}
	var saved orderedProgress
	if err := db.ReadJSON([]byte(progressKey), &saved); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	x := &Ordered{db: db, through: saved.Through}
	x.mu.newest = saved.Newest
	return x, nil
}

func spanOf(p message.Position) uint32 { return uint32(p >> spanBits) }

func appendSpan(dst []byte, span uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, entryPrefix), span)
}

func appendKey(dst, key []byte) []byte {
	dst = append(dst, kindKey)
	for _, b := range key {
		dst = append(dst, upper(b))
	}
	return dst
}

func appendTag(dst, topic, tag []byte) []byte {
	return append(append(append(append(dst, kindTag), topic...), endOfText), tag...)
}

func appendPosition(text []byte, p message.Position) []byte {
	return binary.BigEndian.AppendUint64(append(text, endOfText), ^uint64(p))
}

// Add implements [View].
func (x *Ordered) Add(r *message.Record, labels *message.Labels) error {
	b := x.db.NewBatch() // A plain batch's Set cannot fail.
	defer b.Close()
	var millis [8]byte
	binary.BigEndian.PutUint64(millis[:], uint64(r.StoreMillis()))
	span := appendSpan(x.key[:0], spanOf(r.Position()))
	set := func(text []byte) {
		x.key = appendPosition(text, r.Position())
		_ = b.Set(x.key, millis[:], nil)
	}
	if len(labels.UniqueKey) > 0 {
		set(appendKey(span, labels.UniqueKey))
	}
	for key := range labels.Keys() {
		set(appendKey(span, key))
	}
	if len(labels.Tag) > 0 {
		set(appendTag(span, r.Topic(), labels.Tag))
		if former := formerTopic(r); former != nil {
			set(appendTag(span, former, labels.Tag))
		}
	}
	if b.Empty() {
		return nil
	}
	x.mu.Lock()
	x.mu.newest = newest{r.StoreMillis(), r.Position()}
	x.mu.Unlock()
	return b.Commit(pebble.NoSync)
}

// Search implements [View]. Times are compared by the millisecond.
func (x *Ordered) Search(q Query, visit func(Candidate) bool) error {
	it, err := x.db.NewIter(nil)
	if err != nil {
		return x.db.Classify(err)
	}
	_, last := x.Newest()
	w := rowWalk{it: it, query: q, visit: visit, before: min(q.Before(), last+1)}
	for span := int64(spanOf(max(w.before-1, 0))); span >= int64(spanOf(q.Start)) && w.before > 0 && !w.done; span-- {
		text := appendSpan(nil, uint32(span))
		if q.TagOf != "" {
			text = appendTag(text, []byte(q.TagOf), []byte(q.Key))
		} else {
			text = appendKey(text, []byte(q.Key))
		}
		if q.Prefix {
			w.searchPrefix(text)
		} else {
			w.searchKey(text, message.Position(span<<spanBits))
		}
	}
	if w.malformed {
		return errors.Join(x.db.Damage(errors.New("a row has no store time")), it.Close())
	}
	return x.db.Classify(cmp.Or(w.err, it.Close()))
}

// rowWalk is one search of the ordered index.
type rowWalk struct {
	it              *pebble.Iterator
	query           Query
	visit           func(Candidate) bool
	before          message.Position // only older messages are still to be visited
	done, malformed bool
	err             error
}

// row reads the row that a move of the iterator led to, if it led to one.
func (w *rowWalk) row(valid bool) (position message.Position, millis int64, ok bool) {
	if !valid {
		w.err = cmp.Or(w.err, w.it.Error()) // The next seek would forget it.
		w.done = w.done || w.err != nil
		return 0, 0, false
	}
	key := w.it.Key()
	value, err := w.it.ValueAndErr()
	if err != nil || len(key) < positionSize || len(value) != 8 {
		w.err, w.malformed, w.done = err, err == nil, true
		return 0, 0, false
	}
	return message.Position(^binary.BigEndian.Uint64(key[len(key)-8:])), int64(binary.BigEndian.Uint64(value)), true
}

func (w *rowWalk) yield(position message.Position) {
	w.before = position
	w.done = !w.visit(Candidate{Position: position})
}

func (w *rowWalk) searchKey(text []byte, spanStart message.Position) {
	text = slices.Clip(text)
	w.it.SetBounds(append(text, endOfText), append(text, endOfText+1))
	atOrBefore := func(p message.Position) (message.Position, int64, bool) {
		return w.row(w.it.SeekGE(appendPosition(text, p)))
	}
	position, millis, ok := atOrBefore(w.before - 1)
	if ok && millis > w.query.UntilMillis {
		// Times never fall along the log, so the window's end is found by halving.
		low, late := spanStart-1, position
		for late-low > 1 && !w.done {
			middle := low + (late-low)/2
			if p, t, found := atOrBefore(middle); found && t > w.query.UntilMillis {
				late = min(p, middle)
			} else {
				low = middle
			}
		}
		if low < spanStart {
			return
		}
		position, millis, ok = atOrBefore(low)
	}
	for ; ok && !w.done; position, millis, ok = w.row(w.it.Next()) {
		if millis < w.query.SinceMillis || position < w.query.Start {
			w.done = true
		} else if position < w.before {
			w.yield(position)
		}
	}
}

// searchPrefix takes the newest candidates from each pass, since the rows are in the order of their keys.
func (w *rowWalk) searchPrefix(text []byte) {
	beyond := slices.Clone(text)
	for beyond[len(beyond)-1] == math.MaxUint8 {
		beyond = beyond[:len(beyond)-1]
	}
	beyond[len(beyond)-1]++
	w.it.SetBounds(text, beyond)
	for q, more := &w.query, true; more && !w.done && w.before > 0; {
		var best []message.Position
		floor := q.Start
		more = false
		keepNewest := func() {
			slices.Sort(best)
			if best = slices.Compact(best); len(best) > prefixBatch {
				best = slices.Delete(best, 0, len(best)-prefixBatch)
				floor, more = best[0], true
			}
		}
		position, millis, ok := w.row(w.it.First())
		for rows := 1; ok; rows++ {
			tooNew, tooOld := position >= w.before, position < floor || millis < q.SinceMillis
			if !tooNew && !tooOld && millis <= q.UntilMillis {
				if best = append(best, position); len(best) == 2*prefixBatch {
					keepNewest()
				}
			}
			// A seek costs many steps, so only now and then does one pass over the rest of a hot key.
			if rows%seekEvery == 0 && (tooNew || tooOld) {
				position, millis, ok = w.row(w.skip(tooOld))
			} else {
				position, millis, ok = w.row(w.it.Next())
			}
		}
		keepNewest()
		for i := len(best) - 1; i >= 0 && !w.done; i-- {
			w.yield(best[i])
		}
	}
}

// skip moves past the present key's rows that have been visited, or past all of them.
func (w *rowWalk) skip(all bool) bool {
	key := w.it.Key()
	text := slices.Clone(key[:len(key)-positionSize])
	if all {
		return w.it.SeekGE(append(text, endOfText+1))
	}
	return w.it.SeekGE(appendPosition(text, w.before-1))
}

// Reach implements [View]. This index lasts as long as the log.
func (*Ordered) Reach() message.Position { return 0 }

// Newest implements [View].
func (x *Ordered) Newest() (millis int64, position message.Position) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.mu.newest.Millis, x.mu.newest.Position
}

// Through implements [View].
func (x *Ordered) Through() commitlog.Mark { return x.through }

// Checkpoint implements [View].
func (x *Ordered) Checkpoint(through commitlog.Mark) (finish func() error, err error) {
	millis, position := x.Newest()
	text, err := json.Marshal(orderedProgress{through, newest{millis, position}})
	if err != nil {
		return nil, err
	}
	return x.db.Flush, x.db.Set([]byte(progressKey), text, pebble.NoSync)
}

// Trim implements [View].
func (x *Ordered) Trim(start message.Position) error {
	if spanOf(start) <= x.trimmed {
		return nil
	}
	x.trimmed = spanOf(start)
	return x.db.DeleteRange(appendSpan(nil, 0), appendSpan(nil, x.trimmed), pebble.NoSync)
}

// Close may drop whatever came after the last finished checkpoint.
func (x *Ordered) Close() error { return x.db.Close() }
