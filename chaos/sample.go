//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// sample measures a running node from outside.
func (n *node) sample(ctx context.Context) (sample, error) {
	proc := fmt.Sprint("/proc/", n.process.Pid)
	status, statusErr := os.ReadFile(proc + "/status")
	mappings, mappingsErr := os.ReadFile(proc + "/maps")
	open, openErr := os.ReadDir(proc + "/fd")
	metrics, metricsErr := n.get(ctx, httpPort, "/metrics")
	if err := errors.Join(statusErr, mappingsErr, openErr, metricsErr); err != nil {
		return sample{}, err
	}
	anonymous, anonymousErr := figure(status, "RssAnon:")
	goal, goalErr := figure(metrics, "go_memstats_next_gc_bytes")
	goroutines, goroutinesErr := figure(metrics, "go_goroutines")
	s := sample{gauges: map[gauge]int64{
		{"anonymous memory", memoryBytes}: anonymous << 10,
		{"heap goal", memoryBytes}:        goal,
		{"goroutines", things}:            goroutines,
		{"descriptors", things}:           int64(len(open)),
		{"mappings", things}:              int64(bytes.Count(mappings, []byte("\n"))),
		{"lines of metrics", things}:      int64(bytes.Count(metrics, []byte("\n"))),
	}}
	return s, errors.Join(anonymousErr, goalErr, goroutinesErr, s.measureFiles(n.dir))
}

// figure reads the number after the name that begins a line.
func figure(text []byte, name string) (int64, error) {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("the node has no figure %s", name)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	return int64(value), err
}

// measureFiles counts each subdirectory by itself, so that a large one hides no growth of a small one.
func (s *sample) measureFiles(dir string) error {
	s.logStart = -1
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist) && path != ".": // It was deleted just now.
			return nil
		case err != nil || info.IsDir():
			return err
		}
		part, _, nested := strings.Cut(path, "/")
		if !nested {
			part = "."
		}
		s.gauges[gauge{part + "/ files", things}]++
		s.gauges[gauge{part + "/ bytes", diskBytes}] += info.Size()
		if start, err := strconv.ParseInt(filepath.Base(path), 10, 64); err == nil && part == "commitlog" && s.logStart < 0 {
			s.logStart = start
		}
		return nil
	})
}

func (s sample) String() string {
	var figures []string
	for _, g := range (series{s}).gauges() {
		figures = append(figures, g.name+" "+g.format(s.gauges[g]))
	}
	return strings.Join(figures, ", ")
}
