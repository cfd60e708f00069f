package api

import "github.com/contrailmq/contrail/internal/lookup"

// reach is how far a search can be trusted.
type reach struct {
	Searched    []searchedBroker `json:"searched"`
	Complete    bool             `json:"complete" doc:"Every broker answered in full"`
	NoSuchTopic bool             `json:"noSuchTopic,omitempty"`
	Expired     bool             `json:"expired,omitempty" doc:"The term is an offset id in a part of the log that has been deleted"`
}

type searchedBroker struct {
	Broker     string           `json:"broker"`
	OldestTime lookup.Timestamp `json:"oldestTime,omitempty" doc:"How far its data reaches back"`
	Scanned    bool             `json:"scanned,omitempty" doc:"It read its log, since no index covers the search"`
	Unreadable int              `json:"unreadable,omitempty" doc:"Compressed bodies that grep could not look into"`
	Apache     bool             `json:"apache,omitempty" doc:"It is Apache's, whose index may lack messages"`
}

func reachOf(report *lookup.Report, term string) reach {
	r := reach{[]searchedBroker{}, report.Complete(), report.NoSuchTopic, report.Found == 0 && report.Expired(term) != nil}
	for _, b := range report.Brokers {
		if b.Err == nil {
			r.Searched = append(r.Searched, searchedBroker{b.Broker.Name, lookup.Timestamp(max(b.Oldest.UnixMilli(), 0)), b.Scanned, b.Unreadable, b.Apache})
		}
	}
	return r
}

type search struct {
	filters
	paging
}

func (s *search) query() (lookup.Query, error) {
	q, err := s.filters.query()
	if err == nil {
		q.Limit, err = s.size()
	}
	return q, err
}

type messagePage struct {
	Items []*lookup.Message `json:"items"`
	Next  string            `json:"next,omitempty" doc:"Absent on the last page"`
	reach
}

func findMessages(c *call, in *search) (out messagePage, _ error) {
	q, err := in.query()
	if err != nil {
		return out, err
	}
	page, err := c.lookup.FindPage(c.ctx, q, in.Cursor)
	return messagePage{list(page.Items), page.Next, reachOf(&page.Report, q.Term)}, c.searched(&page.Report, err)
}

func exportMessages(c *call, in *filters, emit func(...*lookup.Message) error) error {
	q, err := in.query()
	if err != nil {
		return err
	}
	report, err := c.lookup.FindMessages(c.ctx, q, func(run []lookup.Found) (err error) {
		for i := 0; i < len(run) && err == nil; i++ {
			err = emit(lookup.DescribeFound(&run[i]))
		}
		return err
	})
	return c.searched(&report, err)
}
