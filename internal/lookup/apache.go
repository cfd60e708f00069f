package lookup

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/sql92"
)

const (
	// apacheCap is the smaller of the caps that Apache's broker puts on an answer, without a word.
	apacheCap = 32
	// Bounds on one search of an Apache broker, which is asked topic by topic.
	apacheTopics = 2000
	apacheBytes  = 64 << 20
)

// apacheSearch answers a [protocol.FindRequest] in one page, from the requests of Apache's tools.
// Its index nominates by hash and second, so every record is checked here.
type apacheSearch struct {
	*search
	where  *sql92.Expression
	hits   map[message.Position]message.Record
	bytes  int
	cutOff bool
}

func (s *search) fetchFromApache(ctx context.Context, p *page) (err error) {
	req := &s.request
	if req.Term == "" || req.Prefix {
		return fmt.Errorf("%w; Apache's can be searched only by a whole id or key", link.ErrNotServed)
	}
	a := apacheSearch{search: s, hits: make(map[message.Position]message.Record)}
	if req.Where != "" {
		if a.where, err = sql92.Compile(req.Where); err != nil {
			return err
		}
	}
	err = a.gather(ctx)
	for position, r := range a.hits {
		if a.matches(r) {
			p.records, p.notes.Matches = append(p.records, link.Delivery{Broker: s.broker.Name, Record: r}), append(p.notes.Matches, position)
		}
	}
	slices.SortFunc(p.records, func(x, y link.Delivery) int { return placeOf(&y).compare(placeOf(&x)) })
	p.apache, p.cutOff = true, a.cutOff
	return err
}

func (a *apacheSearch) gather(ctx context.Context) error {
	if id, ok := message.ParseOffsetID(a.request.Term); ok && id.Host.String() == a.broker.Addr {
		fields := remoting.Fields{}.WithInt("offset", int64(id.Position)).With("topic", a.request.Topic)
		// It refuses an offset where there is no message, or answers with whatever bytes lie there.
		if resp, err := a.cluster.Call(ctx, a.broker, remoting.NewRequest(protocol.ViewMessageByID, fields, nil)); err == nil {
			if r, err := message.ParseRecord(resp.Body); err == nil && r.OffsetID() == id {
				a.hits[id.Position] = r
				return nil
			}
		}
	}
	topics, err := a.topics(ctx)
	for _, topic := range topics {
		if err == nil {
			err = a.query(ctx, topic, a.request.Term, "K")
		}
		if err == nil {
			err = a.query(ctx, topic, strings.ToUpper(a.request.Term), "U")
		}
	}
	if link.HasCode(err, protocol.NotSupported) {
		return link.ErrNotServed
	}
	return err
}

func (a *apacheSearch) topics(ctx context.Context) ([]string, error) {
	if a.request.Topic != "" {
		return []string{a.request.Topic}, nil
	}
	var all protocol.TopicTable
	if err := link.Exchange(ctx, a.cluster, a.broker, remoting.NewRequest(protocol.GetAllTopics, nil, nil), &all); err != nil {
		return nil, err
	}
	if delete(all.TopicConfigTable, message.TraceTopic); len(all.TopicConfigTable) > apacheTopics {
		return nil, fmt.Errorf("it is Apache's, and has over %d topics to ask one by one; name the topic", apacheTopics)
	}
	return slices.Collect(maps.Keys(all.TopicConfigTable)), nil
}

// query gets past the cap by asking again for what is no newer than the oldest hit. That fails
// where one second has more hits than the cap. It sends no _UNIQUE_KEY_QUERY, which 4.9 leaves out
// of the signature that it expects.
func (a *apacheSearch) query(ctx context.Context, topic, key, indexType string) error {
	seen := make(map[message.Position]bool)
	for until := cmp.Or(a.request.UntilMillis, math.MaxInt64); ; {
		fields := remoting.Fields{}.With("topic", topic).With("key", key).With("indexType", indexType).WithInt("maxNum", 2*apacheCap).
			WithInt("beginTimestamp", max(a.request.SinceMillis-1000, 0)).WithInt("endTimestamp", until)
		resp, err := a.cluster.Call(ctx, a.broker, remoting.NewRequest(protocol.QueryMessage, fields, nil))
		if link.HasCode(err, protocol.QueryNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		count, before := 0, len(seen)
		for r, err := range message.Records(resp.Body) {
			if err != nil {
				return unreadable(err)
			}
			count, until, seen[r.Position()], a.hits[r.Position()] = count+1, min(until, r.StoreMillis()), true, r
		}
		if count < apacheCap {
			return nil
		}
		if a.bytes += len(resp.Body); len(seen) == before || a.bytes > apacheBytes {
			a.cutOff = true
			return nil
		}
	}
}

func (a *apacheSearch) matches(r message.Record) bool {
	req, labels := &a.request, r.Properties().Labels()
	hasText := func() bool {
		body, err := r.PlainBody()
		if err != nil {
			body = r.Body()
		}
		return bytes.Contains(body, []byte(req.Grep))
	}
	return (labels.HasKey(req.Term) || strings.EqualFold(string(labels.UniqueKey), req.Term) || strings.EqualFold(r.OffsetID().String(), req.Term)) &&
		(req.Topic == "" || req.Topic == string(r.Topic()) || req.Topic == string(r.FirstTopic())) &&
		(req.Tag == "" || req.Tag == string(labels.Tag)) &&
		req.SinceMillis <= r.StoreMillis() && r.StoreMillis() <= cmp.Or(req.UntilMillis, math.MaxInt64) &&
		(a.where == nil || a.where.Matches(r.Properties())) && (req.Grep == "" || hasText())
}
