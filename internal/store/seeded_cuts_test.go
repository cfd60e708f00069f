package store_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// activities are told by the functions on the stack; the first that matches counts.
var activities = []struct {
	name    string
	callers *regexp.Regexp
}{
	{"founding", regexp.MustCompile(`store\.found\n`)},
	{"recovery", regexp.MustCompile(`store\.Open\n|replica\.New\n`)},
	{"index roll-over", regexp.MustCompile(`keyindex\.\(\*Index\)\.roll\n|keyindex\.\(\*openFile\)\.seal\n`)},
	{"roll", regexp.MustCompile(`commitlog\.\(\*Log\)\.(roll|writeManifest)\n`)},
	{"trim", regexp.MustCompile(`\)\.Trim\n`)},
	{"checkpoint", regexp.MustCompile(`\.Checkpoint\n|pebble/v2\.\(\*DB\)\.flush\n`)},
	{"stop", regexp.MustCompile(`\)\.Close\n`)},
	{"compaction", regexp.MustCompile(`pebble/v2\.`)},
	{"append", regexp.MustCompile(``)},
}

var operationNames = map[errorfs.OpKind]string{
	errorfs.OpCreate: "create", errorfs.OpRemove: "remove", errorfs.OpRemoveAll: "remove all", errorfs.OpRename: "rename",
	errorfs.OpMkdirAll: "make", errorfs.OpLock: "lock", errorfs.OpFileWrite: "write", errorfs.OpFileWriteAt: "write",
	errorfs.OpFileSync: "sync", errorfs.OpFileSyncData: "sync", errorfs.OpFileSyncTo: "sync", errorfs.OpFilePreallocate: "allocate",
	errorfs.OpFileClose: "close",
}

var digits = regexp.MustCompile(`\d+`)

// diskStep is a kind of change to a kind of file, in the course of an activity.
type diskStep struct{ activity, change string }

// presentStep is called by the goroutine that is about to do op.
func presentStep(op disktest.Op) diskStep {
	var pcs [64]uintptr
	var stack strings.Builder
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		stack.WriteString(frame.Function + "\n")
	}
	s := diskStep{change: cmp.Or(operationNames[op.Kind], fmt.Sprint("operation ", op.Kind)) + " " + digits.ReplaceAllString(op.Path, "N")}
	for _, a := range activities {
		if s.activity = a.name; a.callers.MatchString(stack.String()) {
			break
		}
	}
	// A trim rewrites the manifest as a roll does.
	if s.activity == "roll" && strings.Contains(stack.String(), ").Trim\n") {
		s.activity = "trim"
	}
	return s
}

// cutter spreads power cuts evenly over the steps, however rare some are.
type cutter struct {
	mu     sync.Mutex
	random *rand.Rand
	hits   map[diskStep]int // has every step that was seen
	total  int
}

// strikes decides for a step in the nth store. But for a sample, no step passes without a cut.
func (c *cutter) strikes(step diskStep, n int) bool {
	c.hits[step] += 0
	switch hits := c.hits[step]; {
	case *faultCount == 0:
		return hits == 0 && c.random.IntN(25) == 0
	case slices.Contains([]string{"append", "roll", "index roll-over", "trim"}, step.activity): // They have few steps.
		return hits == 0 || hits < 3*(n+1) && c.random.IntN(8) == 0
	default:
		return hits == 0 || 2*hits <= n && c.random.IntN(3) == 0
	}
}

// during returns the cuts made in a life of the nth store.
func (c *cutter) during(t *testing.T, l *life, n int) (cuts []owing) {
	l.disk.Before(func(op disktest.Op) error {
		if !disktest.IsWrite(op) {
			return nil
		}
		step := presentStep(op)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.strikes(step, n) {
			kept := []int{0, 0, 25, 50, 75, 100}[c.random.IntN(6)]
			o := l.cut(kept, c.random.Uint64())
			o.after = fmt.Sprintf("a power cut that kept %d%% of what was not synced, in %s, before %s", kept, step.activity, step.change)
			cuts = append(cuts, o)
			c.hits[step]++
			c.total++
		}
		return nil
	})
	must(t, l.live(t))
	return cuts
}

func (c *cutter) report(t *testing.T) {
	for _, a := range activities {
		var lines []string
		cuts := 0
		for step, hits := range c.hits {
			if step.activity == a.name {
				lines, cuts = append(lines, fmt.Sprintf("\n%s: %d", step.change, hits)), cuts+hits
			}
		}
		// Compactions come when Pebble likes.
		if len(lines) == 0 && a.name != "compaction" {
			t.Errorf("no step of %s was seen; has a function been renamed?", a.name)
		}
		slices.Sort(lines)
		t.Logf("%s: %d cuts at %d steps%s", a.name, cuts, len(lines), strings.Join(lines, ""))
	}
	t.Logf("in all: %d cuts at %d steps", c.total, len(c.hits))
}

// Each life but a store's first begins on what a cut left of the one before, so that cuts fall
// into the recovery from cuts.
func TestSeededPowerCuts(t *testing.T) {
	t.Parallel()
	const livesOfAStore = 4
	c := cutter{random: rand.New(rand.NewPCG(*faultSeed, 0)), hits: make(map[diskStep]int)}
	for n := 0; c.total < cmp.Or(*faultCount, 30); n++ {
		l := newLife(n)
		for range livesOfAStore {
			cuts := c.during(t, l, n)
			for _, o := range cuts {
				// That would hide a view that was ahead of the log.
				if logged := l.collect(t, o); strings.Contains(logged, "rebuilding") {
					t.Fatalf("recovery needed a rebuild after %s; %v\n%s", o.after, l, logged)
				}
			}
			if len(cuts) > 0 {
				next := cuts[l.IntN(len(cuts))]
				l.disk = next.disk
				l.acknowledged.Store(int64(next.end))
				l.durable.Store(int64(next.end))
			}
		}
	}
	c.report(t)
}
