package api

import (
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
)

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
