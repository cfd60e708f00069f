package upgrade

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// dataDir is where a directory lies on a disk in memory.
const dataDir = "/data"

// files is contents by their slash-separated paths.
type files map[string][]byte

func readArchive(t *testing.T, name string) files {
	t.Helper()
	packed, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	all := make(files)
	for r := tar.NewReader(unpacked); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		all[header.Name], err = io.ReadAll(r)
		check(t, err)
	}
}

// archive has no owner and no time in it.
func (f files) archive(t *testing.T) []byte {
	var out bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&out, gzip.BestCompression) // The level is valid.
	w := tar.NewWriter(packer)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(f[name]))}))
		_, err := w.Write(f[name])
		check(t, err)
	}
	check(t, errors.Join(w.Close(), packer.Close()))
	return out.Bytes()
}

// add copies a directory of a disk, under a name.
func (f files) add(t *testing.T, name string, d *disktest.Disk, dir string) {
	for _, file := range d.Glob(t, dir+"/*") {
		info, err := d.Stat(file)
		check(t, err)
		if inner := path.Join(name, path.Base(file)); info.IsDir() {
			f.add(t, inner, d, file)
		} else {
			f[inner] = d.Content(t, file)
		}
	}
}

// directory returns a data directory's files, less those in some of its parts.
func (f files) directory(t *testing.T, name string, without ...string) files {
	inner := make(files)
	for file, data := range f {
		if rest, ok := strings.CutPrefix(file, name+"/"); ok && !slices.Contains(without, path.Dir(rest)) {
			inner[rest] = data
		}
	}
	if len(inner) == 0 {
		t.Fatalf("the archive has no directory %s", name)
	}
	return inner
}

// directories names the data directories.
func (f files) directories() (names []string) {
	for _, file := range slices.Sorted(maps.Keys(f)) {
		if path.Base(file) == "FORMAT" {
			names = append(names, path.Dir(file))
		}
	}
	return names
}

func (f files) inMemory(t *testing.T) *disktest.Disk {
	d := disktest.New()
	for name, data := range f {
		check(t, disk.MakeDir(d, path.Join(dataDir, path.Dir(name))))
		d.Put(t, path.Join(dataDir, name), data)
	}
	return d
}

// onDisk returns a new directory with the files.
func (f files) onDisk(t *testing.T) string {
	dir := t.TempDir()
	for name, data := range f {
		file := filepath.Join(dir, filepath.FromSlash(name))
		check(t, os.MkdirAll(filepath.Dir(file), 0o700))
		check(t, os.WriteFile(file, data, 0o600))
	}
	return dir
}
