package stats

import (
	"fmt"
	"testing"
	"time"
)

func TestCountingAllocatesNothing(t *testing.T) {
	r, topic, group := New(), fmt.Sprint("topic", 1), fmt.Sprint("group", 1)
	if n := testing.AllocsPerRun(100, func() {
		r.Topic(topic).In.Add(1, 10)
		r.Reader(topic, group).Out.Add(1, 10)
		r.SendLatency.Observe(300, 1)
	}); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

func TestSeriesAreBoundedAndIdleOnesMakeRoom(t *testing.T) {
	r := New()
	r.topics.limit = 2
	for _, name := range []string{"a", "b", "c", "d"} {
		r.Topic(name).In.Add(1, 0)
	}
	if r.FindTopic("c") != nil || r.FindTopic("").In.Messages.Load() != 2 {
		t.Error("what is beyond the limit is not counted together")
	}
	for now := r.Started; now.Sub(r.Started) < 26*time.Hour; now = now.Add(tick) {
		r.Topic("a").In.Add(1, 0)
		r.sample(now)
	}
	if r.Topic("c"); r.FindTopic("a") == nil || r.FindTopic("c") == nil {
		t.Error("a busy series was dropped, or the idle ones were not")
	}
}

func TestMorningsFollowMidnight(t *testing.T) {
	r := New()
	for day := range 2 {
		r.In.Add(5, 0)
		r.sample(r.Started.AddDate(0, 0, day+1))
	}
	if in, _ := r.Mornings(); in != (Mornings{Yesterday: 5, Today: 10}) {
		t.Errorf("got %+v", in)
	}
}

func TestQuantiles(t *testing.T) {
	var h Histogram
	h.Observe(90, 99)
	h.Observe(7000, 1)
	if got := h.Read(); got.Quantile(0.99) != 100 || got.Quantile(0.999) != 7000 || got.AtMost(1000) != 99 || got.Sum != 90*99+7000 {
		t.Errorf("got %+v", got)
	}
}
