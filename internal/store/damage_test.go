package store_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// stopped returns a closed store of 60 messages, and the number of the oldest.
func stopped(t *testing.T, trimmed bool) (d *disktest.Disk, first int) {
	d = disktest.New()
	b := start(t, d, asyncFlush)
	b.send(30)
	must(t, b.Checkpoint())
	b.send(30)
	if trimmed {
		b.trim(2)
	}
	first, _ = b.verify()
	must(t, b.stop())
	return d, first
}

// harms returns ways to spoil a directory: by deleting it, and by spoiling each of its files.
func harms(t *testing.T, d *disktest.Disk, dir string) map[string]func(*disktest.Disk) {
	all := map[string]func(*disktest.Disk){"delete " + dir: func(d *disktest.Disk) { must(t, d.RemoveAll(dir)) }}
	for _, file := range d.Glob(t, dir+"/*") {
		all["delete "+file] = func(d *disktest.Disk) { must(t, d.Remove(file)) }
		size := int64(len(d.Content(t, file)))
		if size == 0 {
			continue
		}
		all["halve "+file] = func(d *disktest.Disk) { must(t, d.Truncate(file, size/2)) }
		for _, at := range []int64{0, size / 4, size / 2, size * 3 / 4, size - 1} {
			all[fmt.Sprint("flip ", file, " at ", at)] = func(d *disktest.Disk) { d.FlipBit(t, file, at) }
		}
	}
	return all
}

func TestDamagedViewIsRebuiltAtStart(t *testing.T) {
	t.Parallel()
	for _, trimmed := range []bool{false, true} {
		whole, first := stopped(t, trimmed)
		for _, dir := range []string{"/data/consumequeue", "/data/index", "/data/state"} {
			for name, harm := range harms(t, whole, dir) {
				t.Run(fmt.Sprint(name, ", trimmed ", trimmed), func(t *testing.T) {
					d := whole.PowerCut(0, 0)
					harm(d)
					b, err := tryStart(t, config(d), asyncFlush)
					if err != nil && trimmed && dir == "/data/state" {
						expectError(t, err, "/data/state is damaged", "contrail store verify", "contrail store restore")
						return
					}
					must(t, err)
					b.expect(first, 60)
					b.send(3)
					b.expect(first, 63)
					must(t, b.stop())
				})
			}
		}
	}
}

func TestLostStateAfterTrimIsReported(t *testing.T) {
	d, _ := stopped(t, true)
	must(t, d.RemoveAll("/data/state"))
	for range 2 { // The first attempt must not leave something that passes for a state.
		_, err := store.Open(config(d))
		expectError(t, err, "/data/state is damaged or missing", "has expired", "backup")
	}
	if d.OpenFiles() != 0 {
		t.Errorf("%d files are left open", d.OpenFiles())
	}
}

func TestDamagedViewIsRebuiltOnline(t *testing.T) {
	t.Parallel()
	// Large enough that opening the queues does not bring them all into Pebble's cache.
	whole := disktest.New()
	b := start(t, whole, asyncFlush)
	b.send(600)
	b.trim(len(b.Boundaries()))
	first, _ := b.verify()
	must(t, b.stop())
	for _, pattern := range []string{"/data/consumequeue/*.sst", "/data/index/0*"} {
		for name, harm := range map[string]func(d *disktest.Disk, file string) error{
			"zeroed": func(d *disktest.Disk, file string) error {
				f, err := disk.OpenForWrite(d, file)
				must(t, err)
				_, err = f.WriteAt(make([]byte, len(d.Content(t, file))), 0)
				return errors.Join(err, f.Close())
			},
			"files deleted":     func(d *disktest.Disk, file string) error { return d.Remove(file) },
			"directory deleted": func(d *disktest.Disk, file string) error { return d.RemoveAll(path.Dir(file)) },
		} {
			t.Run(pattern+" "+name, func(t *testing.T) {
				d := whole.PowerCut(0, 0)
				cfg, logged := loggingConfig(d)
				b, err := tryStart(t, cfg, asyncFlush)
				must(t, err)
				for _, file := range d.Glob(t, pattern) {
					must(t, harm(d, file))
				}
				var sender sync.WaitGroup
				sender.Go(func() {
					for range 10 {
						if err := b.trySend(3); err != nil {
							t.Error(err)
						}
					}
				})
				b.search("all")
				b.entry(301)
				sender.Wait()
				b.expect(first, 630)
				b.awaitIndex()
				// Files that were open already can still be read after they are deleted.
				if name == "zeroed" && !strings.Contains(logged.String(), "rebuilding a view") {
					t.Errorf("nothing was rebuilt:\n%s", logged)
				}
				must(t, b.stop())
				start(t, d, asyncFlush).expect(first, 630)
			})
		}
	}
}

func TestViewFromLaterLogIsRebuilt(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(6)
	backup := d.PowerCut(0, 0)
	b.send(30)
	must(t, b.stop())
	for _, dir := range []string{"/data/consumequeue", "/data/index"} {
		for _, file := range d.Glob(t, dir+"/*") {
			backup.Put(t, file, d.Content(t, file))
		}
	}
	start(t, backup, syncFlush).expect(0, 6)
}

func TestDamagedRecordIsNeverServed(t *testing.T) {
	const segment = "/data/commitlog/00000000000000000000"
	d, _ := stopped(t, false)
	b := start(t, d, asyncFlush)
	e := b.entry(0)
	reader := b.NewReader()
	defer reader.Close()
	for at := range int64(e.Size) + 4 {
		d.FlipBit(t, segment, int64(e.Position)+at)
		byEntry, _, entryErr := reader.Append(nil, e)
		byPosition, _, positionErr := reader.AppendAt(nil, e.Position)
		byClaim, _, claimErr := reader.AppendClaimed(nil, e.Position)
		if len(byEntry)+len(byPosition)+len(byClaim) > 0 || !errors.Is(entryErr, disk.ErrDamaged) ||
			!errors.Is(positionErr, disk.ErrDamaged) || claimErr == nil {
			t.Fatalf("byte %d: %v; %v; %v", at, entryErr, positionErr, claimErr)
		}
		if _, _, err := reader.Append(nil, b.entry(1)); err != nil {
			t.Fatalf("byte %d spoils the next message: %v", at, err)
		}
		d.FlipBit(t, segment, int64(e.Position)+at)
	}
}

func TestDamagedLogStopsTheStart(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(3)
	must(t, b.Log().Settle())
	crashed, segment := d.PowerCut(0, 0), d.Glob(t, "/data/commitlog/0*")[0]
	crashed.FlipBit(t, segment, -1)
	_, err := store.Open(config(crashed))
	expectError(t, err, segment+" is damaged at byte", "no message was cut away", "contrail store salvage")
	crashed.FlipBit(t, segment, -1)
	start(t, crashed, syncFlush).expect(0, 3)
}

func TestOnlyRealMessagesAnswerClaims(t *testing.T) {
	b := start(t, disktest.New(), asyncFlush)
	b.send(2)
	genuine := map[message.Position]bool{b.entry(0).Position: true, b.entry(1).Position: true}
	var fakes []message.Position
	must(t, b.node.Commit(func(batch *replica.Batch) {
		// A message is followed by its checksum, and its body begins at byte 88.
		probe := numbered(0)
		at := batch.AddMessage(b.queue(0), probe)
		genuine[at.Position] = true
		carrier := at.Position + message.Position(len(message.AppendRecord(nil, probe, &at))) + 4
		m := numbered(1)
		m.Body = nil
		for _, claim := range []struct {
			queue  int32
			offset message.QueueOffset
		}{{0, 0}, {1, 1}, {0, 99}, {0, -1}, {77, 0}} {
			fake := numbered(0)
			fake.QueueID = claim.queue
			fakes = append(fakes, carrier+88+message.Position(len(m.Body)))
			record := message.AppendRecord(nil, fake, &message.Placement{Position: fakes[len(fakes)-1], QueueOffset: claim.offset})
			m.Body = binary.BigEndian.AppendUint32(append(m.Body, record...), disk.Checksum(record))
		}
		genuine[batch.AddMessage(b.queue(1), m).Position] = true
	}))
	reader := b.NewReader()
	defer reader.Close()
	for _, position := range fakes {
		if _, _, err := reader.AppendAt(nil, position); err != nil {
			t.Fatalf("the imitation at %d is not perfect: %v", position, err)
		}
	}
	for position := message.Position(-1); position <= b.End()+1; position++ {
		if _, _, err := reader.AppendClaimed(nil, position); genuine[position] && err != nil || !genuine[position] && !errors.Is(err, store.ErrNoMessage) {
			t.Errorf("position %d: %v", position, err)
		}
	}
}
