package store

import (
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/disk"
)

// A command that changes a directory in several steps has a file there from before the first until
// after the last. Meanwhile only that command can open it.
const (
	restoringName = "RESTORING"
	salvagingName = "SALVAGING"
)

func refuseUnfinished(cfg *Config) error {
	for name, command := range map[string]string{restoringName: "restore", salvagingName: "salvage"} {
		if _, err := cfg.FS.Stat(cfg.path(name)); err == nil {
			return fmt.Errorf("'contrail store %s' has not finished in %s; if it was interrupted, run it again", command, cfg.Dir)
		}
	}
	return nil
}

func finish(cfg *Config, name string) error {
	return errors.Join(cfg.FS.Remove(cfg.path(name)), disk.SyncDir(cfg.FS, cfg.Dir))
}
