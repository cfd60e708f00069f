package commitlog

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	metaName  = "meta"
	metaMagic = 0x43544C4D // "CTLM"
	// The two slots lie in different pages, so that one torn write cannot spoil both.
	metaSlotSpacing = 4096
)

// Vote is Raft's hard state.
type Vote struct {
	Term   Term
	For    uint64
	Commit Index
}

// metaSlot is what only this node knows. It is stored big-endian, followed by its CRC32C.
type metaSlot struct {
	Magic    uint32
	Sequence uint64
	Group    uint64
	Node     uint64
	Vote     Vote
	// Synced is how far the log is known to be durable. Bad bytes after it are a torn tail, and
	// before it damage.
	Synced message.Position
	// Exposed is set while entries count as committed before they are synced.
	Exposed bool
}

// metaFile overwrites only the slot that is not the newest durable one.
type metaFile struct {
	file disk.File
	// commit is Raft's latest; the slot's never passes the synced frames. It changes with every
	// entry, so it must not wait for mu, which is held across an fsync.
	commit atomic.Uint64
	// spoilt describes the slot that was bad at opening, if one was. It is the next to be written.
	spoilt error

	mu struct {
		sync.Mutex
		slot    metaSlot
		spare   int64 // the slot to write next
		unsaved bool
		buffer  []byte
		// inherited is the Exposed of an earlier run.
		inherited bool
	}
}

func createMeta(fs disk.FS, path string, slot metaSlot) error {
	file, err := disk.Create(fs, path)
	if err != nil {
		return err
	}
	m := &metaFile{file: file}
	m.mu.slot = slot
	m.mu.slot.Magic = metaMagic
	return errors.Join(m.saveBoth(), file.Close())
}

func openMeta(fs disk.FS, path string) (*metaFile, error) {
	if _, err := disk.Size(fs, path); err != nil {
		return nil, err
	}
	data, err := disk.ReadFile(fs, path)
	if err != nil {
		return nil, err
	}
	m := new(metaFile)
	for i := range int64(2) {
		slot, ok := parseMetaSlot(data[min(i*metaSlotSpacing, int64(len(data))):])
		if !ok {
			m.spoilt = &disk.DamageError{Path: path, Offset: i * metaSlotSpacing, Problem: "one of its two copies does not match its checksum"}
		} else if slot.Sequence > m.mu.slot.Sequence {
			m.mu.slot, m.mu.spare, m.mu.inherited = slot, 1-i, slot.Exposed
			m.commit.Store(uint64(slot.Vote.Commit))
		}
	}
	if m.mu.slot.Sequence == 0 {
		return nil, &disk.DamageError{Path: path, Problem: "neither of its two copies matches its checksum"}
	}
	if m.file, err = disk.OpenForWrite(fs, path); err != nil {
		return nil, err
	}
	// After a kill the newest slot may be unsynced, and the spare the only durable one.
	if err := m.file.SyncData(); err != nil {
		return nil, errors.Join(err, m.file.Close())
	}
	return m, nil
}

func parseMetaSlot(data []byte) (slot metaSlot, ok bool) {
	n, err := binary.Decode(data, binary.BigEndian, &slot)
	return slot, err == nil && len(data) >= n+4 && slot.Magic == metaMagic &&
		binary.BigEndian.Uint32(data[n:]) == disk.Checksum(data[:n])
}

func (m *metaFile) current() metaSlot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mu.slot
}

// setSynced is written at once, so it survives a kill, and synced by the next save.
func (m *metaFile) setSynced(end Mark) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.slot.Synced, m.mu.slot.Vote.Commit = end.Position, min(Index(m.commit.Load()), end.Index)
	return m.write()
}

func (m *metaFile) write() error {
	m.mu.slot.Sequence++
	b, err := binary.Append(m.mu.buffer[:0], binary.BigEndian, &m.mu.slot)
	if err != nil {
		return err
	}
	m.mu.buffer, m.mu.unsaved = binary.BigEndian.AppendUint32(b, disk.Checksum(b)), true
	_, err = m.file.WriteAt(m.mu.buffer, m.mu.spare*metaSlotSpacing)
	return err
}

func (m *metaFile) save() error {
	if !m.mu.unsaved {
		return nil
	}
	m.mu.unsaved, m.mu.spare = false, 1-m.mu.spare
	return m.file.SyncData()
}

// saveBoth is for what must not be forgotten even if one slot is damaged later.
func (m *metaFile) saveBoth() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for range 2 {
		if err := m.write(); err != nil {
			return err
		}
		if err := m.save(); err != nil {
			return err
		}
	}
	return nil
}

// SpoiltCopy returns what was wrong with one copy in the meta file when the log was opened, or nil.
// A power cut can cause that, and the other copy serves.
func (l *Log) SpoiltCopy() error { return l.meta.spoilt }

// Node returns this node's id in its replica group.
func (l *Log) Node() uint64 { return l.meta.current().Node }

// Vote returns the stored hard state. Its commit index may lag.
func (l *Log) Vote() Vote { return l.meta.current().Vote }

// SetVote stores Raft's hard state: a new term or vote durably, the commit index lazily. The
// commit index must not cover an entry that is about to be replaced.
func (l *Log) SetVote(v Vote) error {
	l.meta.commit.Store(uint64(v.Commit))
	if v.Term == l.vote.Term && v.For == l.vote.For {
		return nil
	}
	l.meta.mu.Lock()
	l.meta.mu.slot.Vote.Term, l.meta.mu.slot.Vote.For = v.Term, v.For
	l.meta.mu.Unlock()
	if err := l.saveMeta(); err != nil {
		return err
	}
	l.vote = v
	return nil
}

// Exposed reports whether unsynced entries count as committed. Straight after opening, it says
// that a recent run ended uncleanly in that mode, so consumers may have seen messages now lost.
func (l *Log) Exposed() bool { return l.meta.current().Exposed }

// SetExposed durably records whether unsynced entries count as committed from now on. The mark
// that an unclean run left stays until [Log.ForgetExposure], so that no brief start can hide it.
func (l *Log) SetExposed(exposed bool) error {
	l.meta.mu.Lock()
	l.meta.mu.slot.Exposed = exposed || l.meta.mu.inherited
	l.meta.mu.Unlock()
	return l.saveMeta()
}

// ForgetExposure says that the consumers of earlier runs have had their time to come back.
func (l *Log) ForgetExposure() {
	l.meta.mu.Lock()
	defer l.meta.mu.Unlock()
	l.meta.mu.inherited = false
}

func (l *Log) saveMeta() error {
	if err := l.failure(); err != nil {
		return err
	}
	if err := l.meta.saveBoth(); err != nil {
		return l.fail(err)
	}
	return nil
}

// Settle is Sync, after which the record of how far the log is synced is durable too. Until
// then, damage to those bytes after a power cut would pass for a torn tail.
func (l *Log) Settle() error {
	if err := l.Sync(); err != nil {
		return err
	}
	l.meta.mu.Lock()
	err := l.meta.save()
	l.meta.mu.Unlock()
	if err != nil {
		return l.fail(err)
	}
	return nil
}
