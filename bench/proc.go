//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// clockTick is the unit of the times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// usage is CPU time: a reading of the counters, or the difference of two.
type usage struct {
	server, generator time.Duration
	// stolen is the part of the machine's time that its host gave to others.
	stolen, machine time.Duration
}

func (u usage) since(earlier usage) usage {
	return usage{u.server - earlier.server, u.generator - earlier.generator, u.stolen - earlier.stolen, u.machine - earlier.machine}
}

func readUsage(serverPIDs []int) (u usage, err error) {
	for _, pid := range serverPIDs {
		used, err := processTime(pid)
		if err != nil {
			return u, err
		}
		u.server += used
	}
	if u.generator, err = processTime(os.Getpid()); err != nil {
		return u, err
	}
	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		return u, err
	}
	u.stolen, u.machine, err = parseMachineTime(string(stat))
	return u, err
}

func processTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	return parseProcessTime(string(stat))
}

// parseProcessTime adds utime and stime. It counts fields from the end of the program's name,
// which may itself hold spaces and parentheses.
func parseProcessTime(stat string) (time.Duration, error) {
	return sumTicks(strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:]), 11, 13)
}

// parseMachineTime reads the first line's eight kinds of time, of which steal is the last. The
// guest times that follow are already part of the first two.
func parseMachineTime(stat string) (stolen, total time.Duration, err error) {
	line, _, _ := strings.Cut(stat, "\n")
	if stolen, err = sumTicks(strings.Fields(line), 8, 9); err != nil {
		return 0, 0, err
	}
	total, err = sumTicks(strings.Fields(line), 1, 9)
	return stolen, total, err
}

func sumTicks(fields []string, from, to int) (sum time.Duration, err error) {
	if len(fields) < to {
		return 0, fmt.Errorf("too few fields in a line of /proc: %q", fields)
	}
	for _, field := range fields[from:to] {
		ticks, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return 0, err
		}
		sum += time.Duration(ticks) * clockTick
	}
	return sum, nil
}

// residentAnon returns the processes' resident bytes, without mapped files: those are page
// cache, which a server that does not map its log uses just the same.
func residentAnon(pids []int) (total int64, err error) {
	for _, pid := range pids {
		size, err := procSize(fmt.Sprintf("/proc/%d/status", pid), "RssAnon")
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, nil
}

func procSize(path, name string) (int64, error) {
	kib, err := strconv.ParseInt(strings.TrimSuffix(procValue(path, name), " kB"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s gives no %s", path, name)
	}
	return kib << 10, nil
}

// procValue returns the value of the first "name: value" line in a file, or "".
func procValue(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// describeMachine names the hardware, and the file system that dir is on.
func describeMachine(dir string) string {
	memory, _ := procSize("/proc/meminfo", "MemTotal")
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%s, %d cores, %.0f GiB of memory, data on %s; Linux %s, %s",
		cmp.Or(procValue("/proc/cpuinfo", "model name"), runtime.GOARCH), runtime.NumCPU(), float64(memory)/(1<<30),
		fileSystem(dir), strings.TrimSpace(string(kernel)), runtime.Version())
}

func fileSystem(dir string) string {
	known := map[uint32]string{
		0xEF53: "ext4", 0x58465342: "XFS", 0x9123683E: "Btrfs", 0x2FC12FC1: "ZFS", 0x794C7630: "overlayfs",
		0x01021994: "tmpfs, which is no disk (see -dir)",
	}
	var stat syscall.Statfs_t
	_ = syscall.Statfs(dir, &stat) // A failure leaves a type that is not known.
	return cmp.Or(known[uint32(stat.Type)], "an unknown file system")
}
