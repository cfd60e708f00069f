// Package lookup finds messages in a whole cluster. It is the one place that asks every broker
// and merges the answers; front ends only present what it returns.
//
// Every broker that the name servers list is asked with [protocol.Find], whatever the term looks
// like. The address inside an offset id is never dialled: it may be stale, or anybody's.
//
// One of Apache's brokers is asked as its own tools ask it.
//
// Each broker answers newest first, in pages. The merge holds two pages of each search, the one
// being delivered and the next, so memory does not grow with the number of results.
//
// [Service.Find] returns records, and [Service.FindMessages] puts the records of one message together.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// Cluster is what the service needs of a [link.Client].
type Cluster interface {
	Brokers(ctx context.Context) ([]link.Broker, error)
	Route(ctx context.Context, topic string) (link.Route, error)
	link.Caller
}

// Service is safe for concurrent use.
type Service struct{ cluster Cluster }

// New returns a service that searches cluster.
func New(cluster Cluster) *Service { return &Service{cluster} }

// Report says how far a search can be trusted.
type Report struct {
	// Found counts the messages delivered.
	Found int
	// Brokers are all that were asked, by name.
	Brokers []BrokerReport
	// NoSuchTopic is set when nothing was found, and no broker has the query's topic.
	NoSuchTopic bool
	// Moved counts the messages that [Service.Missed] left out, since the group has them
	// from another topic.
	Moved int
}

// BrokerReport is one broker's part in a search.
type BrokerReport struct {
	Broker link.Broker
	// Oldest is the time that the broker's data reaches back to. It is zero if there is none.
	Oldest time.Time
	// Start is where its log begins: an offset id that leads before it has expired.
	Start message.Position
	// Examined counts the records that it looked at, and Scanned says that it had to read its log
	// where no index reaches.
	Examined int
	Scanned  bool
	// Unreadable counts the compressed bodies that Grep could not look into.
	Unreadable int
	// Apache is set for one of Apache's brokers, which finds no pending messages.
	Apache bool
	// Err says why some or all of the broker's messages are missing from the result.
	Err error

	cutOff bool // it may have left out some of its hits
}

// Progress says how far one broker's search has got.
type Progress struct {
	Broker   string
	Examined int
	// Reached is the store time that it has gone back to; zero if that is not known yet.
	Reached time.Time
}

func newProgress(broker string, examined int, reachedMillis int64) Progress {
	p := Progress{Broker: broker, Examined: examined}
	if reachedMillis > 0 {
		p.Reached = time.UnixMilli(reachedMillis)
	}
	return p
}

// note takes in what a page says of its broker.
func (b *BrokerReport) note(p *page, progress func(Progress)) {
	b.Err, b.Start = cmp.Or(b.Err, p.err), max(b.Start, p.notes.Start)
	b.Examined, b.Scanned = b.Examined+p.notes.Examined, b.Scanned || p.notes.Scanned
	b.Apache, b.cutOff = b.Apache || p.apache, b.cutOff || p.cutOff
	if p.oldestMillis > 0 {
		b.Oldest = time.UnixMilli(p.oldestMillis)
	}
	if progress != nil {
		progress(newProgress(b.Broker.Name, b.Examined, p.notes.ReachedMillis))
	}
}

// Expired returns the broker that gave out term as an offset id and whose log has expired there, or nil.
func (r *Report) Expired(term string) *BrokerReport {
	id, ok := message.ParseOffsetID(CleanTerm(term))
	for i := range r.Brokers {
		if b := &r.Brokers[i]; ok && b.Broker.Addr == id.Host.String() && id.Position < b.Start {
			return b
		}
	}
	return nil
}

// Find delivers the records that match q, newest first, in runs: it calls deliver before it
// waits for a broker, with a slice that is reused afterwards. [Describe] decodes a message.
//
// A broker's failure does not end the search and is not an error; see [Report.Complete]. The
// error is the query's, the name servers', ctx's, deliver's or [link.ErrNoBroker].
func (s *Service) Find(ctx context.Context, q Query, deliver func([]link.Delivery) error) (Report, error) {
	return s.search(ctx, q, func(streams []*stream, _ []BrokerReport) (int, error) { return merge(ctx, streams, q.Limit, deliver) })
}

// brokersFor checks a query, and returns the brokers to put it to.
func (s *Service) brokersFor(ctx context.Context, q *Query) ([]link.Broker, error) {
	if err := q.Check(); err != nil {
		return nil, err
	}
	brokers, err := s.cluster.Brokers(ctx)
	if err == nil && len(brokers) == 0 {
		err = link.ErrNoBroker
	}
	return brokers, err
}

// search asks every broker, and lets consume read the answers and say how much it found.
func (s *Service) search(ctx context.Context, q Query, consume func([]*stream, []BrokerReport) (int, error)) (Report, error) {
	brokers, err := s.brokersFor(ctx, &q)
	if err != nil {
		return Report{}, err
	}
	searchCtx, cancel := context.WithCancel(ctx)
	var searching sync.WaitGroup
	defer searching.Wait()
	defer cancel()

	report := Report{Brokers: make([]BrokerReport, len(brokers))}
	var streams []*stream
	for i, b := range brokers {
		report.Brokers[i].Broker = b
		for _, req := range q.requests() {
			req.Limit = min(q.Limit, maxPage)
			search := search{s.cluster, b, req}
			pages := make(chan page)
			streams = append(streams, &stream{pages: pages, report: &report.Brokers[i], progress: q.Progress})
			searching.Go(func() { search.run(searchCtx, pages) })
		}
	}
	report.Found, err = consume(streams, report.Brokers)
	if err == nil && report.Found == 0 && q.Topic != "" {
		_, routeErr := s.cluster.Route(ctx, q.Topic)
		report.NoSuchTopic = errors.Is(routeErr, link.ErrNoTopic)
	}
	return report, err
}
