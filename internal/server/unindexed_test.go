package server

import (
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func TestWhyAndRedeliverNeedNoIndex(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.ok(b.call(protocol.UpdateGroup, `{"groupName":"G"}`))
		sent := b.send("m", "KEYS=k", "UNIQ_KEY=AB")
		b.ok(b.pull(0))
		b.sendBack(sent.position(), -1)
		service := lookup.New(b.cluster())
		stories, err := service.Why(t.Context(), lookup.Query{Term: "k", Limit: 10}, "G")
		check(t, err)
		expect(t, "stories", len(stories.All), 1)
		expect(t, "outcome", stories.All[0].Groups[0].Outcome, protocol.OutcomeDeadLettered)
		for _, want := range []string{protocol.Redelivered, protocol.AlreadyRedelivered} {
			how := protocol.RedeliverRequest{Group: "G", Republish: true, Once: true}
			check(t, service.Redeliver(t.Context(), []lookup.Target{stories.All[0].Target()}, how, func(results []lookup.Result) error {
				expect(t, results[0].Reason, results[0].Result, want)
				return nil
			}))
		}
	})
}

func TestASurveysPositionsAreOnlyClaims(t *testing.T) {
	b := start(t, "messageIndexEnable=false")
	sent := b.send(strings.Repeat("x", 100), "KEYS=k")
	key := &protocol.SurveyKey{Key: "k", From: 1 << 40, Hits: []message.Position{1 << 39, sent.position() + 90, -1}}
	resp := b.why(protocol.WhyRequest{Term: "k", Survey: &protocol.Survey{End: 1 << 40, Keys: []*protocol.SurveyKey{key}}})
	expect(t, "trails", len(resp.Trails), 0)
	expect(t, "a key that is null", b.call(protocol.Why, `{"term":"k","survey":{"keys":[null]}}`).Code, protocol.InvalidParameter)
}
