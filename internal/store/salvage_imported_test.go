package store_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// newImportedSubject returns a store whose 60 messages are imported, four to a frame.
func newImportedSubject(t *testing.T) subject {
	s := subject{Disk: disktest.New(), t: t}
	cfg := config(s)
	cfg.Founding = &store.Founding{Genesis: commitlog.Genesis{Group: 1, Voters: []uint64{1}, Imported: commitlog.Importing}, Node: 1}
	st, err := store.Open(cfg)
	must(t, err)
	for len(s.records) < 60 {
		var data []byte
		last := st.Log().Last()
		for range 4 {
			n, at := len(s.records), last.Position+message.Position(len(data))
			record := message.AppendRecord(nil, numbered(n), &message.Placement{Position: at, QueueOffset: message.QueueOffset(n / queueCount), StoreMillis: 1e12})
			batch.Seal(record)
			data, s.records = append(data, record...), append(s.records, control.Span{From: at, To: at + message.Position(len(record))})
		}
		data = append(data, make([]byte, 100)...)
		batch.FillGap(data[len(data)-100:], 1e12)
		frames, err := st.Log().Append([]commitlog.Entry{{Index: last.Index + 1, Term: 1, Type: commitlog.TypeImported, Data: data}})
		must(t, err)
		must(t, st.Apply(&frames[0]))
	}
	must(t, errors.Join(st.Log().EndImport(), st.Close()))
	must(t, start(t, s, syncFlush).stop())
	return s
}

func TestImportedLogIsCaredForLikeAnyOther(t *testing.T) {
	t.Parallel()
	whole := newImportedSubject(t)
	whole.expectWhole()
	dumped := 0
	must(t, store.Dump(t.Context(), config(whole), 0, func(*store.Dumped) error {
		dumped++
		return nil
	}, func(err error) { t.Error(err) }))
	if dumped != 60 {
		t.Errorf("dumped %d messages", dumped)
	}
	subject{restored(t, backUp(t, whole)), t, whole.records, 0}.expectAllBut(nil)

	for seed := range *salvageSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, random := whole.clone(t), rand.New(rand.NewPCG(uint64(seed), 9))
			want := s.harm(random)
			if headers := s.Glob(t, "/data/commitlog/*.headers"); seed%3 == 0 {
				s.FlipBit(t, headers[random.IntN(len(headers))], random.Int64N(commitlog.HeaderSize))
			} else if seed%3 == 1 {
				must(t, s.Remove(headers[random.IntN(len(headers))]))
			}
			if got := s.numbers(s.salvage().Loss.Messages); !slices.Equal(got, want) {
				t.Fatalf("salvage names %v, want %v", got, want)
			}
			s.expectWhole()
			s.without(t, "consumequeue", "index").expectAllBut(want)
			s.without(t, "state", "consumequeue").expectAllBut(want)
			s.expectAllBut(want)
		})
	}
}
