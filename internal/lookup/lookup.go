// Package lookup finds messages in a whole cluster. It is the one place that asks every broker
// and merges the answers; front ends only present what it returns.
//
// Every broker that the name servers list is asked with [protocol.Find], whatever the term looks
// like. The address inside an offset id is never dialled: it may be stale, or anybody's.
//
// Each broker answers newest first, in pages. The merge holds two pages of each search, the one
// being delivered and the next, so memory does not grow with the number of results.
package lookup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/client"
	"github.com/contrailmq/contrail/internal/remoting"
)

// ErrNotServed is the failure of a broker that does not know [protocol.Find].
var ErrNotServed = errors.New("it does not serve find, which only Contrail's brokers do")

// Cluster is what the service needs of a [client.Client].
type Cluster interface {
	Brokers(ctx context.Context) ([]client.Broker, error)
	Route(ctx context.Context, topic string) (client.Route, error)
	Call(ctx context.Context, b client.Broker, req *remoting.Command) (*remoting.Command, error)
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
}

// BrokerReport is one broker's part in a search.
type BrokerReport struct {
	Broker client.Broker
	// Oldest is the time that the broker's data reaches back to. It is zero if there is none.
	Oldest time.Time
	// Unreadable counts the compressed bodies that Grep could not look into.
	Unreadable int
	// Err says why some or all of the broker's messages are missing from the result.
	Err error
}

// Complete reports whether every broker answered.
func (r *Report) Complete() bool {
	return !slices.ContainsFunc(r.Brokers, func(b BrokerReport) bool { return b.Err != nil })
}

// Find delivers the messages that match q, newest first, in runs: it calls deliver before it
// waits for a broker, with a slice that is reused afterwards. [Describe] decodes a message.
//
// A broker's failure does not end the search and is not an error; see [Report.Complete]. The
// error is the query's, the name servers', ctx's, deliver's or [client.ErrNoBroker].
func (s *Service) Find(ctx context.Context, q Query, deliver func([]client.Delivery) error) (Report, error) {
	if err := q.Check(); err != nil {
		return Report{}, err
	}
	brokers, err := s.cluster.Brokers(ctx)
	if err != nil {
		return Report{}, err
	}
	if len(brokers) == 0 {
		return Report{}, client.ErrNoBroker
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
			search := search{s.cluster, b, req, []byte(q.Grep), q.Limit}
			pages := make(chan page)
			streams = append(streams, &stream{pages: pages, report: &report.Brokers[i]})
			searching.Go(func() { search.run(searchCtx, pages) })
		}
	}
	report.Found, err = merge(ctx, streams, q.Limit, deliver)
	if err == nil && report.Found == 0 && q.Topic != "" {
		_, routeErr := s.cluster.Route(ctx, q.Topic)
		report.NoSuchTopic = errors.Is(routeErr, client.ErrNoTopic)
	}
	return report, err
}
