package importer

import (
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	epoch  = 1_700_000_000_000
	killed = true
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func expectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

// note returns a message whose key is its body.
func note(topic, body string) message.Message {
	m := message.Message{Topic: topic, Body: []byte(body), BornMillis: epoch}
	return apachetest.With(m, message.PropertyKeys, body, message.PropertyUniqueKey, "id-"+body)
}

func newApache(t testing.TB) *apachetest.Writer { return apachetest.New(t.TempDir(), 4096, epoch) }

func configFor(w *apachetest.Writer, d disk.FS) Config {
	return Config{Source: w.Dir, DelayLevels: []time.Duration{time.Second, time.Minute}, Target: store.Config{
		FS: d, Dir: "/data", SegmentBytes: 10_000, IndexSlots: 100, IndexEntries: 1000, Log: slog.New(slog.DiscardHandler),
	}}
}

// imported is the outcome of an import, opened again.
type imported struct {
	*store.Store
	*Report
	t testing.TB
}

// stopAndImport also checks that a dry run counts the same, and that neither changes the source.
func stopAndImport(t testing.TB, w *apachetest.Writer, killed bool) imported {
	t.Helper()
	must(t, w.Stop(killed))
	before, d := fingerprint(t, w.Dir), disktest.New()
	cfg := configFor(w, d)
	cfg.DryRun = true
	rehearsed, err := Run(t.Context(), cfg)
	must(t, err)
	if _, err := d.Stat("/data"); err == nil {
		t.Error("a dry run made the directory")
	}
	im := importInto(t, configFor(w, d))
	expect(t, "the dry run's count", fmt.Sprint(rehearsed), fmt.Sprint(im.Report))
	expect(t, "Apache's store", fingerprint(t, w.Dir), before)
	return im
}

// importInto opens what a power cut leaves straight after the import.
func importInto(t testing.TB, cfg Config) imported {
	t.Helper()
	report, err := Run(t.Context(), cfg)
	must(t, err)
	cfg.Target.FS = cfg.Target.FS.(*disktest.Disk).PowerCut(0, 0)
	st, err := store.Open(cfg.Target)
	must(t, err)
	t.Cleanup(func() { must(t, st.Close()) })
	return imported{st, report, t}
}

func fingerprint(t testing.TB, dir string) (all string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		data, _ := os.ReadFile(path) // A directory has none.
		all += fmt.Sprintln(path, info.ModTime(), disk.Checksum(data))
		return err
	}))
	return all
}

func (im imported) queue(topic string, id int32) control.Queue {
	im.t.Helper()
	t := im.State().Topic(topic)
	if t == nil {
		im.t.Fatalf("there is no topic %s", topic)
	}
	return t.Queue(id)
}

func (im imported) bounds(topic string, id int32) store.Bounds {
	im.t.Helper()
	b, err := im.Bounds(im.queue(topic, id))
	must(im.t, err)
	return b
}

func (im imported) records(topic string, id int32) (records []message.Record) {
	im.t.Helper()
	reader, b := im.NewReader(), im.bounds(topic, id)
	defer reader.Close()
	for offset := b.First; offset < b.End; offset++ {
		entry, _, err := im.Entry(im.queue(topic, id), offset)
		must(im.t, err)
		_, r, err := reader.Append(nil, entry)
		must(im.t, err)
		records = append(records, r)
	}
	return records
}

func (im imported) bodies(topic string, id int32) string {
	im.t.Helper()
	var bodies []string
	for _, r := range im.records(topic, id) {
		bodies = append(bodies, string(r.Body()))
	}
	return strings.Join(bodies, " ")
}

// view reads as a client does that has an offset id.
func (im imported) view(position message.Position) (message.Record, error) {
	reader := im.NewReader()
	defer reader.Close()
	_, r, err := reader.AppendClaimed(nil, position)
	return r, err
}

// find returns the positions that the index has for a key.
func (im imported) find(key string) (positions []message.Position) {
	im.t.Helper()
	reach, err := im.SearchIndexed(keyindex.Query{Key: key, UntilMillis: math.MaxInt64}, func(c keyindex.Candidate) bool {
		positions = append(positions, c.Position)
		return true
	})
	must(im.t, err)
	expect(im.t, "the index's reach", reach, im.Store.Start())
	return positions
}

func (im imported) status(r message.Record) control.Parked {
	im.t.Helper()
	p, _, err := im.Parked().Get(r.Position())
	must(im.t, err)
	return p
}

// offset returns -1 if the group has none.
func (im imported) offset(group, topic string, id int32) message.QueueOffset {
	im.t.Helper()
	if offset, ok := im.State().Offset(control.GroupQueue{Group: group, Queue: im.queue(topic, id)}); ok {
		return offset
	}
	return -1
}
