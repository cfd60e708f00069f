package lookup

import (
	"context"
	"slices"
	"sync"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Bounds on what is held while messages are put together.
const (
	maxCopies = 1000 // of one message
	// runBytes is shared by the messages of a run. Beyond it, each keeps only its oldest two records.
	runBytes   = 64 << 20
	maxAwaited = 1 << 14
	// maxUniqueKey keeps a request for copies small. A record with a longer key stands alone.
	maxUniqueKey = 512
)

// FindMessages is [Service.Find] for whole messages: each comes once, with its copies from every
// broker, whichever of its records match. Limit counts messages.
//
// A message takes the place of its oldest matching record. That needs no memory of what has been
// delivered, and a copy that is made meanwhile cannot move it.
func (s *Service) FindMessages(ctx context.Context, q Query, deliver func([]Found) error) (Report, error) {
	return s.search(ctx, q, func(streams []*stream, brokers []BrokerReport) (found int, err error) {
		a := assembler{cluster: s.cluster, query: &q, brokers: brokers, awaited: make(map[identity]place)}
		err = mergeInRuns(ctx, streams, func(run []link.Delivery) error {
			messages, err := a.assemble(ctx, run)
			if q.Limit > 0 {
				messages = messages[:min(len(messages), q.Limit-found)]
			}
			if found += len(messages); len(messages) > 0 {
				err = deliver(messages)
			}
			if err == nil && q.Limit > 0 && found == q.Limit {
				return errEnough
			}
			return err
		})
		return found, err
	})
}

// identity is what the records of one message share. A producer that fills one message object again
// and again keeps its unique key, and only the keys tell those orders apart.
type identity struct{ uniqueKey, topic, keys string }

func identityOf(r message.Record) (id identity, ok bool) {
	key := r.Properties().Get(message.PropertyUniqueKey)
	return identity{string(key), string(r.FirstTopic()), string(r.Properties().Get(message.PropertyKeys))}, len(key) > 0 && len(key) <= maxUniqueKey
}

// family gathers the records of one message.
type family struct {
	records []link.Delivery // the oldest ones, oldest first
	more    int
	// first is the place of the oldest record that matches the query.
	first place
}

// assembler turns the records that match into messages.
type assembler struct {
	cluster Cluster
	query   *Query
	brokers []BrokerReport
	// awaited has the places of messages that are yet to come, so that their newer records cost no request.
	awaited map[identity]place

	// Of the present run.
	families map[identity]*family
	bytes    int
}

func (a *assembler) assemble(ctx context.Context, run []link.Delivery) (messages []Found, err error) {
	a.families, a.bytes = make(map[identity]*family, len(run)), 0
	bodies := make(map[string][]byte, len(run)) // that brokers leave out, by unique key
	var known []protocol.FindKnown
	for i := range run {
		r, at := run[i].Record, placeOf(&run[i])
		id, ok := identityOf(r)
		if first, isAwaited := a.awaited[id]; !ok || isAwaited && first.compare(at) < 0 {
			continue
		}
		delete(a.awaited, id)
		a.families[id] = &family{first: at}
		if _, asked := bodies[id.uniqueKey]; !asked {
			bodies[id.uniqueKey], known = r.Body(), append(known, protocol.FindKnown{UniqueKey: id.uniqueKey, BodyCRC: r.BodyCRC()})
		}
	}
	if err := a.fetchCopies(ctx, known); err != nil {
		return nil, err
	}
	for i := range run {
		id, ok := identityOf(run[i].Record)
		switch f := a.families[id]; {
		case !ok:
			messages = append(messages, Found{Delivery: run[i], match: placeOf(&run[i])})
		case f == nil:
		case f.first == placeOf(&run[i]):
			messages = append(messages, f.message(&run[i], bodies[id.uniqueKey]))
			delete(a.families, id)
		case len(a.awaited) < maxAwaited && f.first.compare(placeOf(&run[len(run)-1])) < 0:
			a.awaited[id] = f.first
		}
	}
	return messages, nil
}

// fetchCopies asks every broker that has not failed. The error is ctx's.
func (a *assembler) fetchCopies(ctx context.Context, known []protocol.FindKnown) error {
	var searching sync.WaitGroup
	defer searching.Wait()
	var streams []stream
	for i := range a.brokers {
		for _, req := range a.query.requests() {
			if b := &a.brokers[i]; b.Err == nil && len(known) > 0 {
				req.CopiesOf = known
				search, pages := search{a.cluster, b.Broker, req}, make(chan page)
				streams = append(streams, stream{pages: pages, report: b})
				searching.Go(func() { search.run(ctx, pages) })
			}
		}
	}
	for _, s := range streams {
		for p := range s.pages {
			s.report.note(&p, a.query.Progress)
			for _, move := range p.notes.Moves {
				if a.query.moved != nil {
					a.query.moved(move)
				}
			}
			slices.Sort(p.notes.Matches)
			for _, d := range p.records {
				_, matches := slices.BinarySearch(p.notes.Matches, d.Record.Position())
				a.add(d, matches)
			}
		}
	}
	return ctx.Err()
}

func (a *assembler) add(d link.Delivery, matches bool) {
	id, _ := identityOf(d.Record)
	f, at := a.families[id], placeOf(&d)
	if f == nil {
		return
	}
	if matches && at.compare(f.first) < 0 {
		f.first = at
	}
	// Every retry waits in a record of its own first, which says nothing that its copy does not.
	if group, _ := d.Record.GroupOf(); len(group) > 0 && isReleased(&d) && !matches {
		return
	}
	i, seen := f.find(at)
	if seen {
		return
	}
	d.Record, _ = message.ParseRecord(slices.Clone(d.Record.Bytes())) // Or it would keep its whole page.
	f.records = slices.Insert(f.records, i, d)
	if a.bytes += len(d.Record.Bytes()); len(f.records) > maxCopies+1 || a.bytes > runBytes && len(f.records) > 2 {
		last := len(f.records) - 1
		a.bytes -= len(f.records[last].Record.Bytes())
		f.records, f.more = slices.Delete(f.records, last, last+1), f.more+1
	}
}

func (f *family) find(at place) (int, bool) {
	return slices.BinarySearchFunc(f.records, at, func(d link.Delivery, at place) int { return placeOf(&d).compare(at) })
}

// message takes the record by which the message was found, and the body of the records that came without.
func (f *family) message(match *link.Delivery, body []byte) Found {
	if i, seen := f.find(placeOf(match)); !seen {
		f.records, f.more = slices.Insert(f.records, i, *match), max(f.more-1, 0)
	}
	best := 0
	for i := range f.records {
		if standing(&f.records[i]) < standing(&f.records[best]) {
			best = i
		}
	}
	m := Found{Delivery: f.records[best], MoreCopies: f.more, match: f.first}
	m.Copies = slices.Delete(f.records, best, best+1)
	if len(m.Record.Body()) == 0 {
		m.Record = m.Record.WithBody(body)
		return m
	}
	// The body that was left out is not the message's, so the copies that have it must show it.
	room := runBytes / maxPage
	for i := range m.Copies {
		if c := &m.Copies[i]; len(c.Record.Body()) == 0 && room >= 0 {
			c.Record, room = c.Record.WithBody(body), room-len(body)
		} else if len(c.Record.Body()) == 0 {
			m.Copies, m.MoreCopies = m.Copies[:i], m.MoreCopies+len(m.Copies)-i
			break
		}
	}
	return m
}
