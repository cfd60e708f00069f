package server

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// missed returns the first keys of what the group G has missed, newest first, with a + if it was sent again.
func (b *bench) missed(q lookup.Query, outcome string) string {
	b.t.Helper()
	var keys []string
	_, err := lookup.New(b.cluster()).Missed(b.t.Context(), q, "G", outcome, func(run []*lookup.Miss) error {
		for _, m := range run {
			if keys = append(keys, m.Keys[0]); m.RedeliveredAs != "" {
				keys[len(keys)-1] += "+"
			}
		}
		return nil
	})
	check(b.t, err)
	return strings.Join(keys, " ")
}

// told checks what the whole cluster says of a message of T in the group G.
func (b *bench) told(term, want string) {
	b.t.Helper()
	stories, err := lookup.New(b.cluster()).Why(b.t.Context(), lookup.Query{Term: term, Topic: "T", Limit: 1}, "G")
	check(b.t, err)
	g := stories.All[0].Groups[0]
	if got := g.Outcome + ": " + g.Reason; !strings.HasPrefix(got, want) {
		b.t.Errorf("%s: got %q, want %q", term, got, want)
	}
}

func TestAMovedMessageIsNotMissed(t *testing.T) {
	eachIndex(t, func(t *testing.T, a *bench) {
		b := a.second()
		move := func(key, group string) string {
			id := a.send("m", "KEYS="+key, "UNIQ_KEY=U"+key).text("msgId")
			a.fetch(0, "maxMsgNums", 1)
			b.ok(b.trySend("Wide", "m", "i", properties("KEYS="+key, "UNIQ_KEY=U"+key, "CONTRAIL_COPIED_FROM="+id, "CONTRAIL_COPIED_FOR="+group)))
			return id
		}
		a.join("one", "*")
		a.keyed("read")
		a.commit(0)
		moved := move("moved", "G")
		move("foreign", "Other")
		a.commit(3)

		const reason = "skipped: an operator moved the group's backlog to Wide"
		a.told(moved, reason)
		a.told("moved", reason)
		a.told("foreign", "skipped: the group's offset was reset")
		expect(t, "skipped", a.missed(lookup.Query{Topic: "T"}, protocol.OutcomeSkipped), "foreign")

		b.ok(b.call(protocol.DeleteTopic, "", "topic", "Wide"))
		a.told(moved, reason+", which has been deleted")
		expect(t, "skipped, with the copies gone", a.missed(lookup.Query{Topic: "T"}, protocol.OutcomeSkipped), "foreign")

		a.commit(1)
		a.told(moved, "waiting")
		a.storedAt(a.keyed("a later millisecond"))
		a.fetch(1)
		a.commit(3)
		a.told(moved, "consumed")
	})
}

func TestWhatAResetPassesIsSkippedOrUnknown(t *testing.T) {
	b := start(t)
	b.keyed("fetched", "unfetched")
	b.join("one", "*")
	b.fetch(0, "maxMsgNums", 1)
	b.commit(2)
	expect(t, "skipped", b.missed(lookup.Query{Topic: "T"}, protocol.OutcomeSkipped), "unfetched")
	expect(t, "unknown", b.missed(lookup.Query{Topic: "T"}, protocol.OutcomeUnknown), "fetched")
}

func (b *bench) deadLetters() (positions []message.Position) {
	for _, r := range b.pull(0, "topic", "%DLQ%G", "consumerGroup", "TOOLS_CONSUMER").records() {
		positions = append(positions, r.Position())
	}
	return positions
}

func (b *bench) redrive(req protocol.RedeliverRequest) string {
	b.t.Helper()
	req.Group, req.Positions, req.Once = "G", b.deadLetters(), true
	body, _ := json.Marshal(req)
	var resp protocol.RedeliverResponse
	check(b.t, json.Unmarshal(b.ok(b.call(protocol.Redeliver, string(body))).Body, &resp))
	var results []string
	for _, r := range resp.Results {
		results = append(results, r.Result)
	}
	return strings.Join(results, " ")
}

func TestARedriveSendsEachMessageOnce(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.join("one", "*")
		for _, key := range []string{"a", "a", "b"} {
			b.sendBack(b.send("close", "KEYS="+key, "UNIQ_KEY=U").position(), -1)
		}
		republished := b.keyed("c")
		b.sendBack(republished.position(), -1)
		b.redeliver(protocol.RedeliverRequest{Republish: true}, republished.position())
		expect(t, "the list", b.missed(lookup.Query{}, protocol.OutcomeDeadLettered), "c+ b a a")
		expect(t, "a dry run", b.redrive(protocol.RedeliverRequest{DryRun: true}), "would-redeliver already-redelivered would-redeliver already-redelivered")
		expect(t, "the run", b.redrive(protocol.RedeliverRequest{}), "redelivered already-redelivered redelivered already-redelivered")
		expect(t, "the retry topic", b.pull(0, "topic", "%RETRY%G").bodies(), "close close")
		b.sendBack(b.pull(0, "topic", "%RETRY%G").records()[1].Position(), -1)
		expect(t, "after a new failure", b.missed(lookup.Query{}, protocol.OutcomeDeadLettered), "b c+ b+ a+ a+")
	})
}

func TestADeadLetterIsListedByTheIDThatItsSendReturned(t *testing.T) {
	b := start(t)
	sent := b.send("m", "KEYS=a", "UNIQ_KEY=U")
	b.sendBack(sent.position(), -1)
	b.sendBack(b.send("m", "KEYS=b", "UNIQ_KEY=U").position(), -1)
	expect(t, "by id", b.missed(lookup.Query{Term: sent.text("msgId")}, protocol.OutcomeDeadLettered), "a")
	expect(t, "under its own topic", b.missed(lookup.Query{Topic: "%DLQ%G"}, protocol.OutcomeDeadLettered), "b a")
}

func TestOrdersThatShareAUniqueKeyAreFoundApart(t *testing.T) {
	b := start(t)
	b.send("first", "KEYS=order-1", "UNIQ_KEY=U")
	b.send("second", "KEYS=order-2", "UNIQ_KEY=U")
	expect(t, "by key", b.shown(lookup.Query{Term: "order-2"}), "T/second")
	expect(t, "by unique key", b.shown(lookup.Query{Term: "U"}), "T/second, T/first")
}
