// Package kv opens Pebble the way every view of the log needs it: with no write-ahead log of
// its own, since the commit log is one, and unable to make anything durable before the log is.
package kv

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/contrailmq/contrail/internal/disk"
)

// Config says where a database lives.
type Config struct {
	FS  disk.FS
	Dir string
	// SyncLog makes all that has been applied durable in the commit log.
	SyncLog func() error
	// Uncompressed is for data that is small beside the log, and read on the hot path.
	Uncompressed bool
	// Fences are one-byte keys, in order, that no file may span. Files that held the busy ends of two
	// tables would overlap all that lies between, and have it rewritten at every compaction.
	Fences string
	Log    *slog.Logger
}

// DB is a Pebble database whose writes are lost in a crash until they are flushed. What
// survives is always a prefix of the batches committed.
type DB struct {
	*pebble.DB
	dir    string
	failed chan error // the latest background error, if no Flush has reported it
	damage atomic.Pointer[error]
}

// errorPause keeps Pebble, which retries a failed flush at once, from spinning on a full disk.
const errorPause = 100 * time.Millisecond

// probeBytes is room for a manifest and the options file.
const probeBytes = 64 << 10

// Freeze returns a database's directory as it is now, for [Open], which then changes nothing there.
func Freeze(fs disk.FS, dir string) (*disk.Frozen, error) { return disk.Freeze(fs, dir, isTable) }

// Open opens a database, or creates it if its directory is missing.
func Open(cfg Config) (*DB, error) {
	db := &DB{dir: cfg.Dir, failed: make(chan error, 1)}
	fs := &logFirstFS{FS: cfg.FS, syncLog: cfg.SyncLog}
	opts := &pebble.Options{
		FS:                          fs,
		DisableWAL:                  true,
		FormatMajorVersion:          pebble.FormatTableFormatV6,
		CacheSize:                   16 << 20,
		MemTableSize:                4 << 20,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       64,
		MaxManifestFileSize:         64 << 10, // Each checkpoint adds to it, and each start reads it all. The default is 128 MiB.
		MaxOpenFiles:                128,
		Logger:                      logger{cfg.Log, cfg.Dir},
		EventListener: &pebble.EventListener{
			// The read that met the corruption returns it; the default would end the process.
			DataCorruption: func(info pebble.DataCorruptionInfo) { _ = db.Damage(info.Details) },
			BackgroundError: func(err error) {
				select {
				case db.failed <- err:
					cfg.Log.Error("background work on a database failed", "dir", cfg.Dir, "error", err)
				default:
				}
				// A pause here holds Pebble's lock, so it is left to the next table if there will be one.
				if pebble.IsCorruptionError(err) {
					time.Sleep(errorPause)
				} else {
					fs.retrying.Store(true)
				}
			},
		},
	}
	compactions := new(scheduler)
	opts.Experimental.CompactionScheduler = compactions
	opts.Experimental.SpanPolicyFunc = func(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
		if next := strings.IndexFunc(cfg.Fences, func(fence rune) bool { return string(fence) > string(start) }); next >= 0 {
			end = []byte{cfg.Fences[next]}
		}
		return pebble.SpanPolicy{}, end, nil
	}
	_, opts.DisableAutomaticCompactions = cfg.FS.(*disk.Frozen) // They would fill the memory.
	if cfg.Uncompressed {
		opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	}
	if err := disk.MakeDir(cfg.FS, cfg.Dir); err != nil {
		return nil, err
	}
	names, err := cfg.FS.List(cfg.Dir)
	if err != nil {
		return nil, err
	}
	if err := probe(cfg.FS, cfg.Dir); err != nil {
		return nil, fmt.Errorf("opening %s: %w", cfg.Dir, err)
	}
	if err := dropOptions(cfg.FS, cfg.Dir, names); err != nil {
		return nil, fmt.Errorf("opening %s: %w", cfg.Dir, err)
	}
	// Tables without a manifest are damage. Pebble would start afresh, and delete them.
	opts.ErrorIfNotExists = slices.ContainsFunc(names, isTable)
	if db.DB, err = pebble.Open(cfg.Dir, opts); err != nil {
		return nil, db.openError(err)
	}
	compactions.start()
	return db, nil
}

// probe finds out whether dir takes writes. Pebble writes a manifest as it opens, on a goroutine
// of its own, and ends the process if it cannot.
func probe(fs disk.FS, dir string) error {
	path := fs.PathJoin(dir, "probe")
	f, err := disk.Create(fs, path)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, probeBytes))
	return cmp.Or(err, f.Close(), fs.Remove(path))
}

// dropOptions deletes Pebble's note of the last run's options. Nothing in it is needed, and Pebble
// would refuse a whole database for damage there.
func dropOptions(fs disk.FS, dir string, names []string) error {
	for _, name := range names {
		if strings.HasPrefix(name, "OPTIONS-") {
			if err := fs.Remove(fs.PathJoin(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush makes every committed batch durable. Unlike Pebble's own, it gives up on an error.
func (db *DB) Flush() error {
	flushed, err := db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case err := <-db.failed:
		return db.Classify(err)
	}
}

// Read appends key's value to dst. An absent key appends nothing.
func (db *DB) Read(dst, key []byte) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return dst, nil
	}
	if err != nil {
		return dst, db.Classify(err)
	}
	return append(dst, value...), closer.Close()
}

// ReadJSON decodes key's value into v. An absent key leaves v alone.
func (db *DB) ReadJSON(key []byte, v any) error {
	stored, err := db.Read(nil, key)
	if err != nil || stored == nil {
		return err
	}
	if err := json.Unmarshal(stored, v); err != nil {
		return db.Damage(fmt.Errorf("the row %q: %w", key, err))
	}
	return nil
}

// Scan visits the keys from lower up to but not including upper, until visit returns false.
// The slices are valid only during the call.
func (db *DB) Scan(lower, upper []byte, visit func(key, value []byte) bool) error {
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return db.Classify(err)
	}
	for ok := it.First(); ok; ok = it.Next() {
		if value, err := it.ValueAndErr(); err != nil || !visit(it.Key(), value) {
			break
		}
	}
	return db.Classify(it.Close())
}

// Classify turns Pebble's reports of corruption into errors that wrap [disk.ErrDamaged].
func (db *DB) Classify(err error) error {
	if err != nil && pebble.IsCorruptionError(err) {
		return db.Damage(err)
	}
	return err
}

// openError blames the files unless the system refused something: Pebble has many words for a
// manifest that it cannot read, and marks only some of them as corruption.
func (db *DB) openError(err error) error {
	if disk.IsRefusal(err) {
		return fmt.Errorf("opening %s: %w", db.dir, err)
	}
	return db.Damage(err)
}

// Damage returns an error that blames the database for err, and wraps [disk.ErrDamaged].
func (db *DB) Damage(err error) error {
	damage := fmt.Errorf("%s is %w: %s", db.dir, disk.ErrDamaged, strings.Join(strings.Fields(err.Error()), " "))
	db.Condemn(damage)
	return damage
}

// Condemn notes damage that was found in the database's files.
func (db *DB) Condemn(damage error) {
	if !errors.Is(damage, disk.ErrDamaged) {
		damage = fmt.Errorf("%s is %w: %w", db.dir, disk.ErrDamaged, damage)
	}
	db.damage.CompareAndSwap(nil, &damage)
}

// Damaged returns the first damage that any read or compaction has met, or nil.
func (db *DB) Damaged() error {
	if damage := db.damage.Load(); damage != nil {
		return *damage
	}
	return nil
}

// logFirstFS syncs the log before a table is written. By then the table's content is fixed, and
// it counts only once the manifest names it, so no view can get ahead of the log.
type logFirstFS struct {
	disk.FS
	syncLog  func() error
	retrying atomic.Bool // the next table follows a failure
}

func (fs *logFirstFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if isTable(name) {
		if fs.retrying.Swap(false) {
			time.Sleep(errorPause)
		}
		if err := fs.syncLog(); err != nil {
			return nil, err
		}
	}
	if err := fs.orderMarker(name); err != nil {
		return nil, err
	}
	return fs.FS.Create(name, category)
}

func (fs *logFirstFS) Remove(name string) error {
	if err := fs.orderMarker(name); err != nil {
		return err
	}
	return fs.FS.Remove(name)
}

// orderMarker syncs the directory before a marker changes. Pebble creates a manifest, creates
// the marker that names it and removes the old marker under one sync, so a file system that
// reorders them could leave a marker with no manifest.
func (fs *logFirstFS) orderMarker(name string) error {
	if strings.HasPrefix(fs.PathBase(name), "marker.manifest") {
		return disk.SyncDir(fs.FS, fs.PathDir(name))
	}
	return nil
}

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }
