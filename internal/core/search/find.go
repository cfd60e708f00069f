package search

import (
	"errors"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// Limits on a page.
const (
	pageMessages = 1000
	pageBytes    = 4 << 20
	// pageTime ends a page on which little matches. The caller then has progress to show, and a
	// search that it has given up costs no more.
	pageTime = 200 * time.Millisecond
	// hiddenTime ends a page among records that its caller may not read. It is long, since the
	// cursor then tells that there are some.
	hiddenTime = 3 * time.Second
)

// Page describes the records that were found.
type Page struct {
	// Cursor is empty on the last page.
	Cursor string
	// OldestMillis is the time that the log reaches back to, or 0.
	OldestMillis int64
	// Parked has the status of each record that is in no queue.
	Parked []control.Parked
	protocol.FindNotes
}

// paging is a gathering that remembers where it got to.
type paging struct {
	gathering
	cursor
	criteria criteria
	notes    protocol.FindNotes
	began    time.Time
	// pace is set for a search that may read much more than it finds.
	pace *store.Pace
	cut  bool // the page ended before the search did
	// sees is nil if the caller may read every record.
	sees func(message.Record) bool
}

func (p *paging) isFull() bool { return p.count >= p.limit || time.Since(p.began) >= pageTime }

// isAhead reports whether the search has yet to pass a position.
func (p *paging) isAhead(position message.Position) bool { return position < p.after.Position }

// visit deals with at least one candidate on each page, however slow.
func (p *paging) visit(c keyindex.Candidate) bool {
	if !p.isAhead(c.Position) {
		return true
	}
	if p.sees != nil && p.isHidden(c.Position) {
		if p.cut = time.Since(p.began) >= hiddenTime; p.cut {
			p.after = c
		}
	} else if p.cut = p.notes.Examined > 0 && p.isFull() || !p.consider(c.Position); !p.cut {
		p.after, p.notes.ReachedMillis = c, p.lastMillis
		p.notes.Examined++
	}
	if p.pace != nil {
		p.pace.Step()
	}
	return !p.cut
}

// isHidden leaves a failure to read for [gathering.consider] to meet.
func (p *paging) isHidden(position message.Position) bool {
	out, r, err := p.reader.AppendAt(p.out, position)
	if err != nil {
		return errors.Is(err, store.ErrExpired)
	}
	p.out, p.lastMillis = out[:len(p.out)], r.StoreMillis()
	return !p.sees(r)
}

// passed follows a scan of the log.
func (p *paging) passed(progress store.Progress) bool {
	p.notes.Scanned = true
	if p.sees == nil {
		p.notes.Examined += progress.Records
	}
	if progress.Millis != 0 {
		p.notes.ReachedMillis = progress.Millis
	}
	if progress.Position > 0 && p.isAhead(progress.Position) {
		p.after = keyindex.Candidate{Position: progress.Position}
	}
	p.cut = progress.Position > 0 && p.isFull()
	return !p.cut
}

// Find appends a page of records to dst.
func (s *Service) Find(dst []byte, req *protocol.FindRequest) (_ []byte, page Page, err error) {
	s.AwaitAcknowledged()
	p := &paging{began: time.Now(), sees: s.sees}
	if p.criteria, err = newCriteria(req); err != nil {
		return dst, page, err
	}
	if req.Cursor == "" {
		p.end = s.Store.End()
		p.after.Position = p.end
	} else if p.cursor, err = parseCursor(req.Cursor); err != nil {
		return dst, page, err
	}
	c := &p.criteria
	p.gathering = gathering{
		reader: s.Store.NewReader(), parked: s.Parked, out: dst, limit: pageMessages, maxBytes: pageBytes,
		matches: c.matches, shows: func(status *control.Parked) bool { return c.shows(status, p.end) },
	}
	defer p.reader.Close()
	if c.Limit > 0 {
		p.limit = min(c.Limit, pageMessages)
	}
	if c.Where != "" || c.Grep != "" || c.Term == "" {
		p.pace = new(s.Store.NewPace())
	}
	query := keyindex.Query{Key: c.Term, Prefix: c.Prefix, SinceMillis: c.SinceMillis, UntilMillis: c.UntilMillis, After: p.after}
	switch {
	case len(c.CopiesOf) > 0:
		err = s.findCopies(p)
	case c.Term != "":
		err = s.findTerm(p, query)
	case c.Tag != "":
		query.Key, query.TagOf, query.Prefix = c.Tag, c.Topic, false
		err = s.Store.Search(query, p.visit, p.passed)
	default:
		err = s.browse(p)
	}
	if err = errors.Join(err, p.err); err != nil {
		return dst, page, err
	}
	if p.page++; p.cut {
		page.Cursor = p.encode()
	}
	page.Parked, page.FindNotes = p.statuses, p.notes
	page.Start, page.Unreadable = s.Store.Start(), c.unreadable
	page.OldestMillis, err = s.Store.OldestMillis()
	return p.out, page, err
}

// findTerm merges the message that the term names as an offset id, if any, into the index's candidates.
func (s *Service) findTerm(p *paging, query keyindex.Query) error {
	id, named := p.criteria.id, p.criteria.isID
	if named = named && p.isAhead(id.Position); named {
		_, _, err := s.View(nil, id.Position)
		if named = err == nil; !named && fault.KindOf(err) != fault.NotFound {
			return err
		}
	}
	visitNamed := func(from message.Position) bool {
		return !named || id.Position < from || p.visit(keyindex.Candidate{Position: id.Position})
	}
	err := s.Store.Search(query,
		func(c keyindex.Candidate) bool { return visitNamed(c.Position+1) && p.visit(c) },
		func(progress store.Progress) bool { return visitNamed(progress.Position) && p.passed(progress) })
	if !p.cut {
		visitNamed(0)
	}
	return err
}
