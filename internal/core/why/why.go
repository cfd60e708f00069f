// Package why says what became of a message: its timeline, and for each group an outcome with its
// reason and the next step. It only reads: the records that share the message's unique key, the
// delivery history of their offsets, and who is connected now.
package why

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/offsets"
	"github.com/contrailmq/contrail/internal/core/search"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/receipts"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// Limits on a page.
const (
	pageRecords = 100
	pageBytes   = 2 << 20
	// maxRecordBytes is the largest record that comes along.
	maxRecordBytes = 6 << 20
)

// Search finds records.
type Search interface {
	View(dst []byte, position message.Position) ([]byte, message.Record, error)
	Survey(resumed *protocol.Survey) (*search.Survey, error)
}

// Store is the queues, and the extent of the log.
type Store interface {
	Entries(dst []queues.Entry, q control.Queue, from message.QueueOffset) ([]queues.Entry, store.Bounds, error)
	OldestMillis() (int64, error)
	Imported(message.Position) bool
	Casualties(term string) ([]store.Casualty, error)
}

// State is what is known of topics and groups.
type State interface {
	Topic(name string) *state.Topic
	Group(name string) *control.GroupConfig
	Audience(topic string) []string
	Committers(control.TopicID) []string
	Subscribed(group, topic string) (state.Subscription, bool)
	Habits(group string) state.Habits
}

// History is what consumers did.
type History interface {
	Of(q control.Queue, offset message.QueueOffset) ([]history.Event, error)
	Gaps() []history.Gap
}

// Offsets is where groups are.
type Offsets interface {
	Get(control.GroupQueue) (message.QueueOffset, bool)
	LastPull(control.GroupQueue) (offsets.Pull, bool)
	Flush()
}

// Service is safe for concurrent use.
type Service struct {
	Search  Search
	Store   Store
	State   State
	History History
	Offsets Offsets
	Leases  Leases
	Filters *filter.Cache
	Parked  func(message.Position) (control.Parked, bool, error)
	Online  func(group string) []groups.Online
	// Repeats returns the oldest sends and commits that the record at a position stood for.
	Repeats func(first message.Position, limit int) ([]receipts.Repeat, error)
	// LastReceive returns when a group last asked for leases in a topic, or 0.
	LastReceive func(group string, topic control.TopicID) int64
	// Owner returns the client that has a queue locked, or "".
	Owner      func(key control.GroupQueue, now time.Time) string
	BrokerName string

	past filter.Cache // compiles a filter of the past whatever today's settings say
}

// Trail is a [protocol.Trail], with the status of its record if that is parked.
type Trail struct {
	protocol.Trail
	Status control.Parked
}

// Page is a [protocol.WhyResponse] in the making.
type Page struct {
	Trails       []Trail
	Cursor       string
	OldestMillis int64
	HasTraces    bool
	Removed      []protocol.Removal
	Survey       *protocol.Survey
}

// Explain answers a request with a page of trails.
func (s *Service) Explain(req *protocol.WhyRequest) (Page, error) { return s.explain(s.Search, req) }

func (s *Service) explain(records Search, req *protocol.WhyRequest) (page Page, err error) {
	s.Offsets.Flush()
	in := inquiry{Service: s, Search: records, request: req, now: time.Now(), zone: time.FixedZone("", req.ZoneSeconds)}
	if in.survey, err = records.Survey(req.Survey); err != nil {
		return page, err
	}
	if page.Survey, err = in.survey.Run(in.attempt); err != nil || page.Survey != nil {
		return page, err
	}
	page = in.page
	if t := s.State.Topic(message.TraceTopic); t != nil {
		_, bounds, _ := s.Store.Entries(nil, t.Queue(0), 0) // Traces are an extra.
		page.HasTraces = bounds.End > bounds.First
	}
	page.OldestMillis, err = s.Store.OldestMillis()
	return page, err
}

// inquiry is one request.
type inquiry struct {
	*Service
	Search  Search // hides the service's, which sees every record
	request *protocol.WhyRequest
	survey  *search.Survey
	now     time.Time
	zone    *time.Location
	page    Page
	bytes   int
	told    map[message.Identity]bool
}

func (in *inquiry) attempt() error {
	in.page, in.bytes, in.told = Page{}, 0, make(map[message.Identity]bool)
	if in.request.Term != "" {
		return in.byTerm()
	}
	return in.byPositions()
}

// wanted leaves traces out unless they are asked for, since they carry their messages' keys.
func (in *inquiry) wanted(r message.Record) bool {
	if topic := in.request.Topic; topic != "" {
		return topic == string(r.FirstTopic()) || topic == string(r.Topic())
	}
	return string(r.Topic()) != message.TraceTopic
}

func (in *inquiry) byPositions() error {
	positions := in.request.Positions
	if len(positions) == 0 || len(positions) > pageRecords {
		return fault.Invalid.Errorf("give a message's id or key, or 1 to %d positions", pageRecords)
	}
	for _, position := range positions {
		_, r, err := in.Search.View(nil, position)
		if fault.KindOf(err) == fault.NotFound {
			continue
		}
		if err != nil {
			return err
		}
		st, err := in.load(r.Identity(), r)
		if err == nil {
			err = in.tell(st, position)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *inquiry) byTerm() error {
	term := in.request.Term
	before, err := strconv.ParseUint(cmp.Or(in.request.Cursor, "0"), 10, 63)
	if err != nil {
		return fault.Invalid.Errorf("%.40q is not a cursor that this broker gave; ask again without it", in.request.Cursor)
	}
	if id, ok := message.ParseOffsetID(term); ok && before == 0 {
		_, r, err := in.Search.View(nil, id.Position)
		if err == nil && strings.EqualFold(r.OffsetID().String(), term) && in.wanted(r) {
			err = in.tellOnce(r.Identity(), r, func(*story) bool { return true })
		}
		if gone, ok := errors.AsType[*store.RemovedError](err); ok && gone.ID == id {
			in.noteRemoved(gone)
		}
		if err != nil && fault.KindOf(err) != fault.NotFound {
			return err
		}
	}
	if before == 0 {
		if err := in.noteLost(term); err != nil {
			return err
		}
	}
	var hits []message.Record
	bytes, more := 0, false
	in.survey.Removed = in.noteRemoved
	err = in.survey.ByKey(term, message.Position(before), func(r message.Record) bool {
		if more = len(hits) == pageRecords || bytes >= pageBytes; !more {
			hits, bytes = append(hits, r), bytes+len(r.Bytes())
		}
		return !more
	})
	in.survey.Removed = nil
	for i := 0; i < len(hits) && err == nil; i++ {
		if r := hits[i]; in.wanted(r) {
			// A message belongs to the page that has its newest hit.
			err = in.tellOnce(r.Identity(), r, func(st *story) bool { return before == 0 || !st.hasHitFrom(message.Position(before), in) })
		}
		if full := in.bytes >= pageBytes; i+1 == len(hits) && more || i+1 < len(hits) && full {
			in.page.Cursor = strconv.FormatInt(int64(hits[i].Position()), 10)
			break
		}
	}
	return err
}

func (in *inquiry) tellOnce(id message.Identity, seed message.Record, isNew func(*story) bool) error {
	if in.told[id] {
		return nil
	}
	in.told[id] = id.UniqueKey != ""
	st, err := in.load(id, seed)
	if err != nil || !isNew(st) {
		return err
	}
	return in.tell(st, 0)
}

// tell adds a message's trail to the page. Where it was asked for by position, the caller has the record.
func (in *inquiry) tell(st *story, asked message.Position) (err error) {
	principal := st.principal()
	trail := Trail{protocol.Trail{Position: principal.id.Position, Asked: asked, Events: in.narrate(st)}, principal.status}
	if trail.Groups, err = in.judge(st); err != nil {
		return err
	}
	if asked == 0 && principal.size <= maxRecordBytes {
		if trail.Record, _, err = in.Search.View(nil, trail.Position); fault.KindOf(err) == fault.NotFound {
			return nil // It has just expired.
		}
	}
	const eventBytes = 300
	in.bytes += len(trail.Record) + eventBytes*len(trail.Events)
	for _, g := range trail.Groups {
		in.bytes += eventBytes * (2 + len(g.Events))
	}
	in.page.Trails = append(in.page.Trails, trail)
	return err
}

// at formats a time for the person who asks.
func (in *inquiry) at(millis int64) string {
	return time.UnixMilli(millis).In(in.zone).Format(time.DateTime)
}

// since is at, and how long ago or ahead that is.
func (in *inquiry) since(millis int64) string {
	age := in.now.Sub(time.UnixMilli(millis)).Round(time.Second)
	if age < 0 {
		return in.at(millis) + " (in " + (-age).String() + ")"
	}
	return in.at(millis) + " (" + age.String() + " ago)"
}
