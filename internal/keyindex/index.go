// Package keyindex finds messages by key. It is a view, and can be rebuilt from the log.
//
// There are two indexes behind [View]: [Index], by hash, and [Ordered]. The files of the first
// have the layout of RocketMQ's IndexFile, followed by checksums and a filter. Unique keys and
// business keys are hashed without their topic and in upper case, so that one chain answers a
// search that knows neither the topic nor what kind of key it holds. The index only nominates
// candidates: a caller checks each against its record.
//
// One goroutine at a time calls Add, Checkpoint and Close; the others are safe for concurrent use.
package keyindex

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	manifestName = "manifest"
	openFiles    = 64
)

// Config says where an index lives, and how large its new files are.
type Config struct {
	FS      disk.FS
	Dir     string
	Slots   int
	Entries int
	// Retention, unless zero, is the age at which a full file is dropped before its log is.
	Retention time.Duration
}

// manifest lists what is durable. Files and entries beyond it are dropped on opening.
type manifest struct {
	Through commitlog.Mark `json:"through"`
	Files   []fileInfo     `json:"files"`
	// Reach is set once files have been dropped for their age; see [View].
	Reach message.Position `json:"reach,omitempty"`
}

// Index is the open hash index.
type Index struct {
	cfg     Config
	files   *disk.Cache
	through commitlog.Mark
	reach   atomic.Int64
	hashes  []uint32 // Add's scratch space

	// saved is the manifest on disk. Checkpoints and trims take turns, so it needs no lock.
	saved manifest

	mu struct {
		sync.RWMutex
		sealed []fileInfo // oldest first; never changed in place
		open   *openFile  // nil until there is an entry for it
	}
}

// Open opens the index, or creates an empty one.
func Open(cfg Config) (*Index, error) {
	if err := disk.MakeDir(cfg.FS, cfg.Dir); err != nil {
		return nil, err
	}
	x := &Index{cfg: cfg, files: disk.NewCache(cfg.FS, openFiles)}
	if err := x.load(); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	return x, nil
}

func (x *Index) load() error {
	names, err := x.cfg.FS.List(x.cfg.Dir)
	if err != nil {
		return err
	}
	if slices.Contains(names, manifestName) {
		if err := disk.ReadManifest(x.cfg.FS, x.path(manifestName), &x.saved); err != nil {
			return err
		}
	}
	x.through = x.saved.Through
	x.reach.Store(int64(x.saved.Reach))
	listed := map[string]bool{manifestName: true}
	for _, info := range x.saved.Files {
		listed[info.name()] = true
		if err := x.loadFile(info); err != nil {
			return err
		}
	}
	for _, name := range names {
		if !listed[name] {
			err = errors.Join(err, x.cfg.FS.Remove(x.path(name)))
		}
	}
	return err
}

func (x *Index) loadFile(info fileInfo) error {
	path := x.path(info.name())
	info.path, info.filtered = path, info.Sealed
	if info.Slots == 0 || info.Entries == 0 || x.mu.open != nil {
		return &disk.DamageError{Path: x.path(manifestName), Problem: "it describes an impossible file"}
	}
	size, err := disk.Size(x.cfg.FS, path)
	if err != nil {
		return err
	}
	if size < info.entryOffset(info.Entries) || info.Sealed && size < info.sealedSize() {
		return &disk.DamageError{Path: path, Offset: size, Problem: "the file ends too early"}
	}
	if info.Sealed {
		x.mu.sealed = append(x.mu.sealed, info)
		return nil
	}
	h, err := x.files.Acquire(path)
	if err != nil {
		return err
	}
	defer h.Release()
	f := &openFile{fileInfo: info, slots: make([]uint32, info.Slots)}
	if err := f.load(h, path); err != nil {
		return err
	}
	if f.file, err = disk.OpenForWrite(x.cfg.FS, path); err == nil {
		x.mu.open = f
	}
	return err
}

func (x *Index) path(name string) string { return x.cfg.FS.PathJoin(x.cfg.Dir, name) }

// Through returns how much of the log the index held when it was opened; zero if none.
func (x *Index) Through() commitlog.Mark { return x.through }

// KeyHash returns the hash under which a unique key or a business key is indexed.
func KeyHash(key []byte) uint32 { return magnitude(message.Hash(0).AddUpper(key)) }

// TagHash returns the hash under which a tag of a topic is indexed.
func TagHash(topic, tag []byte) uint32 {
	return magnitude(message.Hash(0).Add(topic).Add([]byte("#T#")).Add(tag))
}

func magnitude(h message.Hash) uint32 { return uint32(max(h, -h)) & math.MaxInt32 }

// AppendHashes appends the hashes under which a message is indexed.
func AppendHashes(dst []uint32, r *message.Record, labels *message.Labels) []uint32 {
	if len(labels.UniqueKey) > 0 {
		dst = append(dst, KeyHash(labels.UniqueKey))
	}
	for key := range labels.Keys() {
		dst = append(dst, KeyHash(key))
	}
	if len(labels.Tag) > 0 {
		dst = append(dst, TagHash(r.Topic(), labels.Tag))
		if former := formerTopic(r); former != nil {
			dst = append(dst, TagHash(former, labels.Tag))
		}
	}
	return dst
}

// Add indexes a message. Store times must not fall. All of a message's entries go into one
// file, so that a repeated hash is always met twice in a row.
func (x *Index) Add(r *message.Record, labels *message.Labels) error {
	hashes := AppendHashes(x.hashes[:0], r, labels)
	if x.hashes = hashes; len(hashes) == 0 {
		return nil
	}
	position, millis := r.Position(), r.StoreMillis()

	x.mu.Lock()
	defer x.mu.Unlock()
	if f := x.mu.open; f == nil || int(f.Entries)+len(hashes) > x.cfg.Entries {
		if err := x.roll(position, millis); err != nil {
			return err
		}
	}
	f := x.mu.open
	for _, hash := range hashes {
		f.add(hash, position, millis)
	}
	if len(f.recent) >= writeBehind {
		return f.write()
	}
	return nil
}

// roll seals the open file, if any, and begins one with the given message.
func (x *Index) roll(position message.Position, millis int64) (err error) {
	next := &openFile{
		fileInfo: fileInfo{FirstPosition: position, FirstMillis: millis, Slots: uint32(x.cfg.Slots), Entries: 1},
		recent:   make([]byte, entrySize),
	}
	if f := x.mu.open; f != nil {
		if err := f.seal(); err != nil {
			return err
		}
		f.Sealed, x.mu.open = true, nil
		x.mu.sealed = append(x.mu.sealed, f.fileInfo)
		if err := f.file.Close(); err != nil {
			return err
		}
		if f.Slots == next.Slots {
			next.slots = f.slots
			clear(next.slots)
		}
	}
	if next.slots == nil {
		next.slots = make([]uint32, next.Slots)
	}
	next.path = x.path(next.name())
	if next.file, err = disk.Create(x.cfg.FS, next.path); err == nil {
		x.mu.open = next
	}
	return err
}

// Checkpoint notes that the index holds the log up to through. The function that it returns
// makes this durable, and may run while Add goes on. The log must be synced before it is called.
func (x *Index) Checkpoint(through commitlog.Mark) (finish func() error, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	m := manifest{through, slices.Clone(x.mu.sealed), x.Reach()}
	if f := x.mu.open; f != nil {
		if err := f.write(); err != nil {
			return nil, err
		}
		info := f.fileInfo
		info.Checksum = f.checksum()
		m.Files = append(m.Files, info)
	}
	return func() error {
		for i := range m.Files {
			if err := x.makeDurable(i, &m.Files[i]); err != nil {
				return err
			}
		}
		if err := disk.SyncDir(x.cfg.FS, x.cfg.Dir); err != nil {
			return err
		}
		return x.save(m)
	}, nil
}

// makeDurable takes a file and its place among the files, which only a trim changes.
func (x *Index) makeDurable(i int, info *fileInfo) error {
	switch {
	case info.filtered:
		return nil
	case !info.Sealed:
		return disk.SyncFile(x.cfg.FS, info.path)
	}
	if err := x.writeFilter(info); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.mu.sealed = slices.Clone(x.mu.sealed)
	x.mu.sealed[i].filtered = true
	return nil
}

func (x *Index) save(m manifest) error {
	x.saved = m
	return disk.WriteManifest(x.cfg.FS, x.path(manifestName), m)
}

// Trim deletes the sealed files whose messages all lie before start. It must not run beside
// the end of a checkpoint. A file that is too old leaves the index's reach in one call and is
// deleted in the next, when no search reads it.
func (x *Index) Trim(start message.Position) error {
	start = max(start, x.Reach())
	for _, f := range x.saved.Files {
		if x.cfg.Retention > 0 && f.Sealed && time.Since(time.UnixMilli(f.LastMillis)) > x.cfg.Retention {
			x.reach.Store(int64(max(x.Reach(), f.LastPosition+1)))
		}
	}
	count := 0
	for count < len(x.saved.Files) && x.saved.Files[count].Sealed && x.saved.Files[count].LastPosition < start {
		count++
	}
	if count == 0 {
		return nil
	}
	x.mu.Lock()
	expired := x.mu.sealed[:count]
	x.mu.sealed = x.mu.sealed[count:]
	x.mu.Unlock()
	err := x.save(manifest{x.saved.Through, x.saved.Files[count:], x.Reach()})
	for i := 0; i < count && err == nil; i++ {
		path := expired[i].path
		err = x.cfg.FS.Remove(path)
		x.files.Forget(path)
	}
	return err
}

// Reach implements [View].
func (x *Index) Reach() message.Position { return message.Position(x.reach.Load()) }

// Newest returns the store time and position of the last message indexed, or zeros.
func (x *Index) Newest() (millis int64, position message.Position) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if f := x.mu.open; f != nil {
		return f.LastMillis, f.LastPosition
	}
	return 0, 0
}

// Close drops whatever came after the last finished checkpoint.
func (x *Index) Close() error {
	x.files.Close()
	if f := x.mu.open; f != nil {
		return f.file.Close()
	}
	return nil
}
