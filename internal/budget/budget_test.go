package budget

import (
	"errors"
	"math"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// awaiting begins a wait for room.
func awaiting(t *testing.T, p *Pool, size int) <-chan error {
	done := make(chan error, 1)
	go func() { done <- p.Hold(nil).Await(t.Context(), size) }()
	synctest.Wait()
	return done
}

func TestTheSmallestGoesFirstAndTheRestAreRefusedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := NewPool(8*mib), time.Now()
		first := p.Hold(nil)
		expect(t, "more than there is, alone", first.Await(t.Context(), 100*mib), nil)
		large, medium := awaiting(t, p, 5*mib), awaiting(t, p, 2*mib)
		expect(t, "a small one, from the last quarter", <-awaiting(t, p, Small), nil)
		first.Release()
		expect(t, "the medium one", <-medium, nil)
		expect(t, "the large one", errors.Is(<-large, ErrFull), true)
		expect(t, "its wait", time.Since(began), WaitLimit)
		expect(t, "the figures", p.Figures(), Figures{Limit: 8 * mib, Used: 2*mib + Small, Refused: 1})
	})
}

func TestRoomIsTakenOnlyFromTheStalledAndOnlyAsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, holds := NewPool(16*mib), make(map[string]*Hold)
		for name, size := range map[string]int{"moving": 4, "kept": 3, "dripping": 3, "lesser": 2} {
			holds[name] = p.Hold(func() { expect(t, "the one that is reclaimed", name, "dripping") })
			holds[name].Set(size * mib)
		}
		holds["kept"].Keep()
		time.Sleep(time.Minute)
		expect(t, "those reclaimed while nobody waits", p.Figures().Stalled, 0)
		holds["moving"].Moved(Small)
		holds["dripping"].Moved(Small - 1)
		done := awaiting(t, p, mib)
		time.Sleep(sweepInterval)
		synctest.Wait()
		expect(t, "those reclaimed", p.Figures().Stalled, 1)
		holds["dripping"].Release()
		expect(t, "the wait", <-done, nil)
	})
}

func TestACrowdOfWaitersIsBoundedAtTheCostOfTheLargest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(8 * waiterBytes)
		full := p.Hold(nil)
		full.Set(p.limit)
		largest := awaiting(t, p, 100)
		for range 8 {
			awaiting(t, p, 1)
		}
		expect(t, "answers to the largest", len(largest), 1)
		full.Release()
		expect(t, "what the others have", p.Figures().Used, 8)
	})
}

func TestEveryTabHasItsAllowance(t *testing.T) {
	p := NewPool(4 * mib)
	greedy, modest := p.Tab(), p.Tab()
	expect(t, "all that one can have", greedy.Add(3*mib+allowance), true)
	expect(t, "more", greedy.Add(1), false)
	rest := p.Hold(nil)
	rest.Set(mib)
	expect(t, "the allowance", modest.Add(allowance), true)
	expect(t, "more", modest.Add(1), false)
	rest.Release()
	greedy.Remove(mib)
	greedy.Remove(2*mib + allowance)
	expect(t, "in use", p.Figures().Used, 0)
}

func files(pairs ...string) fstest.MapFS {
	root := make(fstest.MapFS)
	for i := 0; i < len(pairs); i += 2 {
		root[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return root
}

func TestTheLowestCapCounts(t *testing.T) {
	const groups, limits = "proc/self/cgroup", "proc/self/limits"
	for want, root := range map[int64]fstest.MapFS{
		1: files(limits, "Max file size  5  5  bytes\nMax data size   1   unlimited   bytes\n"),
		2: files(groups, "0::/\n", "sys/fs/cgroup/memory.max", "2\n", limits, "Max data size  7  7  bytes\n"),
		3: files(groups, "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max", "max\n", "sys/fs/cgroup/a/memory.max", "3\n"),
		4: files(groups, "3:cpu:/x\n2:memory:/docker/1\n", "sys/fs/cgroup/memory/memory.limit_in_bytes", "4\n"),
		math.MaxInt64: files(groups, "2:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n",
			limits, "Max data size  unlimited  unlimited  bytes\n"),
	} {
		expect(t, "the cap", readCap(root), want)
	}
}

func FuzzReadCap(f *testing.F) {
	f.Add("0::/a/../b\n", "Max data size  7  7  bytes\n", "5\n")
	f.Fuzz(func(t *testing.T, groups, limits, value string) {
		if got := readCap(files("proc/self/cgroup", groups, "proc/self/limits", limits, "sys/fs/cgroup/memory.max", value)); got <= 0 {
			t.Errorf("the cap is %d", got)
		}
	})
}
