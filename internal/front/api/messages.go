package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	defaultLimit = 50
	maxLimit     = 1000
	maxTrails    = 100
)

type zoned struct {
	Zone string `json:"zone" doc:"The zone of times that have none, and of those inside sentences, such as +08:00; by default the server's"`
}

func (z zoned) now() (time.Time, error) {
	if z.Zone == "" {
		return time.Now(), nil
	}
	// A plus that was not escaped arrives as a space.
	t, err := time.Parse("Z07:00", strings.Replace(z.Zone, " ", "+", 1))
	if err != nil {
		return t, invalidf("the zone %.60q is not Z or an offset such as +08:00", z.Zone)
	}
	_, east := t.Zone()
	return time.Now().In(time.FixedZone("", east)), nil
}

// filters narrow a search.
type filters struct {
	Term   string `json:"term" doc:"An offset id, a unique key or a business key"`
	Prefix bool   `json:"prefix" doc:"Take term for the beginning of a key"`
	Topic  string `json:"topic"`
	Tag    string `json:"tag"`
	Where  string `json:"where" doc:"An SQL92 condition on the properties"`
	Grep   string `json:"grep" doc:"Text in the body, in the same letter case"`
	Since  string `json:"since" doc:"An age such as 2h, a date, a date and time, or epoch milliseconds"`
	Until  string `json:"until" doc:"Like since; a date includes its whole day"`
	zoned
}

func (f *filters) query() (q lookup.Query, _ error) {
	now, err := f.now()
	q = lookup.Query{Term: f.Term, Prefix: f.Prefix, Topic: trimmed(f.Topic), Tag: f.Tag, Where: f.Where, Grep: f.Grep, Zone: now.Location()}
	if f.Since != "" && err == nil {
		q.Since, err = lookup.ParseSince(f.Since, now)
	}
	if f.Until != "" && err == nil {
		q.Until, err = lookup.ParseUntil(f.Until, now)
	}
	return q, err
}

type paging struct {
	Limit  int    `json:"limit" doc:"Up to 1,000; 50 by default"`
	Cursor string `json:"cursor" doc:"The next of the page before"`
}

func (p *paging) size() (int, error) {
	if p.Limit > maxLimit {
		return 0, invalidf("a page has up to %d items, not %d; follow next for more", maxLimit, p.Limit)
	}
	return cmp.Or(p.Limit, defaultLimit), nil
}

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

type inquiry struct {
	Term  string `json:"term" required:"true" doc:"An offset id, a unique key or a business key"`
	Topic string `json:"topic"`
	Group string `json:"group" doc:"Leave the other groups out"`
	Limit int    `json:"limit" doc:"Only the newest; up to 100, which is the default"`
	zoned
}

type trails struct {
	Items   []*lookup.Story `json:"items"`
	More    bool            `json:"more" doc:"The limit left older ones out"`
	Removed []lookup.Gone   `json:"removed" doc:"Messages that match, and that have expired, gone with their topic or been lost to damage"`
	reach
}

func why(c *call, in *inquiry) (out trails, _ error) {
	now, err := in.now()
	if in.Group != "" {
		err = errors.Join(err, message.CheckGroup(in.Group))
	}
	switch {
	case err != nil:
		return out, err
	case in.Term == "":
		return out, invalidf("give a term: a message's offset id, unique key or business key")
	case in.Limit > maxTrails:
		return out, invalidf("up to %d trails are given at once; page through /messages, and ask by offset id", maxTrails)
	}
	q := lookup.Query{Term: in.Term, Topic: trimmed(in.Topic), Limit: cmp.Or(in.Limit, maxTrails), BodyBytes: shownBodies, Zone: now.Location()}
	stories, err := c.lookup.Why(c.ctx, q, in.Group)
	if err == nil && stories.Found == 0 && stories.Complete() {
		// A search says best why there is nothing: an expired id, a topic that does not exist.
		if page, err := c.lookup.FindPage(c.ctx, q, ""); err == nil && page.Found == 0 {
			stories.Report = page.Report
		}
	}
	return trails{list(stories.All), stories.More, list(stories.Gone), reachOf(&stories.Report, q.Term)}, c.searched(&stories.Report, err)
}

type manner struct {
	Republish bool `json:"republish" doc:"Store it in its own topic again, where every group gets it"`
	DryRun    bool `json:"dryRun" doc:"Say what would be sent, and send nothing"`
}

type redelivery struct {
	Term  string `json:"term" required:"true" doc:"An id or a key that one message has"`
	Topic string `json:"topic"`
	Group string `json:"group" required:"true"`
	manner
}

func redeliver(c *call, in *redelivery) (result lookup.Result, _ error) {
	if err := message.CheckGroup(in.Group); err != nil {
		return result, err
	}
	found, err := why(c, &inquiry{Term: in.Term, Topic: in.Topic, Group: in.Group, Limit: 1})
	switch {
	case err != nil:
		return result, err
	case len(found.Items) == 0:
		return result, cmp.Or(c.incomplete(), statusf(http.StatusNotFound, "no message has the id or key %.200q", in.Term))
	case found.More, !found.Complete && slices.Contains(found.Items[0].Keys, lookup.CleanTerm(in.Term)):
		return result, statusf(http.StatusConflict, "several messages match, or may on a broker that failed, so nothing was sent; give the offset id of one")
	}
	how := protocol.RedeliverRequest{Group: in.Group, Republish: in.Republish, DryRun: in.DryRun}
	err = c.lookup.Redeliver(c.ctx, []lookup.Target{found.Items[0].Target()}, how, func(results []lookup.Result) error {
		result = results[0]
		return nil
	})
	switch result.Result {
	case protocol.Refused:
		err = statusf(http.StatusConflict, "nothing was sent: %s", result.Reason)
	case lookup.Uncertain:
		err = statusf(http.StatusGatewayTimeout, "it may or may not have been sent, which its trail tells: %s", result.Reason)
	}
	return result, err
}

type letter struct {
	topicName
	Body       string            `json:"body" doc:"Give this or bodyBase64"`
	BodyBase64 []byte            `json:"bodyBase64"`
	Keys       []string          `json:"keys"`
	Tag        string            `json:"tag"`
	Properties map[string]string `json:"properties"`
	Delay      string            `json:"delay" doc:"Deliver it after this time, such as 500ms, 10m or 3d"`
}

func send(c *call, in *letter) (m lookup.Summary, _ error) {
	delay, ok := lookup.ParseSpan(strings.ToLower(strings.TrimSpace(in.Delay)))
	switch {
	case !ok && in.Delay != "":
		return m, invalidf("the delay %.60q is not a length of time; give a number and its unit, as in 500ms, 10m or 3d", in.Delay)
	case in.Body != "" && len(in.BodyBase64) > 0:
		return m, invalidf("give body or bodyBase64, and not both")
	}
	return c.admin.Send(c.ctx, &admin.Letter{
		Labels: link.Labels{Keys: in.Keys, Tag: in.Tag}, Topic: in.Topic, Body: slices.Concat([]byte(in.Body), in.BodyBase64), Properties: in.Properties, Delay: delay,
	})
}

type placeInQueue struct {
	topicName
	Broker  string              `json:"broker" required:"true"`
	QueueID int32               `json:"queueId" doc:"0 by default"`
	Offset  message.QueueOffset `json:"offset" doc:"0 by default"`
}

func showMessageAt(c *call, in *placeInQueue) (*lookup.Message, error) {
	if in.Broker == "" {
		return nil, invalidf("give the broker that has the queue")
	}
	return c.admin.MessageAt(c.ctx, link.QueueName{Topic: in.Topic, Broker: in.Broker, ID: in.QueueID}, in.Offset)
}

type following struct {
	topicName
	Tag string `json:"tag" doc:"A tag, or several as in A || B"`
}

// sighting has one of its fields. Every message that is sent after the first notice follows.
type sighting struct {
	Message *lookup.Message `json:"message,omitempty"`
	Notice  string          `json:"notice,omitempty" doc:"What is being followed, what failed, or what recovered"`
}

func tail(c *call, in *following, emit func(...sighting) error) error {
	// A tail would wait for a topic to appear, and for a permission to be given.
	if _, err := showTopic(c, &in.topicName); err != nil {
		return err
	}
	return c.cluster.Follow(c.ctx, link.FollowOptions{
		Topic: in.Topic, Tags: link.ParseTagFilter(in.Tag),
		Notice: func(text string) { _ = emit(sighting{Notice: text}) }, // A reader that has gone ends the context.
		Deliver: func(run []link.Delivery) (err error) {
			for i := 0; i < len(run) && err == nil; i++ {
				if r := run[i].Record; len(r.Body()) > freeBody || r.SysFlag()&message.FlagCompressed != 0 {
					err = c.reserve(showingBytes)
				}
				if err == nil {
					err = emit(sighting{Message: lookup.Describe(run[i])})
				}
				c.room.Release()
			}
			return err
		},
	})
}
