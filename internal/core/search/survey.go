package search

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// Limits on a survey.
const (
	maxSurveyKeys = 2000
	// maxSurveyHits is how many of a key's newest records a scan finds.
	maxSurveyHits = 1001
)

// Survey looks keys up for one request that needs several. Where no index reaches, it scans the
// log once for all of them, a page's time in each request. It is not safe for concurrent use.
type Survey struct {
	// Removed, if set, is told of the records with a key that ByKey passes over, since their topic
	// no longer has them.
	Removed func(*store.RemovedError)

	service *Service
	state   *protocol.Survey
	began   time.Time
}

// Survey resumes a survey or, with nil, begins one.
func (s *Service) Survey(resumed *protocol.Survey) (*Survey, error) {
	s.AwaitAcknowledged()
	if resumed == nil {
		resumed = &protocol.Survey{End: s.Store.End()}
	}
	if len(resumed.Keys) > maxSurveyKeys || slices.ContainsFunc(resumed.Keys, func(k *protocol.SurveyKey) bool { return k == nil || len(k.Hits) > maxSurveyHits }) {
		return nil, fault.Invalid.Errorf("the survey is not one that this broker gave; ask again without it")
	}
	return &Survey{service: s, state: resumed, began: time.Now()}, nil
}

// Run calls attempt until [Survey.ByKey] has had a full answer for all that it asks, so attempt
// must change nothing. If the time is up before, Run returns what the next request resumes.
func (v *Survey) Run(attempt func() error) (unfinished *protocol.Survey, err error) {
	for {
		if err := v.scan(); err != nil {
			return nil, err
		}
		if v.frontier() > 0 {
			return v.state, nil
		}
		if err := attempt(); err != nil || v.frontier() == 0 {
			return nil, err
		}
	}
}

// frontier returns the position from which the scan goes back, or 0 if there is none to do.
func (v *Survey) frontier() (next message.Position) {
	for _, k := range v.state.Keys {
		next = max(next, k.Next)
	}
	return next
}

func hasKey(labels *message.Labels, key string) bool {
	return labels.HasKey(key) || bytes.EqualFold(labels.UniqueKey, []byte(key))
}

// ByKey visits the records of any topic that have a key as a business key or, in either letter
// case, as their unique key; parked ones of every status too. It goes from the newest that lies
// before a position, or from the very newest if that is 0, until visit returns false. The records
// are visit's to keep, and visit must not search.
func (v *Survey) ByKey(key string, before message.Position, visit func(message.Record) bool) error {
	st := v.service.Store
	reader := st.NewReader()
	defer reader.Close()
	var readErr error
	more, read := true, reader.AppendAt
	consider := func(c keyindex.Candidate) bool {
		_, r, err := read(nil, c.Position)
		switch gone, removed := errors.AsType[*store.RemovedError](err); {
		case removed && v.Removed != nil && hasKey(new(gone.Properties.Labels()), key):
			v.Removed(gone)
		case errors.Is(err, store.ErrExpired), errors.Is(err, store.ErrNoMessage):
		case err != nil:
			readErr, more = err, false
		case hasKey(new(r.Properties().Labels()), key) && !v.service.hides(r):
			more = visit(r)
		}
		return more
	}
	query := keyindex.Query{Key: key, UntilMillis: math.MaxInt64, After: keyindex.Candidate{Position: before}}
	reach, err := st.SearchIndexed(query, consider)
	if from := min(reach, query.Before(), v.state.End); err == nil && more && from > st.Start() {
		var hits []message.Position
		hits, err = v.hits(key, from)
		read = reader.AppendClaimed // They have been through the caller's hands.
		for i := 0; i < len(hits) && more; i++ {
			if hits[i] < from && hits[i] >= st.Start() {
				consider(keyindex.Candidate{Position: hits[i]})
			}
		}
		read = reader.AppendAt
	}
	if err == nil && more {
		err = st.SearchKept(query, consider)
	}
	return errors.Join(err, readErr)
}

// hits returns what a scan has found of a key before a position, and asks for one if there was none.
func (v *Survey) hits(key string, from message.Position) ([]message.Position, error) {
	for _, k := range v.state.Keys {
		// A scan that began higher up serves too, unless it was cut short.
		if k.Key == key && (k.From == from || k.From > from && len(k.Hits) < maxSurveyHits) {
			return k.Hits, nil
		}
	}
	if len(v.state.Keys) == maxSurveyKeys {
		return nil, fault.Invalid.Errorf("no index reaches that far, and a scan takes %d keys; ask about fewer messages", maxSurveyKeys)
	}
	v.state.Keys = append(v.state.Keys, &protocol.SurveyKey{Key: key, From: from, Next: from})
	return nil, nil
}

func (v *Survey) scan() error {
	frontier := v.frontier()
	if frontier == 0 {
		return nil
	}
	byHash := make(map[uint32][]*protocol.SurveyKey)
	for _, k := range v.state.Keys {
		hash := keyindex.KeyHash([]byte(k.Key))
		byHash[hash] = append(byHash[hash], k)
	}
	// A stretch is read forwards, and then visited backwards.
	wanted := make(map[message.Position][]*protocol.SurveyKey)
	wants := func(r *message.Record, labels *message.Labels) bool {
		at := r.Position()
		note := func(key []byte) {
			for _, k := range byHash[keyindex.KeyHash(key)] {
				if at < k.Next && hasKey(labels, k.Key) && !slices.Contains(wanted[at], k) && !v.service.hides(*r) {
					wanted[at] = append(wanted[at], k)
				}
			}
		}
		note(labels.UniqueKey)
		for key := range labels.Keys() {
			note(key)
		}
		return wanted[at] != nil
	}
	visit := func(c keyindex.Candidate) bool {
		for _, k := range wanted[c.Position] {
			if len(k.Hits) < maxSurveyHits {
				k.Hits = append(k.Hits, c.Position)
			}
		}
		return true
	}
	cut := false
	err := v.service.Store.ScanLog(store.Scan{Before: frontier, UntilMillis: math.MaxInt64, Wants: wants}, visit, func(p store.Progress) bool {
		clear(wanted)
		v.passed(p)
		cut = v.frontier() == 0 || time.Since(v.began) >= pageTime
		return !cut
	})
	if err == nil && !cut {
		v.passed(store.Progress{})
	}
	return err
}

func (v *Survey) passed(p store.Progress) {
	if v.service.sees == nil {
		v.state.Examined += p.Records
	}
	if p.Millis != 0 {
		v.state.ReachedMillis = p.Millis
	}
	for _, k := range v.state.Keys {
		if k.Next = min(k.Next, p.Position); len(k.Hits) == maxSurveyHits {
			k.Next = 0
		}
	}
}
