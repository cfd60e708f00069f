package search

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
)

// Limits on a page.
const (
	pageMessages = 1000
	pageBytes    = 4 << 20
	// pageReadBytes ends a page on which little matches.
	pageReadBytes = 32 << 20
)

// Find asks for a page of messages, newest first. They meet every field that is set.
type Find struct {
	// Term is an offset id, a unique key in either letter case, or a business key. Without one,
	// the topic is browsed.
	Term, Topic, Tag string
	// SinceMillis and UntilMillis are inclusive. Zero is no bound.
	SinceMillis, UntilMillis int64
	Limit                    int
	// Cursor is that of the page before.
	Cursor string
}

// Page describes the records that were found.
type Page struct {
	// Cursor is empty on the last page.
	Cursor string
	// OldestMillis is the time that the log reaches back to, or 0.
	OldestMillis int64
	// Parked has the status of each record that is in no queue.
	Parked []control.Parked
}

func (f *Find) matches(r message.Record) bool {
	labels, millis := r.Properties().Labels(), r.StoreMillis()
	switch {
	case millis < f.SinceMillis, millis > f.UntilMillis,
		f.Topic != "" && f.Topic != string(r.Topic()), f.Tag != "" && f.Tag != string(labels.Tag):
		return false
	case f.Term == "", labels.HasKey(f.Term), bytes.EqualFold(labels.UniqueKey, []byte(f.Term)):
		return true
	}
	return strings.EqualFold(r.OffsetID().String(), f.Term)
}

// shows leaves out a parked message whose copy stands for it, unless it was asked for by its id.
func (f *Find) shows(p *control.Parked) bool {
	id, named := message.ParseOffsetID(f.Term)
	return p.Copy == 0 || named && id.Position == p.Position
}

// paging is a gathering that remembers where it got to.
type paging struct {
	gathering
	// after is the last candidate dealt with. Positions never change, so it stays a valid cursor.
	after keyindex.Candidate
	cut   bool // the page ended before the search did
}

func (p *paging) visit(c keyindex.Candidate) bool {
	if p.cut = p.count >= p.limit || p.readBytes >= pageReadBytes || !p.consider(c.Position); !p.cut {
		p.after = c
	}
	return !p.cut
}

// isAhead reports whether the search has yet to pass a position.
func (p *paging) isAhead(position message.Position) bool {
	return p.after == keyindex.Candidate{} || position < p.after.Position
}

// Find appends a page of records to dst.
func (s *Service) Find(dst []byte, f Find) (_ []byte, page Page, err error) {
	if f.UntilMillis == 0 {
		f.UntilMillis = math.MaxInt64
	}
	if f.Limit <= 0 || f.Limit > pageMessages {
		f.Limit = pageMessages
	}
	s.AwaitAcknowledged()
	p := paging{gathering: gathering{
		reader: s.Store.NewReader(), parked: s.Parked, out: dst, limit: f.Limit, maxBytes: pageBytes, matches: f.matches, shows: f.shows,
	}}
	defer p.reader.Close()
	if p.after, err = parseCursor(f.Cursor); err != nil {
		return dst, page, err
	}
	query := keyindex.Query{SinceMillis: f.SinceMillis, UntilMillis: f.UntilMillis, After: p.after}
	switch {
	case f.Term != "":
		query.Hash = keyindex.KeyHash([]byte(f.Term))
		err = s.findTerm(&p, query, f.Term)
	case f.Topic == "":
		err = fault.Invalid.Errorf("give a message's id or key, or a topic to browse")
	case f.Tag != "":
		query.Hash = keyindex.TagHash([]byte(f.Topic), []byte(f.Tag))
		err = s.Store.SearchIndex(query, p.visit)
	default:
		err = s.browse(&p, &f)
	}
	if err = errors.Join(err, p.err); err != nil {
		return dst, page, err
	}
	if p.cut {
		page.Cursor = fmt.Sprintf("%d.%d", p.after.Position, p.after.Entry)
	}
	page.Parked = p.statuses
	page.OldestMillis, err = s.Store.OldestMillis()
	return p.out, page, err
}

// findTerm merges the message that the term names as an offset id, if any, into the index's candidates.
func (s *Service) findTerm(p *paging, query keyindex.Query, term string) error {
	id, named := message.ParseOffsetID(term)
	if named = named && p.isAhead(id.Position); named {
		_, _, err := s.View(nil, id.Position)
		if named = err == nil; !named && fault.KindOf(err) != fault.NotFound {
			return err
		}
	}
	visitNamed := func(beyond message.Position) bool {
		return !named || id.Position <= beyond || !p.isAhead(id.Position) || p.visit(keyindex.Candidate{Position: id.Position})
	}
	err := s.Store.SearchIndex(query, func(c keyindex.Candidate) bool { return visitNamed(c.Position) && p.visit(c) })
	if !p.cut {
		visitNamed(-1)
	}
	return err
}

func parseCursor(text string) (keyindex.Candidate, error) {
	if text == "" {
		return keyindex.Candidate{}, nil
	}
	first, second, _ := strings.Cut(text, ".")
	position, positionErr := strconv.ParseUint(first, 10, 63)
	entry, entryErr := strconv.ParseUint(second, 10, 32)
	if positionErr != nil || entryErr != nil {
		return keyindex.Candidate{}, fault.Invalid.Errorf("%.40q is not a cursor that this broker gave; search again without it", text)
	}
	return keyindex.Candidate{Position: message.Position(position), Entry: uint32(entry)}, nil
}
