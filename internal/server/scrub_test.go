package server_test

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

func (m *machine) dir() store.Config {
	return store.Config{FS: m.disk, Dir: "/data", SegmentBytes: 16 << 10, Log: slog.New(slog.DiscardHandler)}
}

func TestDamageOnALoneBrokerReachesDoctorAndMetrics(t *testing.T) {
	t.Parallel()
	lone := newMachines(t, 1, nil)
	m := lone[0]
	m.start(lone, "scrubInterval=0")
	send(t, lone.producer(), keyed("precious"))
	m.spoil("precious")
	lone.says("find precious", "is damaged at byte")
	lone.says("doctor --json", `"kind":"damaged"`, "contrail store salvage")
	m.serves("/metrics", "contrail_damaged_places{", "} 1\n# HELP contrail_disk_free")

	check(t, m.stop())
	_, err := store.Salvage(t.Context(), m.dir(), nil)
	check(t, err)
	m.start(lone, "scrubInterval=0")
	lone.says("why precious", "lost to damage")
	lone.says("doctor", "nothing is wrong")
}

// wearOut makes a machine's log unreadable up to a text, until that part is written again.
func (m *machine) wearOut(text string) {
	segment := m.disk.Glob(m.t, "/data/commitlog/0*")[0]
	at := int64(bytes.Index(m.disk.Content(m.t, segment), []byte(text)))
	var rewritten atomic.Bool
	m.disk.Before(func(op disktest.Op) error {
		switch {
		case op.Path != segment || op.Offset > at:
		case disktest.IsDataWrite(op):
			rewritten.Store(true)
		case disktest.IsDataRead(op) && !rewritten.Load():
			return syscall.EIO
		}
		return nil
	})
}

func TestABadSectorReachesDoctor(t *testing.T) {
	t.Parallel()
	lone := newMachines(t, 1, nil)
	lone[0].start(lone, "scrubInterval=0")
	send(t, lone.producer(), keyed("precious"))
	lone[0].wearOut("precious")
	lone.says("find precious", syscall.EIO.Error())
	lone.says("doctor --json", `"kind":"damaged"`)
}

func TestABadSectorIsMendedFromAPeer(t *testing.T) {
	group := newGroup(t, 3, nil, "scrubInterval=0")
	leader := group.whole()
	send(t, group.producer(), keyed("precious"))
	leader.wearOut("precious")
	group.says("find precious --json", `"body":"precious"`)
	leader.logs("mended the commit log")
}

func TestScrubHasAFollowerMendedAndABackupFoundsANewGroup(t *testing.T) {
	group := newGroup(t, 3, nil, "scrubInterval=100ms")
	send(t, group.producer(), keyed("precious"))
	follower := group.without(group.whole())[0]
	var backup bytes.Buffer
	eventually(t, func() error {
		backup.Reset()
		if _, err := store.Backup(t.Context(), follower.dir(), &backup, nil); err != nil {
			return err
		}
		return hasAll("the backup", backup.String(), []string{"precious"})
	})
	follower.spoil("precious")
	follower.logs("mended the commit log")
	follower.serves("/metrics", "contrail_damaged_places{", "} 0\n# HELP contrail_disk_free")
	if found, err := store.Verify(t.Context(), follower.dir(), nil); err != nil || len(found.Faults) > 0 {
		t.Errorf("after mending, verify finds %+v: %v", found, err)
	}

	for _, m := range group {
		check(t, m.stop())
		m.disk = disktest.New()
	}
	_, err := store.Restore(t.Context(), group[0].dir(), &backup, nil)
	check(t, err)
	group.start()
	group.whole()
	group.says("cluster transfer "+group[1].peer(), "elected")
	group.says("find precious --json", `"body":"precious"`)
}
