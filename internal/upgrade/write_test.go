package upgrade

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/contrailmq/contrail/internal/disk/disktest"
)

var write = flag.Bool("write", false, "add the archive of this release's format to testdata")

// presentArchive names the archive of what this release writes.
func presentArchive(t *testing.T) (name string) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New()
		open(t, d).close()
		format := strings.Fields(string(d.Content(t, dataDir+"/FORMAT")))[1]
		name = "format" + format + ".tar.gz"
	})
	return name
}

func TestWriteArchive(t *testing.T) {
	if !*write {
		t.Skip("it runs only with -write")
	}
	path := filepath.Join("testdata", presentArchive(t))
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("%s exists, and stands for data that users have; raise the format to add another", path)
	}
	all := make(files)
	for _, life := range []func(*testing.T, files){writeLone, writeTrimmed, writeImported, writeOptions} {
		synctest.Test(t, func(t *testing.T) { life(t, all) })
	}
	writeGroup(t, all)
	writePair(t, all)

	host, _ := os.Hostname() // What cannot be found out was not written either.
	here, _ := os.Getwd()
	for name, data := range all {
		for _, private := range []string{host, here, os.TempDir() + string(os.PathSeparator)} {
			if len(private) > 3 && bytes.Contains(data, []byte(private)) {
				t.Errorf("%s holds %q", name, private)
			}
		}
	}
	if !t.Failed() {
		check(t, os.WriteFile(path, all.archive(t), 0o644))
	}
}
