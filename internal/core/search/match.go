package search

import (
	"bytes"
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/sql92"
)

// maxGrepped is how far a body is expanded for Grep. No message is larger uncompressed.
const maxGrepped = 16 << 20

// criteria is a request, made ready to be asked of records.
type criteria struct {
	protocol.FindRequest
	where *sql92.Expression
	// id is the term as an offset id, if isID.
	id   message.OffsetID
	isID bool
	// unreadable counts the compressed bodies that Grep could not look into.
	unreadable int
}

func newCriteria(req *protocol.FindRequest) (c criteria, err error) {
	if c.FindRequest = *req; c.UntilMillis == 0 {
		c.UntilMillis = math.MaxInt64
	}
	if c.Term == "" && c.Topic == "" {
		return c, fault.Invalid.Errorf("give a message's id or key, or a topic to browse")
	}
	c.id, c.isID = message.ParseOffsetID(c.Term)
	if c.Where != "" {
		c.where, err = sql92.Compile(c.Where)
	}
	return c, fault.BadFilter.Wrap(err)
}

// inTopic reports whether a record is in a topic, or is a retry or a dead letter of a message that was.
func inTopic(r message.Record, topic string) bool {
	return string(r.Topic()) == topic || string(r.FirstTopic()) == topic && !message.IsGroupTopic(topic)
}

// matches asks the cheap questions first.
func (c *criteria) matches(r message.Record) bool {
	labels, millis := r.Properties().Labels(), r.StoreMillis()
	return c.SinceMillis <= millis && millis <= c.UntilMillis &&
		(c.Topic == "" || inTopic(r, c.Topic)) && (c.Tag == "" || c.Tag == string(labels.Tag)) && c.hasTerm(r, &labels) &&
		(c.where == nil || c.where.Matches(r.Properties())) && (c.Grep == "" || c.hasText(r))
}

func (c *criteria) hasTerm(r message.Record, labels *message.Labels) bool {
	term, unique := []byte(c.Term), labels.UniqueKey
	if c.Prefix {
		for key := range labels.Keys() {
			if bytes.HasPrefix(key, term) {
				return true
			}
		}
		unique = unique[:min(len(unique), len(term))]
	}
	return c.Term == "" || labels.HasKey(c.Term) || bytes.EqualFold(unique, term) || c.isID && r.OffsetID() == c.id
}

// hasText falls back on the stored bytes, because the official Go client marks some plain bodies as compressed.
func (c *criteria) hasText(r message.Record) bool {
	body, err := r.PlainBodyWithin(maxGrepped)
	if err != nil {
		body = r.Body()
	}
	found := bytes.Contains(body, []byte(c.Grep))
	if !found && err != nil {
		c.unreadable++
	}
	return found
}

// shows leaves out a parked message whose copy stands for it. The copy does not if it lies beyond
// the search's window or its end of the log, or if the message was asked for by its id.
func (c *criteria) shows(p *control.Parked, end message.Position) bool {
	return p.Copy == 0 || p.Copy >= end || p.SettledMillis > c.UntilMillis || c.isID && c.id.Position == p.Position
}
