package budget

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// collectAt is Go's GOGC. Most of a broker's heap is the index's slots and Pebble's blocks, which
// have no pointers to follow, so collecting twice as often costs little.
const collectAt = 50

// KeepHeapSmall lets garbage grow to half of what is live, unless GOGC is set.
func KeepHeapSmall() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(collectAt)
	}
}

// AdoptCap sets Go's memory limit to half of what Linux allows the process, unless GOMEMLIMIT is
// set. The collector would otherwise let garbage grow past a container's cap. The other half is
// for the page cache, and for what is allocated while a collection runs.
func AdoptCap() {
	if limit := readCap(os.DirFS("/")); limit < math.MaxInt64 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 2)
	}
}

// readCap returns the lowest of "ulimit -d" and the limits of the process's control groups, in
// either version, or [math.MaxInt64].
func readCap(root fs.FS) int64 {
	const none = 1 << 60 // Version 1 writes a number above this for no limit.
	lowest := int64(math.MaxInt64)
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name) // What cannot be read sets no limit.
		return string(text)
	}
	note := func(text string) {
		first, _, _ := strings.Cut(strings.TrimSpace(text), " ")
		if n, err := strconv.ParseInt(first, 10, 64); err == nil && n > 0 && n < none {
			lowest = min(lowest, n)
		}
	}
	_, data, _ := strings.Cut(read("proc/self/limits"), "Max data size")
	note(data)
	for line := range strings.Lines(read("proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		file, known := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controller]
		for dir := path.Join("/", group); known; dir = path.Dir(dir) {
			note(read(path.Join("sys/fs/cgroup", controller, dir, file)))
			known = dir != "/"
		}
	}
	return lowest
}
