//go:build linux

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASoakMustLevelOff(t *testing.T) {
	const length, mib = 360, 1 << 20
	memory, goroutines, bytes := gauge{"memory", memoryBytes}, gauge{"goroutines", things}, gauge{"state/ bytes", diskBytes}
	always := func(i int64) int64 { return i }
	for name, c := range map[string]struct {
		gauge           gauge
		value, logStart func(i int64) int64
		want            string
	}{
		"level":                {goroutines, func(int64) int64 { return 600 }, always, "<nil>"},
		"saw teeth":            {bytes, func(i int64) int64 { return mib + i%17*mib }, always, "<nil>"},
		"a warm-up":            {memory, func(i int64) int64 { return min(i, length/3) * mib }, always, "<nil>"},
		"a late spike":         {memory, func(i int64) int64 { return 40*mib + i/(length-5)*400*mib }, always, "<nil>"},
		"noise in a small one": {goroutines, func(i int64) int64 { return 3 + i/100 }, always, "<nil>"},
		"a fall":               {memory, func(i int64) int64 { return (length - i) * mib }, always, "<nil>"},
		"a leak":               {goroutines, func(i int64) int64 { return 600 + i }, always, "goroutines: grew from 779 to 899"},
		"a slow leak":          {memory, func(i int64) int64 { return 40*mib + i*mib/20 }, always, "memory: grew from 49 MiB to 55 MiB"},
		"rising saw teeth":     {bytes, func(i int64) int64 { return i%17*mib + i*mib/10 }, always, "state/ bytes: grew"},
		"a late start":         {bytes, func(i int64) int64 { return max(i-length*2/3, 0) * mib }, always, "grew from 0 KiB"},
		"no retention":         {goroutines, func(int64) int64 { return 1 }, func(int64) int64 { return 0 }, "retention did not run"},
		"retention that ends":  {goroutines, func(int64) int64 { return 1 }, func(i int64) int64 { return min(i, length/2) }, "retention did not run"},
	} {
		var samples series
		for i := range int64(length) {
			s := sample{gauges: make(map[gauge]int64), logStart: c.logStart(i)}
			if value := c.value(i); value > 0 {
				s.gauges[c.gauge] = value
			}
			samples = append(samples, s)
		}
		if got := samples.checkLevel(); !strings.Contains(fmt.Sprint(got), c.want) {
			t.Errorf("%s: got %v, want %q", name, got, c.want)
		}
		if samples[:leastSamples-1].checkLevel() == nil {
			t.Errorf("%s: passes with too few samples", name)
		}
	}
}

func TestFilesAreMeasuredByDirectory(t *testing.T) {
	dir := t.TempDir()
	for path, content := range map[string]string{
		"FORMAT": "f", "commitlog/00000000000000004096": "four", "commitlog/00000000000000008192": "two", "commitlog/meta": "",
		"index/00000000000000000007": "index",
	} {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := sample{gauges: make(map[gauge]int64)}
	want := map[gauge]int64{
		{"./ files", things}: 1, {"./ bytes", diskBytes}: 1, {"commitlog/ files", things}: 3, {"commitlog/ bytes", diskBytes}: 7,
		{"index/ files", things}: 1, {"index/ bytes", diskBytes}: 5,
	}
	if err := s.measureFiles(dir); err != nil || !maps.Equal(s.gauges, want) || s.logStart != 4096 {
		t.Errorf("got %v with the log from %d, and %v", s.gauges, s.logStart, err)
	}
	if s.measureFiles(filepath.Join(dir, "missing")) == nil {
		t.Error("a missing directory is measured as empty")
	}
}
