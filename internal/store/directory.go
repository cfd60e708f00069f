package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
)

// formatVersion rises whenever an older release could misread what this one writes; see
// docs/storage-format.md, and package upgrade.
const formatVersion = 1

// What a data directory holds.
const (
	formatName  = "FORMAT"
	lockName    = "LOCK"
	reserveName = "reserve"
	logDir      = "commitlog"
	queuesDir   = "consumequeue"
	indexDir    = "index"
	orderedDir  = "orderedindex"
	stateDir    = "state"
	// asideSuffix marks a directory that is being deleted.
	asideSuffix = ".damaged"
)

// Founding gives a new store its place in a replica group.
type Founding struct {
	Genesis commitlog.Genesis
	Node    uint64
}

func loneFounding() *Founding {
	node := NewID()
	return &Founding{commitlog.Genesis{Group: NewID(), Voters: []uint64{node}}, node}
}

func (c *Config) path(name string) string { return c.FS.PathJoin(c.Dir, name) }

var errInUse = errors.New("is in use")

// lockDirectory creates the data directory if need be, and keeps other brokers out of it. Whatever
// changes a directory begins here.
func lockDirectory(cfg *Config) (io.Closer, error) {
	if err := refuseNewer(cfg); err != nil {
		return nil, err
	}
	var lock io.Closer
	err := disk.MakeDir(cfg.FS, cfg.Dir)
	if err == nil {
		if lock, err = cfg.FS.Lock(cfg.path(lockName)); err == nil {
			return lock, nil
		}
		// A refused lock is a bare error; a file that cannot be made comes with its path.
		if _, cannotCreate := errors.AsType[*os.PathError](err); !cannotCreate {
			return nil, fmt.Errorf("the data directory %s %w by another broker; stop that one, or choose another directory with --data", cfg.Dir, errInUse)
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return nil, fmt.Errorf("cannot write to the data directory %s (%w); mend its permissions, or choose another with --data", cfg.Dir, err)
}

// checkFormat refuses a store that is not ours to open, and founds one in a new directory.
func checkFormat(cfg *Config) error {
	text, err := disk.ReadFile(cfg.FS, cfg.path(formatName))
	if errors.Is(err, os.ErrNotExist) {
		return found(cfg)
	}
	if err != nil {
		return err
	}
	if string(text) == importingFormat {
		return cfg.refuseHalfImported()
	}
	if parseFormat(text) == 0 {
		return fmt.Errorf("%s is %w: it should hold a line such as \"contrail %d\"; write that into it, and run 'contrail store verify', or restore from a backup",
			cfg.path(formatName), disk.ErrDamaged, formatVersion)
	}
	return refuseNewer(cfg)
}

// parseFormat returns 0 for text that names no format.
func parseFormat(text []byte) int {
	number, ours := strings.CutPrefix(strings.Trim(string(text), "\uFEFF \t\r\n"), "contrail ")
	if version, err := strconv.Atoi(number); ours && err == nil {
		return max(version, 0)
	}
	return 0
}

// refuseNewer comes before anything else is made of a directory, since its files may mean something
// else. It leaves a format file that cannot be read to checkFormat.
func refuseNewer(cfg *Config) error {
	text, _ := disk.ReadFile(cfg.FS, cfg.path(formatName))
	if version := parseFormat(text); version > formatVersion {
		return fmt.Errorf("the data directory %s has format %d, and this Contrail reads up to format %d; run the newer release that wrote it",
			cfg.Dir, version, formatVersion)
	}
	return nil
}

// refuseForeign checks a directory that has no format file.
func refuseForeign(cfg *Config) error {
	if err := refuseUnfinished(cfg); err != nil {
		return err
	}
	used, err := commitlog.HasFrames(cfg.FS, cfg.path(logDir))
	if err != nil {
		return err
	}
	// A damaged view is deleted and rebuilt, which must never happen to someone else's files.
	for _, name := range []string{queuesDir, indexDir, orderedDir, stateDir, reserveName} {
		_, err := cfg.FS.Stat(cfg.path(name))
		used = used || err == nil
	}
	if used {
		return fmt.Errorf("%s holds data but no %s file, so it may be Apache RocketMQ's store or something else; "+
			"choose an empty directory with --data, or restore that file", cfg.Dir, formatName)
	}
	return nil
}

// found writes the format file last, so that a crash before it leaves a directory still new.
func found(cfg *Config) error {
	if err := refuseForeign(cfg); err != nil {
		return err
	}
	founding := cfg.Founding
	if founding == nil {
		founding = loneFounding()
	}
	if err := commitlog.Create(cfg.FS, cfg.path(logDir), founding.Genesis, founding.Node); err != nil {
		return err
	}
	return writeFormat(cfg)
}

func writeFormat(cfg *Config) error {
	return disk.Replace(cfg.FS, cfg.path(formatName), fmt.Appendf(nil, "contrail %d\n", formatVersion))
}

func exists(fs disk.FS, path string) bool {
	_, err := fs.Stat(path)
	return !errors.Is(err, os.ErrNotExist)
}

// wipe deletes a directory in one step, as far as a crash can tell.
func wipe(fs disk.FS, dir string) error {
	aside := dir + asideSuffix
	if err := fs.RemoveAll(aside); err != nil {
		return err
	}
	if err := fs.Rename(dir, aside); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := disk.SyncDir(fs, fs.PathDir(dir)); err != nil {
		return err
	}
	return fs.RemoveAll(aside)
}
