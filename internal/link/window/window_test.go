package window

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/message"
)

func TestOffsetNeverPassesAnUnfinishedMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, open := At(5), map[message.QueueOffset]bool{}
		limits := Limits{Count: rapid.IntRange(1, 10).Draw(t, "count"), Bytes: 1000, Span: rapid.IntRange(1, 20).Draw(t, "span")}
		t.Repeat(map[string]func(*rapid.T){
			"fetch": func(t *rapid.T) {
				for range w.Room(limits) {
					if next := w.Next(); rapid.Bool().Draw(t, "filtered") {
						w.Skip(next + 1)
					} else {
						w.Add(next, 10)
						open[next] = true
					}
				}
			},
			"finish": func(t *rapid.T) {
				offset := w.Next() - message.QueueOffset(rapid.IntRange(0, 20).Draw(t, "back"))
				w.Finish(offset)
				delete(open, offset)
			},
			"": func(t *rapid.T) {
				want := slices.Min(append(slices.Collect(maps.Keys(open)), w.Next()))
				count, bytes := w.Held()
				if w.Committable() != want || count != len(open) || bytes != 10*count {
					t.Fatalf("offset %d with %d held, want %d with %d", w.Committable(), count, want, len(open))
				}
				if count > limits.Count || int(w.Next()-want) > limits.Span || count == 0 && w.Room(limits) == 0 {
					t.Fatalf("%d held from %d to %d, with room for %d", count, want, w.Next(), w.Room(limits))
				}
			},
		})
	})
}
