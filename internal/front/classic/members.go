package classic

import (
	"bytes"
	"cmp"
	"regexp"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/fault"
)

type heartbeatBody struct {
	ClientID  string `json:"clientID"`
	Producers []struct {
		Group string `json:"groupName"`
	} `json:"producerDataSet"`
	Consumers []struct {
		Group         string             `json:"groupName"`
		Type          string             `json:"consumeType"`
		Model         string             `json:"messageModel"`
		From          string             `json:"consumeFromWhere"`
		Subscriptions []subscriptionBody `json:"subscriptionDataSet"`
	} `json:"consumerDataSet"`
}

// subscriptionBody leaves out subVersion: it changes when the filter does not, and its unit
// differs between clients.
type subscriptionBody struct {
	Topic      string `json:"topic"`
	Expression string `json:"subString"`
	Language   string `json:"expressionType"`
	Class      bool   `json:"classFilterMode"`
}

func (b *subscriptionBody) filter() control.Filter {
	if b.Class {
		return control.Filter{Language: filter.Class}
	}
	return control.Filter{Language: cmp.Or(b.Language, filter.Tags), Expression: b.Expression}
}

var starts = map[string]control.Start{
	"CONSUME_FROM_FIRST_OFFSET": control.StartFirst,
	"CONSUME_FROM_LAST_OFFSET":  control.StartLast,
	"CONSUME_FROM_TIMESTAMP":    control.StartTime,
}

// goTagSet is where the official Go client copies tags into its JSON without escaping them.
var goTagSet = regexp.MustCompile(`(?s)"tagsSet":\[.*?\],"codeSet":`)

func parseHeartbeat(body []byte) (h heartbeatBody, err error) {
	if err = parseBody(body, &h); err == nil || !bytes.Contains(body, []byte(`"tagsSet":[`)) {
		return h, err
	}
	h = heartbeatBody{}
	err = parseBody(goTagSet.ReplaceAllLiteral(body, []byte(`"codeSet":`)), &h)
	return h, err
}

// heartbeat serves every group of a client instance, so one that is refused must not stop the others:
// after a failed heartbeat, Java takes the broker for too old for SQL92.
func (s *session) heartbeat(req *request) (response, error) {
	h, err := parseHeartbeat(req.Body)
	if err != nil {
		return response{}, err
	}
	now := time.Now()
	s.introduced = true
	s.greetings.note(s.conn, h.ClientID, &req.Header)
	s.clients.Add([]byte(h.ClientID), s.conn, now)
	for _, p := range h.Producers {
		s.Parked.Producers.Add([]byte(p.Group), s, now)
	}
	var failure, refusal error
	joined := false
	for _, c := range h.Consumers {
		m := &control.Member{
			Group: c.Group, Client: h.ClientID, Start: starts[c.From],
			Broadcasting: c.Model == "BROADCASTING", Polls: c.Type == "CONSUME_ACTIVELY",
		}
		for _, sub := range c.Subscriptions {
			m.Subscriptions = append(m.Subscriptions, control.Subscription{Topic: sub.Topic, Filter: sub.filter()})
		}
		switch err := s.join(req.caller, m, now); {
		case err == nil:
			joined = true
		case kindOf(err) == fault.NoGroup: // Its pulls will say why.
		case kindOf(err) == fault.Invalid || kindOf(err) == fault.Forbidden:
			refusal = cmp.Or(refusal, err)
		default:
			failure = cmp.Or(failure, err)
		}
	}
	if refusal != nil && joined {
		s.Log.Warn("refused one of a client's groups", "peer", s.conn.RemoteAddr(), "client", h.ClientID, "reason", refusal)
		return response{remark: refusal.Error()}, failure
	}
	return response{}, cmp.Or(failure, refusal)
}

// asInJSON returns a client id as a heartbeat gives it: each byte that is not UTF-8 becomes U+FFFD.
func asInJSON(client string) string { return string([]rune(client)) }

func (s *session) unregister(req *request) (response, error) {
	if client, group := req.Text("clientID"), req.OptionalText("consumerGroup"); group != "" {
		if err := req.caller.Check(access.Sub, access.Group(group)); err != nil {
			return response{}, err
		}
		s.leave(group, asInJSON(client))
		s.dropPulls(group)
	}
	s.Parked.Producers.Remove(req.OptionalText("producerGroup"), s)
	return response{}, req.Err()
}

func (s *session) listMembers(req *request) (response, error) {
	return withMembers(req, s.Members.List)
}

func withMembers(req *request, list func(group string) []string) (response, error) {
	group := req.Text("consumerGroup")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	ids := list(group)
	if len(ids) == 0 {
		return response{}, fault.NotFound.Errorf("the group %.200q has no members", group)
	}
	return withJSON(map[string][]string{"consumerIdList": ids})
}

// checkSubscription lets a Java consumer fail at its start, and not at every pull.
func (s *session) checkSubscription(req *request) (response, error) {
	var body struct {
		Subscription *subscriptionBody `json:"subscriptionData"`
	}
	if err := parseBody(req.Body, &body); err != nil {
		return response{}, err
	}
	if body.Subscription == nil {
		return response{}, fault.Invalid.Errorf("the request has no subscriptionData to check")
	}
	return response{}, s.Filters.Get(body.Subscription.filter()).Err
}
