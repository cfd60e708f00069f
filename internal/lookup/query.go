package lookup

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/sql92"
)

// Query says what to find. A message must meet every field that is set.
type Query struct {
	// Term is an offset id, a unique key or a business key, as the user pasted it. Without one,
	// Topic is browsed.
	Term string
	// Prefix takes Term for the beginning of a key.
	Prefix bool
	// Topic also matches the retries and dead letters of its messages.
	Topic string
	Tag   string
	// Where is an SQL92 condition on the properties.
	Where string
	// Grep is text that the body contains, once it is decompressed. Case matters.
	Grep string
	// Since and Until bound the store time. Both are inclusive.
	Since, Until time.Time
	// Limit is the most messages to return. Zero means all.
	Limit int
	// BodyBytes, unless it is 0, has [Service.Why] leave out the bodies that follow so many bytes of them.
	BodyBytes int
	// Zone is that of the times in the texts of a trail. Nil is the local one.
	Zone *time.Location
	// Progress, if set, is called after each page, from the goroutine that called the search.
	Progress func(Progress)

	// moved, if set, is told of the moves among the copies of what is found.
	moved func(protocol.Move)
}

// Check says what is wrong with the query, if anything.
func (q *Query) Check() error {
	term := CleanTerm(q.Term)
	switch {
	case q.Term != "" && term == "":
		return fmt.Errorf("the term %q is blank; give a message's id or key", q.Term)
	case q.Term == "" && q.Topic == "":
		return errors.New("give a message's id or key, or a topic to browse")
	case q.Term == "" && q.Prefix:
		return errors.New("give the beginning of a key to search by prefix")
	case !utf8.ValidString(q.Term + " " + q.Tag + " " + q.Where + " " + q.Grep):
		return errors.New("the term, the tag, the condition and the text must be UTF-8")
	case len(q.Term)+len(q.Tag) > message.MaxPropertiesLength:
		return fmt.Errorf("no message has an id, key or tag of over %d bytes", message.MaxPropertiesLength)
	case q.Limit < 0:
		return fmt.Errorf("the limit %d is negative", q.Limit)
	case !q.Until.IsZero() && q.Since.After(q.Until):
		return fmt.Errorf("the window ends (%s) before it begins (%s); swap the two times",
			q.Until.Format(time.RFC3339), q.Since.Format(time.RFC3339))
	}
	if q.Where != "" {
		if _, err := sql92.Compile(q.Where); err != nil {
			return err
		}
	}
	if q.Topic != "" {
		return message.CheckTopic(q.Topic)
	}
	return nil
}

func (q *Query) zoneSeconds() int {
	_, east := time.Now().In(cmp.Or(q.Zone, time.Local)).Zone()
	return east
}

// CleanTerm removes what copying from a log or a chat leaves around an id or a key: white space,
// invisible characters and quotes.
func CleanTerm(term string) string {
	return strings.TrimFunc(term, func(r rune) bool {
		return unicode.IsSpace(r) || r == '`' || unicode.In(r, unicode.Cf, unicode.Quotation_Mark)
	})
}

// requests returns the searches that each broker is asked for. A quote can also be part of a key,
// so a term that cleaning changes is looked for both ways.
func (q *Query) requests() []protocol.FindRequest {
	req := protocol.FindRequest{Term: CleanTerm(q.Term), Prefix: q.Prefix, Topic: q.Topic, Tag: q.Tag, Where: q.Where, Grep: q.Grep}
	if !q.Since.IsZero() {
		req.SinceMillis = max(q.Since.UnixMilli(), 0)
	}
	if !q.Until.IsZero() {
		req.UntilMillis = max(q.Until.UnixMilli(), 1) // On the wire, zero is no bound.
	}
	requests := []protocol.FindRequest{req}
	if literal := strings.TrimSpace(q.Term); literal != req.Term {
		req.Term = literal
		requests = append(requests, req)
	}
	return requests
}
