// Package cache keeps other people's programs in the user's cache directory.
package cache

import (
	"errors"
	"os"
	"path/filepath"
)

// Install returns the directory of a name. Unless that exists, fill is given a
// scratch directory, which is then renamed: neither an interrupted run nor a
// concurrent one leaves half an installation.
func Install(name string, fill func(dir string) error) (_ string, err error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := filepath.Join(root, "contrail", name)
	if _, err := os.Stat(home); err == nil {
		return home, nil
	}
	if err := os.MkdirAll(filepath.Dir(home), 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(home), "partial-")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	if err := fill(scratch); err != nil {
		return "", err
	}
	if err := os.Rename(scratch, home); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return home, nil
}
