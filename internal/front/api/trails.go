package api

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const maxTrails = 100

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
