package outbound

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestFlushWaitsOnlyForEarlierJobsAndBytesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := New(10, 100), time.Now()
		add := func(d time.Duration, size int) {
			if err := b.Add(t.Context(), Func(func() { time.Sleep(d) }), "", size); err != nil {
				t.Error(err)
			}
		}
		expect := func(what string, want time.Duration) {
			if got := time.Since(began); got != want {
				t.Errorf("%s after %v, want %v", what, got, want)
			}
		}
		add(time.Second, 1000)
		add(2*time.Second, 1)
		expect("there was room", time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := b.Flush(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an impatient flush gave %v", err)
		}
		time.AfterFunc(time.Millisecond, func() { add(time.Hour, 1) })
		if err := b.Flush(t.Context()); err != nil {
			t.Error(err)
		}
		expect("the flush ended", 3*time.Second)
		b.TryAdd(Func(func() { t.Error("a job without room was run") }), "", 100)
		if err := b.Close(t.Context(), func() {}); err != nil {
			t.Error(err)
		}
		expect("it closed", time.Hour+2*time.Second+time.Millisecond)
	})
}
