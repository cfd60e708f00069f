//go:build linux && (amd64 || arm64)

package disk

import (
	"bytes"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

const (
	// mappedBytes of a file are mapped, whatever its size. Reads beyond take a system call.
	mappedBytes = 1 << 30
	blockBytes  = 1 << 20
	// A block that was in memory is trusted to be so for trustFor; one that was not is asked
	// about again after doubtFor.
	trustFor = 3 * time.Second
	doubtFor = time.Second
	// shedAfter is how long a block that nobody reads stays mapped, and so counts toward our resident
	// size. One that is in use stays: mapping its pages again costs ten times what reading them does.
	shedAfter = 10 * time.Second
)

// mapping reads what the page cache has without a system call, which costs more than copying a
// message. It never touches a cold page: the scheduler cannot see a wait for a page fault, and
// would run nothing else on that core meanwhile.
type mapping struct {
	data []byte
	// Each is a time since born, until which a block is known to be in memory or, if negative, not.
	blocks [mappedBytes / blockBytes]atomic.Int64
	born   time.Time

	mu   sync.Mutex
	shed *time.Timer // nil unless pages may be mapped
}

// newMapping returns nil if the file cannot be mapped.
func newMapping(file File) *mapping {
	fd := file.Fd()
	if fd == vfs.InvalidFd {
		return nil
	}
	data, err := unix.Mmap(int(fd), 0, mappedBytes, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil
	}
	return &mapping{data: data, born: time.Now()}
}

// read reports whether it filled p.
func (m *mapping) read(p []byte, offset int64) (ok bool) {
	end := offset + int64(len(p))
	if m == nil || offset < 0 || end > mappedBytes || len(p) == 0 || len(p) > blockBytes/16 {
		return false
	}
	now := time.Since(m.born)
	if !m.inMemory(offset/blockBytes, now) || !m.inMemory((end-1)/blockBytes, now) {
		return false
	}
	// Someone may have cut the file short, or the page may be gone and the disk failing.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	copy(p, m.data[offset:end])
	return true
}

func (m *mapping) inMemory(block int64, now time.Duration) bool {
	known := time.Duration(m.blocks[block].Load())
	if now < max(known, -known) {
		return known > 0
	}
	var room [blockBytes / 4096]byte
	pages := room[:blockBytes/os.Getpagesize()]
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&m.data[block*blockBytes])), blockBytes, uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 || bytes.IndexByte(pages, 0) >= 0 {
		m.blocks[block].Store(-int64(now + doubtFor))
		return false
	}
	m.blocks[block].Store(int64(now + trustFor))
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shed == nil {
		m.shed = time.AfterFunc(shedAfter, m.shedPages)
	}
	return true
}

// shedPages leaves them in the page cache. A reader that is at work meanwhile just maps them again.
func (m *mapping) shedPages() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shed = nil
	now, inUse := time.Since(m.born), false
	for i := range len(m.data) / blockBytes {
		switch known := m.blocks[i].Load(); {
		case known == 0:
		case now < time.Duration(max(known, -known))+shedAfter:
			inUse = true
		case m.blocks[i].CompareAndSwap(known, 0):
			_ = unix.Madvise(m.data[i*blockBytes:][:blockBytes], unix.MADV_DONTNEED) // It is only a saving.
		}
	}
	if inUse {
		m.shed = time.AfterFunc(shedAfter, m.shedPages)
	}
}

// close needs all reads to have ended.
func (m *mapping) close() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shed != nil {
		m.shed.Stop()
	}
	_ = unix.Munmap(m.data) // It fails only for what is no mapping.
	m.data = nil
}
