// Package apachestore reads the store directory of a stopped Apache RocketMQ broker, 4.x or 5.x:
// its commit log, its consume queues, and the files in config/. It opens nothing for writing.
//
// A [Store] is not safe for concurrent use.
package apachestore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/contrailmq/contrail/internal/message"
)

// What a store directory holds.
const (
	logDir    = "commitlog"
	queuesDir = "consumequeue"
	configDir = "config"
	abortName = "abort"
	lockName  = "lock"
)

// Store is an open store directory.
type Store struct {
	Config
	// Clean says that the broker was shut down, and not killed.
	Clean bool
	// Torn says that [Store.Read] has found the log to end in something that is no whole record.
	Torn bool
	// Queues are the consume queues that have an entry.
	Queues map[QueueName]*Queue

	dir      string
	lock     *os.File // nil if there is no such file
	segments []file   // without those at the end that are still blank
	// queued is where the last record ends that a consume queue points to.
	queued message.Position
	log    openFile
}

// Open opens a store, and keeps Apache from starting on it. logDirs are where its commit log
// lies, if that is not in dir. Its errors name the fix.
func Open(dir string, logDirs []string) (_ *Store, err error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory that can be read; give the storePathRootDir of Apache's broker", dir)
	}
	s := &Store{dir: dir, Clean: !exists(filepath.Join(dir, abortName))}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := checkLayout(dir); err != nil {
		return nil, err
	}
	if err := s.holdLock(); err != nil {
		return nil, err
	}
	if s.Config, err = readConfig(dir); err != nil {
		return nil, err
	}
	if err := s.findQueues(); err != nil {
		return nil, err
	}
	if len(logDirs) == 0 {
		logDirs = []string{filepath.Join(dir, logDir)}
	}
	if err := s.findSegments(logDirs); err != nil {
		return nil, err
	}
	return s, nil
}

// Close releases the store.
func (s *Store) Close() {
	s.log.close()
	for _, q := range s.Queues {
		q.Close()
	}
	if s.lock != nil {
		_ = s.lock.Close() // It was only read.
	}
}

func (s *Store) holdLock() (err error) {
	if s.lock, err = os.Open(filepath.Join(s.dir, lockName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && isLocked(s.lock) {
		return fmt.Errorf("a broker is running on %s; stop it first, or move without downtime: %s", s.dir, LiveWay)
	}
	return err
}

// Start returns where the commit log begins.
func (s *Store) Start() message.Position {
	if len(s.segments) == 0 {
		return 0
	}
	return message.Position(s.segments[0].base)
}

// ExpectedEnd returns about where the commit log ends. Only reading it tells exactly.
func (s *Store) ExpectedEnd() message.Position {
	if len(s.segments) == 0 {
		return 0
	}
	last := s.segments[len(s.segments)-1]
	if s.queued < message.Position(last.base) {
		return message.Position(last.end())
	}
	return min(s.queued, message.Position(last.end()))
}

func (s *Store) findSegments(dirs []string) error {
	for _, dir := range dirs {
		files, err := listFiles(dir)
		// Apache makes the directory for its first message.
		if errors.Is(err, fs.ErrNotExist) && dir == filepath.Join(s.dir, logDir) {
			continue
		}
		if err != nil {
			return fmt.Errorf("cannot read the commit log: %w", err)
		}
		s.segments = append(s.segments, files...)
	}
	if len(s.segments) == 0 && s.queued > 0 {
		return fmt.Errorf("%s has queues but no commit log; if Apache's storePathCommitLog puts that elsewhere, name the place with --commitlog", s.dir)
	}
	slices.SortFunc(s.segments, func(a, b file) int { return cmp.Compare(a.base, b.base) })
	// Apache allocates files ahead of need.
	for len(s.segments) > 1 {
		var word [8]byte
		if _, err := s.log.read(s.segments[len(s.segments)-1], word[:], 0); err != nil {
			return err
		}
		if word != [8]byte{} {
			break
		}
		s.segments = s.segments[:len(s.segments)-1]
	}
	for i := 1; i < len(s.segments); i++ {
		if before, next := s.segments[i-1], s.segments[i]; before.end() != next.base {
			return fmt.Errorf("%s ends at position %d, and the next file is %s; restore what is missing, or name every directory of the commit log with --commitlog",
				before.path, before.end(), next.path)
		}
	}
	return nil
}
