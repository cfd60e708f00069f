package core

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
)

func TestAQueueIsStuckOnTheFirstMessageThatItsFilterSelects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		fetch := b.taking("one", "paid")
		b.send("done", "TAGS", "paid")
		for range 300 {
			b.send("dropped", "TAGS", "closed")
		}
		b.send("poison", "TAGS", "paid", "KEYS", "poison")
		fetch(0)
		b.commit("T")
		b.send("behind", "TAGS", "paid", "KEYS", "behind")
		pass(70 * time.Second)
		q := b.group().Topics[0].Queues[0]
		expect(t, "the group's offset", q.Offset, 1)
		expect(t, "the offset of the message in hand", q.StuckOffset, 301)
		b.expectWhy("behind", protocol.OutcomeWaiting, "(key poison), which one has had since")
	})
}
