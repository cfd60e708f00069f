package importer

import (
	"fmt"
	"os"
	"path/filepath"
)

// keepApart refuses a target that is a directory of the source, or lies in one.
func keepApart(cfg *Config) error {
	dir, err := filepath.Abs(cfg.Target.Dir)
	if err != nil {
		return err
	}
	// Of the part that exists, links are followed, so that the parents are the real ones.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
			break
		}
	}
	// Any part of the store may be a link to another disk.
	sources := append([]string{cfg.Source}, cfg.LogDirs...)
	parts, _ := os.ReadDir(cfg.Source) // Opening the store says what is wrong with it.
	for _, part := range parts {
		sources = append(sources, filepath.Join(cfg.Source, part.Name()))
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, source := range sources {
			if sameFile(dir, source) {
				return fmt.Errorf("the data directory %s lies in Apache's %s, which an import never changes; choose one outside it with --data", cfg.Target.Dir, source)
			}
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}
