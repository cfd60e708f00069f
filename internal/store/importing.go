package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

// importingFormat is what the format file holds until an import is complete.
const importingFormat = "importing\n"

// scratchDir is an import's own, and goes when that ends.
const scratchDir = "importing"

// importedDirs is all that an import makes, but for the format file and the lock.
var importedDirs = []string{logDir, stateDir, queuesDir, indexDir, orderedDir, reserveName, scratchDir}

func (c *Config) refuseHalfImported() error {
	if c.importing {
		return nil
	}
	return fmt.Errorf("the data directory %s holds an import that has not finished; run 'contrail store import' on it again", c.Dir)
}

// CheckImport says why a directory cannot take an import, if so. Otherwise it returns how many
// bytes an earlier attempt has left there, which the next deletes. It changes nothing.
func CheckImport(cfg Config) (left int64, err error) {
	text, err := disk.ReadFile(cfg.FS, cfg.path(formatName))
	switch {
	case errors.Is(err, os.ErrNotExist) && !AwaitsCopy(cfg) && !exists(cfg.FS, cfg.path(scratchDir)):
		return 0, cmp.Or(refuseForeign(&cfg), refuseInTheWay(&cfg))
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return 0, fmt.Errorf("%w; choose another directory with --data", err)
	case string(text) != importingFormat:
		return 0, fmt.Errorf("the data directory %s already holds data, and an import needs a new one; choose another with --data", cfg.Dir)
	}
	for _, name := range importedDirs {
		files, _ := cfg.FS.List(cfg.path(name)) // What cannot be listed is not counted on.
		for _, file := range files {
			size, _ := disk.Size(cfg.FS, cfg.FS.PathJoin(cfg.path(name), file))
			left += size
		}
	}
	return left, nil
}

// refuseInTheWay refuses a new directory that has something under a name which an import clears.
// That may be anything, Apache's own commit log too.
func refuseInTheWay(cfg *Config) error {
	for _, name := range importedDirs {
		for _, path := range []string{cfg.path(name), cfg.path(name + asideSuffix)} {
			if exists(cfg.FS, path) {
				return fmt.Errorf("%s is in the way, and an import deletes nothing that it has not made; choose an empty directory with --data", path)
			}
		}
	}
	return nil
}

// Import is a new store that is being filled with another broker's messages, by appending to its
// log and applying. Nothing else opens its directory until it is finished.
type Import struct{ *Store }

// BeginImport founds a store whose log begins at start, in place of any unfinished import.
func BeginImport(cfg Config, start message.Position) (*Import, error) {
	lock, err := lockDirectory(&cfg)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(foundImport(&cfg, start), lock.Close()); err != nil {
		return nil, err
	}
	cfg.importing = true
	s, err := Open(cfg)
	if err != nil {
		return nil, err
	}
	return &Import{s}, nil
}

func foundImport(cfg *Config, start message.Position) error {
	if _, err := CheckImport(*cfg); err != nil {
		return err
	}
	if err := disk.Replace(cfg.FS, cfg.path(formatName), []byte(importingFormat)); err != nil {
		return err
	}
	for _, name := range importedDirs {
		if err := wipe(cfg.FS, cfg.path(name)); err != nil {
			return err
		}
	}
	f := loneFounding()
	f.Genesis.Position, f.Genesis.Imported = start, commitlog.Importing
	return commitlog.Create(cfg.FS, cfg.path(logDir), f.Genesis, f.Node)
}

// ScratchDir returns a directory for the importer's notes, which does not exist yet.
func (im *Import) ScratchDir() string { return im.cfg.path(scratchDir) }

// Finish makes the directory an ordinary one. Close must still be called.
func (im *Import) Finish() error {
	last := im.log.Last()
	if err := im.log.SetVote(commitlog.Vote{Term: last.Term, Commit: last.Index}); err != nil {
		return err
	}
	if err := cmp.Or(im.cfg.FS.RemoveAll(im.ScratchDir()), im.Checkpoint(), im.log.Settle()); err != nil {
		return err
	}
	return writeFormat(&im.cfg)
}
