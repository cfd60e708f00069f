package store_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

func (s subject) salvage() store.Salvaged {
	s.t.Helper()
	done, err := store.Salvage(s.t.Context(), config(s), nil)
	must(s.t, err)
	return done
}

// expectAllBut starts the store, reads every message in its old place, and has it go on.
func (s subject) expectAllBut(lost []int) {
	t := s.t
	t.Helper()
	cfg, logged := loggingConfig(s)
	b, err := tryStart(t, cfg, asyncFlush)
	must(t, err)
	check := func() {
		t.Helper()
		reader := b.NewReader()
		defer reader.Close()
		for n := s.first; n < len(s.records); n++ {
			e, ok, err := b.Entry(b.queue(n%queueCount), message.QueueOffset(n/queueCount))
			must(t, err)
			var r message.Record
			if ok {
				_, r, err = reader.Append(nil, e)
			}
			switch {
			case slices.Contains(lost, n) && ok && !errors.Is(err, store.ErrLost) && e.Position < s.records[len(s.records)-1].To:
				t.Fatalf("message %d is lost, and reads as %v", n, err)
			case slices.Contains(lost, n):
			case !ok || err != nil || e.Position != s.records[n].From || !bytes.Equal(r.Body(), numbered(n).Body) || !slices.Contains(b.search(key(n)), e.Position):
				t.Fatalf("message %d has the entry %+v: %v", n, e, err)
			}
		}
	}
	check()
	for id := range queueCount {
		var at message.Placement
		must(t, b.node.Commit(func(batch *replica.Batch) { at = batch.AddMessage(b.queue(id), numbered(id)) }))
		if e, _, err := b.Entry(b.queue(id), at.QueueOffset); err != nil || e.Position != at.Position {
			t.Fatalf("a new message at %+v has the entry %+v: %v", at, e, err)
		}
	}
	check()
	if must(t, b.stop()); strings.Contains(logged.String(), "a view failed") {
		t.Fatalf("%s", logged)
	}
	s.expectWhole()
}

func (s subject) without(t *testing.T, dirs ...string) subject {
	s = s.clone(t)
	for _, dir := range dirs {
		must(t, s.RemoveAll("/data/"+dir))
	}
	return s
}

var salvageSeeds = flag.Int("salvage-seeds", 5, "how many harms each kind of store is salvaged from")

func TestSalvageLosesOnlyWhatIsDamaged(t *testing.T) {
	t.Parallel()
	for i, name := range []string{"stopped", "trimmed", "killed", "trimmed and killed"} {
		trimmed, killed := i&1 != 0, i&2 != 0
		whole := newSubject(t, trimmed, killed)
		for seed := range *salvageSeeds {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				s := whole.clone(t)
				want := s.harm(rand.New(rand.NewPCG(uint64(seed), uint64(i))))
				before := files(t, s.Disk, "/data/commitlog")
				found, done := s.verify(), s.salvage()
				got := s.numbers(done.Loss.Messages)
				// After the checkpoint, a message with nothing left and no later one in its queue has no witness.
				unseen := func(n int) bool { return killed && n >= 30 && !slices.Contains(got, n) && done.Unapplied }
				if named := slices.DeleteFunc(slices.Clone(want), unseen); !slices.Equal(got, named) || len(found.Lost) != len(done.Loss.Messages) {
					t.Fatalf("verify names %+v and salvage %v, want %v", found.Lost, got, want)
				}
				for _, name := range done.Segments {
					if old, had := before["/data/commitlog/"+name]; had && string(s.Content(t, path.Join(done.Dir, name))) != old {
						t.Errorf("%s was not set aside as it was", name)
					}
				}
				s.expectWhole()
				s.without(t, "consumequeue", "index").expectAllBut(want)
				if !trimmed {
					s.without(t, "state", "consumequeue").expectAllBut(want)
				}
				s.expectAllBut(want)
			})
		}
	}
}

func TestSalvageRestoresHeadersToTheByte(t *testing.T) {
	t.Parallel()
	whole := newSubject(t, false, false)
	segment := whole.segments()[0]
	want := whole.Content(t, segment)
	// The first frame is empty, the second creates the topic, and the others have messages.
	for _, frame := range []int{0, commitlog.HeaderSize, int(whole.records[3].From) - batch.Preamble} {
		for at := frame; at < frame+batch.Preamble; at += 7 {
			s := whole.clone(t)
			s.FlipBit(t, segment, int64(at))
			if done := s.salvage(); len(done.Loss.Gaps) > 0 || !bytes.Equal(s.Content(t, segment), want) {
				t.Errorf("a flip of byte %d gives %+v", at, done)
			}
		}
	}
}

func TestSalvageCanBeRepeatedAfterAPowerCut(t *testing.T) {
	t.Parallel()
	s := newSubject(t, false, true)
	s.spoil(3)
	s.spoil(59)
	s.FlipBit(t, s.Glob(t, "/data/index/0*")[0], -1)
	before := files(t, s.Disk, "/data/commitlog")
	var first store.Salvaged
	for i, d := range crashesIn(t, s.Disk, func() { first = s.salvage() }) {
		s := subject{d, t, s.records, s.first}
		if _, err := d.Stat("/data/SALVAGING"); err == nil {
			_, err := store.Open(config(d))
			expectError(t, err, "'contrail store salvage' has not finished")
		}
		s.salvage()
		for _, name := range first.Segments {
			if string(d.Content(t, "/data/salvaged/1/"+name)) != before["/data/commitlog/"+name] {
				t.Fatalf("after cut %d, %s was not set aside as it was", i, name)
			}
		}
		if report := string(d.Content(t, "/data/salvaged/1/lost.jsonl")); strings.Count(report, "\n") != 2 || !strings.Contains(report, `"key-59"`) {
			t.Fatalf("after cut %d the report is %s", i, report)
		}
		s.expectAllBut([]int{3, 59})
	}
}

func TestLostMessagesAreKnownByKeyAndID(t *testing.T) {
	s := newSubject(t, false, false)
	s.spoil(3)
	gone := s.edit(s.segments()[2], func([]byte) []byte { return nil })
	done := s.salvage()
	b := start(t, s, asyncFlush)
	for _, n := range []int{3, gone[1]} {
		id := message.OffsetID{Host: done.Loss.Host, Position: s.records[n].From}.String()
		for _, term := range []string{key(n), id} {
			if got, err := b.Casualties(term); err != nil || len(got) != 1 || got[0].ID != id || got[0].Topic != topicName {
				t.Errorf("%s gives %+v, %v", term, got, err)
			}
		}
	}
	if got, _ := b.Casualties(key(4)); len(got) > 0 || scrubber(b).Health().Lost != int64(1+len(gone)) {
		t.Errorf("a whole message gives %+v, and the health is %+v", got, scrubber(b).Health())
	}
	// A search by time must not take a lost message for an early one.
	if offset, err := b.OffsetAt(b.queue(0), 1); offset != 0 || err != nil {
		t.Errorf("the first offset after the epoch is %d: %v", offset, err)
	}
}

func TestSalvageEndsWhatWasPendingForLostMessages(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(4)
	group := control.GroupQueue{Group: "leasing", Queue: b.queue(0)}
	var timers [2]message.Placement
	must(t, b.node.Commit(func(batch *replica.Batch) {
		for i := range timers {
			timers[i] = batch.Park(numbered(i), control.Scheduled, 1<<50)
		}
	}))
	must(t, b.node.Record(&control.PutGroup{GroupConfig: control.GroupConfig{Name: group.Group}}))
	must(t, b.node.Record(&control.Grants{Reader: control.Reader{Group: group.Group}, Ticket: 1, InvisibleMillis: 1, Queues: []control.QueueGrant{{
		Queue: group.Queue, Was: control.NoCursor, To: 2, Messages: []control.Granted{{Offset: 0, Position: b.entry(0).Position}, {Offset: 1, Position: b.entry(2).Position}},
	}}}))
	leased := b.entry(0).Position
	must(t, b.stop())
	segment := d.Glob(t, "/data/commitlog/0*")[0]
	d.FlipBit(t, segment, int64(leased)+89)
	d.FlipBit(t, segment, int64(timers[0].Position)+89)
	if done := (subject{Disk: d, t: t}).salvage(); len(done.Loss.Messages) != 2 || done.Loss.Messages[1].QueueOffset != message.NotQueued {
		t.Fatalf("lost %+v", done.Loss.Messages)
	}

	b = start(t, d, syncFlush)
	must(t, b.node.Record(&control.Trim{Before: b.End()})) // It would try to keep them.
	_, lostKept, _ := b.Parked().Get(timers[0].Position)
	whole, _, _ := b.Parked().Get(timers[1].Position)
	if offset, _ := b.State().Offset(group); lostKept || whole.Status != control.Scheduled || b.Leases().Count() != 1 || offset != 1 {
		t.Errorf("lost timer kept: %v; whole timer: %+v; %d leases; offset %d", lostKept, whole, b.Leases().Count(), offset)
	}
}

func TestSalvageStandsInForALostTopic(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(6)
	must(t, b.Log().Settle())
	d = d.Kill()
	d.FlipBit(t, d.Glob(t, "/data/commitlog/0*")[0], int64(b.queue(0).Topic)+20)
	if done := (subject{Disk: d, t: t}).salvage(); !done.Unapplied || len(done.Loss.Messages) > 0 {
		t.Errorf("got %+v", done)
	}
	start(t, d, syncFlush).expect(0, 6)
}

func TestSalvageRefuses(t *testing.T) {
	refused := func(d *disktest.Disk, parts ...string) {
		t.Helper()
		before := files(t, d, "/data")
		_, err := store.Salvage(t.Context(), config(d), nil)
		if expectError(t, err, parts...); !maps.Equal(before, files(t, d, "/data")) {
			t.Errorf("the directory was changed before: %v", err)
		}
	}
	s := newSubject(t, true, false)
	if done := s.salvage(); done.Dir != "" {
		t.Errorf("a whole store gives %+v", done)
	}
	running := s.clone(t)
	start(t, running, syncFlush)
	_, err := store.Salvage(t.Context(), config(running), nil)
	expectError(t, err, "in use", "stop its broker")
	refused(s.without(t, "state").Disk, "state is damaged or missing", "contrail store restore")
	refused(s.without(t, "commitlog/manifest").Disk, "manifest is damaged", "contrail store restore")
	refused(s.without(t, "FORMAT").Disk, "no data directory")

	member := groupMember(t)
	member.FlipBit(t, member.Glob(t, "/data/commitlog/0*")[0], 150)
	refused(member, "replica group", "--peers")
}

func FuzzSalvage(f *testing.F) {
	f.Add(uint16(200), []byte("CTLF"))
	f.Add(uint16(48), make([]byte, 400))
	d := disktest.New()
	b := start(f, d, syncFlush)
	b.send(9)
	must(f, b.stop())
	f.Fuzz(func(t *testing.T, at uint16, junk []byte) {
		s := subject{Disk: d.Kill(), t: t}
		s.edit(s.segments()[0], func(data []byte) []byte {
			copy(data[int(at)%len(data):], junk)
			return data
		})
		s.salvage()
		s.expectWhole()
	})
}
