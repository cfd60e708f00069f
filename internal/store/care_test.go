package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// subject is a stopped store, with where each of its messages lies.
type subject struct {
	*disktest.Disk
	t *testing.T
	// records are by number, each with its checksum. Those before first have expired.
	records []control.Span
	first   int
}

// newSubject returns 60 messages. After a kill, the later half is newer than the checkpoint.
func newSubject(t *testing.T, trimmed, killed bool) subject {
	s := subject{Disk: disktest.New(), t: t}
	b := start(t, s.Disk, syncFlush)
	b.send(30)
	for n := range 30 {
		s.note(b, n)
	}
	if must(t, b.Checkpoint()); trimmed {
		b.trim(1)
		must(t, b.stop()) // No upkeep that the trim asked for comes later.
		b = start(t, s.Disk, syncFlush)
	}
	b.send(30)
	for n := 30; n < 60; n++ {
		s.note(b, n)
	}
	s.first, _ = b.verify()
	if must(t, b.Log().Settle()); killed {
		s.Disk = s.Kill()
	}
	must(t, b.stop())
	return s
}

func (s *subject) note(b *broker, n int) {
	e := b.entry(n)
	s.records = append(s.records, control.Span{From: e.Position, To: e.Position + message.Position(e.Size) + 4})
}

func (s subject) clone(t *testing.T) subject {
	s.Disk, s.t = s.Kill(), t
	return s
}

func (s subject) segments() []string { return s.Glob(s.t, "/data/commitlog/0*[0-9]") }

func base(segment string) (position message.Position) {
	for _, digit := range path.Base(segment) {
		position = 10*position + message.Position(digit-'0')
	}
	return position
}

// edit changes a segment, or with nil deletes it, and returns the numbers of the messages that this spoils.
func (s subject) edit(segment string, change func([]byte) []byte) (spoilt []int) {
	old, from := s.Content(s.t, segment), base(segment)
	data := change(slices.Clone(old))
	if data == nil {
		must(s.t, errors.Join(s.Remove(segment), disk.SyncDir(s, path.Dir(segment))))
	} else {
		s.Put(s.t, segment, data)
	}
	for n, r := range s.records {
		if at, to := int(r.From-from), int(r.To-from); n >= s.first && at >= 0 && to <= len(old) && (to > len(data) || !bytes.Equal(old[at:to], data[at:to])) {
			spoilt = append(spoilt, n)
		}
	}
	return spoilt
}

// spoil flips a bit of a message's body.
func (s subject) spoil(n int) {
	for _, segment := range slices.Backward(s.segments()) {
		if from := base(segment); from <= s.records[n].From {
			s.FlipBit(s.t, segment, int64(s.records[n].From-from)+89)
			return
		}
	}
}

// harm does one of the things that disks and operators do to a segment.
func (s subject) harm(random *rand.Rand) (spoilt []int) {
	segments := s.segments()
	return s.edit(segments[random.IntN(len(segments))], func(data []byte) []byte {
		at := random.IntN(len(data))
		run := data[at:min(len(data), at+1+random.IntN(3000))]
		switch random.IntN(10) {
		case 0:
			return nil
		case 1:
			return data[:at]
		case 2, 3:
			clear(run)
		case 4:
			for i := range run {
				run[i] = byte(random.Uint32())
			}
		case 5:
			for range 8 {
				data[random.IntN(len(data))] ^= 0xFF
			}
		default:
			data[at] ^= 1 << random.IntN(8)
		}
		return data
	})
}

func (s subject) verify() store.Findings {
	s.t.Helper()
	found, err := store.Verify(s.t.Context(), config(s), nil)
	must(s.t, err)
	return found
}

func (s subject) expectWhole() {
	s.t.Helper()
	if found := s.verify(); len(found.Faults)+len(found.Lost) > 0 {
		s.t.Fatalf("verify finds %+v", found)
	}
}

// numbers returns which messages these are, by their positions or else their offsets.
func (s subject) numbers(lost []control.LostMessage) (numbers []int) {
	for _, m := range lost {
		n := slices.IndexFunc(s.records, func(r control.Span) bool { return r.From == m.Position })
		if m.Position == control.Unplaced {
			n = int(m.QueueOffset)*queueCount + int(m.QueueID)
		}
		numbers = append(numbers, n)
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// files returns the content of every file under a directory.
func files(t *testing.T, d *disktest.Disk, dir string) map[string]string {
	all := make(map[string]string)
	for _, name := range d.Glob(t, dir+"/*") {
		if info, err := d.Stat(name); err == nil && info.IsDir() {
			maps.Copy(all, files(t, d, name))
		} else {
			all[name] = string(d.Content(t, name))
		}
	}
	return all
}

// crashesIn returns the disk as power cuts would leave it ahead of the writes that work makes, and
// at its end. Of those that leave much the same files, only one is kept.
func crashesIn(t *testing.T, d *disktest.Disk, work func()) (crashes []*disktest.Disk) {
	var mu sync.Mutex
	d.Before(func(op disktest.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if n := len(crashes); disktest.IsWrite(op) {
			crashes = append(crashes, d.PowerCut([]int{0, 50, 100}[n%3], uint64(n)))
		}
		return nil
	})
	work()
	d.Before(func(disktest.Op) error { return nil })
	seen := make(map[string]bool)
	return append(slices.DeleteFunc(crashes, func(d *disktest.Disk) bool {
		var shape []string
		for name, content := range files(t, d, "") {
			if !strings.HasPrefix(name, "/data/state/") || strings.HasSuffix(name, ".sst") {
				shape = append(shape, fmt.Sprint(name, len(content) > 0))
			}
		}
		key := fmt.Sprint(slices.Sorted(slices.Values(shape)))
		known := seen[key]
		seen[key] = true
		return known
	}), d.PowerCut(0, 0))
}
