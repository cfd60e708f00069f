package disk

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// ErrDamaged is wrapped by every error which says that stored bytes are not what was written.
var ErrDamaged = errors.New("damaged")

// DamageError locates damage.
type DamageError struct {
	Path    string
	Offset  int64 // within the file
	Problem string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", e.Path, e.Offset, e.Problem)
}

func (e *DamageError) Unwrap() error { return ErrDamaged }

// IsFull reports whether err says that the disk has no room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// IsRefusal reports whether the operating system refused an operation, which says nothing
// against the files themselves.
func IsRefusal(err error) bool {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	return fromSystem && !errors.Is(err, os.ErrNotExist)
}

func missingIsDamage(path string, err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return &DamageError{path, 0, "the file is missing"}
	}
	return err
}

// IsUnreadable reports whether stored bytes are damaged, or the device cannot read them.
func IsUnreadable(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, syscall.EIO) }
