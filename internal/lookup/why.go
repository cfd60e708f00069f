package lookup

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Stories is the answer to [Service.Why].
type Stories struct {
	Report
	// All are the newest that match, oldest first. More says that the limit left some out.
	All  []*Story
	More bool
	// Gone match too, but their brokers no longer have them.
	Gone []Gone
}

// Why asks every broker what became of the messages that match q's term and topic, in one group
// or, with "", in all. q.Limit must be set. Errors are as for [Service.Find].
func (s *Service) Why(ctx context.Context, q Query, group string) (stories Stories, err error) {
	brokers, err := s.brokersFor(ctx, &q)
	if err != nil {
		return stories, err
	}
	inquiries := make([]inquiry, len(brokers))
	stories.Brokers = make([]BrokerReport, len(brokers))
	var asking sync.WaitGroup
	q.Progress = inTurn(q.Progress)
	for i, b := range brokers {
		stories.Brokers[i].Broker = b
		inquiries[i] = inquiry{cluster: s.cluster, report: &stories.Brokers[i], bodies: bodyAllowance{limit: q.BodyBytes}}
		asking.Go(func() { stories.Brokers[i].Err = inquiries[i].run(ctx, &q, group) })
	}
	if asking.Wait(); ctx.Err() != nil {
		return stories, ctx.Err()
	}
	var traced []link.Broker
	for i := range inquiries {
		stories.Gone = append(stories.Gone, inquiries[i].gone...)
		if stories.All = append(stories.All, inquiries[i].stories...); inquiries[i].hasTraces {
			traced = append(traced, brokers[i])
		}
	}
	stories.All = mergeStories(stories.All)
	if extra := len(stories.All) - q.Limit; extra > 0 {
		stories.All, stories.More = stories.All[extra:], true
	}
	bodies := bodyAllowance{limit: q.BodyBytes}
	for _, story := range slices.Backward(stories.All) {
		s.addTraces(ctx, story, traced)
		s.addCopies(ctx, story, q.Progress)
		bodies.admit(story.Message)
	}
	stories.Found = len(stories.All)
	return stories, ctx.Err()
}

// inTurn lets several goroutines report progress.
func inTurn(progress func(Progress)) func(Progress) {
	var mu sync.Mutex
	return func(p Progress) {
		mu.Lock()
		defer mu.Unlock()
		if progress != nil {
			progress(p)
		}
	}
}

// addCopies describes the message as a search does. A broker that fails has been reported already.
func (s *Service) addCopies(ctx context.Context, story *Story, progress func(Progress)) {
	story.Copies = []Copy{}
	moved := make(moves)
	_, _ = s.FindMessages(ctx, Query{Term: story.OffsetID, Limit: 1, Progress: progress, moved: moved.add}, func(found []Found) error {
		if m := DescribeFound(&found[0]); m.OffsetID == story.OffsetID {
			story.Message = m
		}
		return nil
	})
	story.noteMoves(moved)
	story.noteSource()
}

// inquiry is one broker's part in [Service.Why].
type inquiry struct {
	cluster   Cluster
	report    *BrokerReport
	stories   []*Story
	gone      []Gone
	hasTraces bool
	bodies    bodyAllowance
}

func (in *inquiry) run(ctx context.Context, q *Query, group string) error {
	for _, term := range slices.Compact([]string{CleanTerm(q.Term), strings.TrimSpace(q.Term)}) {
		req := protocol.WhyRequest{Term: term, Topic: q.Topic, Group: group, ZoneSeconds: q.zoneSeconds()}
		for first := true; len(in.stories) <= q.Limit && (first || req.Cursor != ""); first = false {
			resp, err := askWhy(ctx, in.cluster, in.report.Broker, req, q.Progress)
			if errors.Is(err, link.ErrNotServed) {
				return in.runOnApache(ctx, q, group)
			} else if err != nil {
				return err
			}
			if resp.Cursor != "" && resp.Cursor == req.Cursor {
				return errNoProgress
			}
			if req.Cursor, in.hasTraces = resp.Cursor, resp.HasTraces; resp.OldestMillis > 0 {
				in.report.Oldest = time.UnixMilli(resp.OldestMillis)
			}
			for _, r := range resp.Removed {
				in.gone = append(in.gone, newGone(in.report.Broker.Name, r))
			}
			for i := range resp.Trails {
				if err := in.add(ctx, &resp.Trails[i]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (in *inquiry) add(ctx context.Context, t *protocol.Trail) error {
	b := in.report.Broker
	if slices.ContainsFunc(in.stories, func(s *Story) bool { return s.position == t.Position }) {
		return nil
	}
	if t.Record == nil {
		resp, err := in.cluster.Call(ctx, b, remoting.NewRequest(protocol.ViewMessageByID, remoting.Fields{}.WithInt("offset", int64(t.Position)), nil))
		if err != nil {
			return err
		}
		t.Record = resp.Body
	}
	record, err := message.ParseRecord(t.Record)
	if err != nil {
		return unreadable(err)
	}
	m := Describe(link.Delivery{Broker: b.Name, Record: record, Parked: t.Parked})
	m.Topic = string(record.FirstTopic())
	in.stories = append(in.stories, newStory(m, b, t))
	in.bodies.admit(m)
	return nil
}

// askWhy repeats a request for as long as the broker is scanning for its answer. progress may be nil.
func askWhy(ctx context.Context, cluster Cluster, b link.Broker, req protocol.WhyRequest, progress func(Progress)) (resp protocol.WhyResponse, err error) {
	for {
		resp = protocol.WhyResponse{}
		if err := link.CallJSON(ctx, cluster, b, protocol.Why, &req, &resp); err != nil || resp.Survey == nil {
			return resp, err
		}
		if req.Survey = resp.Survey; progress != nil {
			progress(newProgress(b.Name, req.Survey.Examined, req.Survey.ReachedMillis))
		}
	}
}
