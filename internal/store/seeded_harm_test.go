package store_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

func filesUnder(t *testing.T, d *disktest.Disk, dir string) (files []string) {
	for _, name := range d.Glob(t, dir+"/*") {
		info, err := d.Stat(name)
		must(t, err)
		if info.IsDir() {
			files = append(files, filesUnder(t, d, name)...)
		} else {
			files = append(files, name)
		}
	}
	return files
}

// harm deletes a file (0), cuts it short (1) or flips a bit (2), and says what it did. An empty file
// can only be deleted.
func (l *life) harm(t *testing.T, d *disktest.Disk, file string, how int) string {
	data := d.Content(t, file)
	if how == 0 {
		must(t, d.Remove(file))
		return "deleting " + file
	}
	if len(data) == 0 {
		return ""
	}
	at := l.IntN(len(data))
	if how == 1 {
		must(t, d.Truncate(file, int64(at)))
		return fmt.Sprintf("cutting %s from %d to %d bytes", file, len(data), at)
	}
	data[at] ^= 1 << l.IntN(8)
	d.Put(t, file, data)
	return fmt.Sprintf("flipping a bit in byte %d of %d of %s", at, len(data), file)
}

// survive starts a store with one harmed file, and returns how that ended.
func (l *life) survive(t *testing.T, o owing, file string) string {
	defer l.explain(t, o.after)()
	part, _, _ := strings.Cut(strings.TrimPrefix(file, dataDir+"/"), "/")
	culprit := map[string]string{"FORMAT": "FORMAT", "commitlog": file, "state": path.Dir(file)}[part]
	cfg, _ := l.configOn(o.disk.Kill())
	b, err := tryStart(t, cfg, asyncFlush)
	if err != nil {
		if culprit == "" || strings.Contains(file, "OPTIONS") {
			t.Fatalf("the start is refused for a file that can be made again: %v", err)
		}
		if expectError(t, err, culprit); part != "FORMAT" {
			expectError(t, err, "contrail store verify")
		}
		if t.Failed() {
			t.FailNow()
		}
		return "start refused"
	}
	unreadable := 0
	reader := b.NewReader()
	for n := o.first; n < o.end && part == "commitlog"; n++ {
		switch _, r, err := reader.Append(nil, b.entry(n)); {
		case errors.Is(err, disk.ErrDamaged):
			expectError(t, err, file)
			unreadable++
		case err != nil || !bytes.Equal(r.Body(), numbered(n).Body):
			t.Fatalf("message %d is served wrongly: %v", n, err)
		}
	}
	reader.Close()
	if err := b.checkErrands(); errors.Is(err, disk.ErrDamaged) && culprit != "" {
		expectError(t, err, culprit)
		unreadable++
	}
	if unreadable > 0 {
		if err := b.stop(); part != "state" || !errors.Is(err, disk.ErrDamaged) {
			must(t, err)
		}
		return "a read refused"
	}
	o.demandOf(b)
	// A part of the state that no start reads is met by a compaction.
	if err = b.stop(); part == "state" && errors.Is(err, disk.ErrDamaged) {
		expectError(t, err, path.Dir(file))
		return "all served, and the damage reported"
	}
	must(t, err)
	return "all served"
}

func TestSeededHarmToEachFile(t *testing.T) {
	t.Parallel()
	outcomes, total := make(map[string]int), 0
	for n := 0; total < max(*faultCount, 1); n++ {
		l := newLife(n)
		must(t, l.live(t))
		b, err := l.start(t)
		must(t, err)
		// Half of the stores have a log to replay, and a third all of their log.
		if n%3 == 2 {
			must(t, b.stop())
			l = newLife(n)
			b, err = l.start(t)
			must(t, err)
			b.sendAll(30)
			must(t, b.Checkpoint())
		} else {
			must(t, l.work(b))
		}
		b.sendAll(10)
		must(t, b.Log().Sync())
		first, end := b.verify()
		whole := l.disk.Kill()
		if must(t, b.stop()); n%4 < 2 {
			whole = l.disk
		}
		for _, file := range filesUnder(t, whole, dataDir) {
			for how := range 3 {
				if *faultCount == 0 && l.IntN(4) > 0 {
					continue
				}
				o := owing{disk: whole.Kill(), first: first, end: end}
				if o.after = l.harm(t, o.disk, file, how); o.after != "" {
					outcomes[digits.ReplaceAllString(file, "N")+": "+l.survive(t, o, file)]++
					total++
				}
			}
		}
	}
	reportOutcomes(t, outcomes)
}

func reportOutcomes(t *testing.T, outcomes map[string]int) {
	var lines []string
	total := 0
	for outcome, count := range outcomes {
		lines, total = append(lines, fmt.Sprintf("%s: %d", outcome, count)), total+count
	}
	slices.Sort(lines)
	t.Logf("in all: %d\n%s", total, strings.Join(lines, "\n"))
}

// refusals are how the system says no, and to what.
var refusals = []struct {
	name  string
	errno syscall.Errno
	hits  func(disktest.Op) bool
}{
	{"failing writes", syscall.EIO, disktest.IsDataWrite},
	{"failing fsyncs", syscall.EIO, disktest.IsSync},
	{"a full disk", syscall.ENOSPC, func(op disktest.Op) bool { return disktest.IsDataWrite(op) || op.Kind == disktest.OpCreate }},
	{"no file descriptors", syscall.EMFILE, func(op disktest.Op) bool {
		return slices.Contains([]errorfs.OpKind{errorfs.OpCreate, errorfs.OpOpen, errorfs.OpOpenDir, errorfs.OpList}, op.Kind)
	}},
}

// endsTheProcess has the operations whose failure Pebble does not survive. The fault run fails those.
func endsTheProcess(op disktest.Op) bool {
	name := path.Base(op.Path)
	return strings.HasPrefix(name, "MANIFEST") || strings.HasPrefix(name, "marker.") || slices.Contains([]string{"state", "consumequeue", "orderedindex"}, name)
}

// A few operations in a row are refused, from any point of a life on.
func TestSeededRefusalsOfTheSystem(t *testing.T) {
	t.Parallel()
	outcomes := make(map[string]int)
	for n, total := 0, 0; total < cmp.Or(*faultCount, 8); n++ {
		l, refusal := newLife(n), refusals[n/2%len(refusals)]
		if l.IntN(4) > 0 {
			must(t, l.live(t))
		}
		from, lasting := 1+l.Int64N(120), 1+l.Int64N(3)
		var seen atomic.Int64
		var firstRefused atomic.Pointer[disktest.Op]
		l.disk.Before(func(op disktest.Op) error {
			if refusal.hits(op) && !endsTheProcess(op) {
				if i := seen.Add(1); from <= i && i < from+lasting {
					firstRefused.CompareAndSwap(nil, &op)
					return &os.PathError{Op: operationNames[op.Kind], Path: op.Path, Err: refusal.errno}
				}
			}
			return nil
		})
		err := l.live(t)
		if firstRefused.Load() == nil {
			must(t, err)
			continue
		}
		after := fmt.Sprintf("%s, %d times from %+v on in life %d, which ended with: %v", refusal.name, lasting, *firstRefused.Load(), n, err)
		if err != nil && (!strings.Contains(err.Error(), refusal.errno.Error()) || errors.Is(err, disk.ErrDamaged)) {
			t.Fatalf("the cause is not named after %s; %v", after, l)
		}
		// Pebble leaves its manifest open if it fails to open.
		if open := l.disk.OpenFiles(); open != 0 && !strings.Contains(fmt.Sprint(err), "opening "+dataDir) {
			t.Fatalf("%d files are left open after %s; %v", open, after, l)
		}
		for _, kept := range []int{0, 100} {
			o := l.cut(kept, 0)
			o.after = after
			l.collect(t, o)
		}
		outcomes[refusal.name+map[bool]string{true: ": went on", false: ": an error"}[err == nil]]++
		total++
	}
	reportOutcomes(t, outcomes)
}
