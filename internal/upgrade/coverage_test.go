package upgrade

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// inventory has the values that were met, by what they are values of.
type inventory map[string]map[string]bool

func (v inventory) note(kind string, value any) {
	if v[kind] == nil {
		v[kind] = make(map[string]bool)
	}
	v[kind][fmt.Sprint(value)] = true
}

func (v inventory) list(kind string) string {
	return strings.Join(slices.Sorted(maps.Keys(v[kind])), " ")
}

var fieldName = regexp.MustCompile(`"(\w+)":`)

func (v inventory) noteFields(stored []byte) {
	if json.Valid(stored) {
		for _, match := range fieldName.FindAllSubmatch(stored, -1) {
			v.note("fields", string(match[1]))
		}
	}
}

// inSource has the JSON fields and the tables that the packages of the log's records and the state declare.
func inSource(t *testing.T) inventory {
	patterns := map[string]*regexp.Regexp{
		"fields": regexp.MustCompile(`json:"(\w+)`),
		"tables": regexp.MustCompile(`(?:newTable\(|Prefix += )'(.)'`),
	}
	declared := make(inventory)
	for _, dir := range []string{"control", "state", "history", "leasing", "parking", "receipts"} {
		names, err := filepath.Glob(filepath.Join("..", dir, "*.go"))
		check(t, err)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			source, err := os.ReadFile(name)
			check(t, err)
			for kind, pattern := range patterns {
				for _, match := range pattern.FindAllSubmatch(source, -1) {
					declared.note(kind, string(match[1]))
				}
			}
		}
	}
	// A filler is shown with these, and stored as zeros.
	delete(declared["fields"], "bytes")
	delete(declared["fields"], "harmless")
	return declared
}

// take reads a directory. A control record must encode to the bytes that it came from, or a field
// of it has been lost or renamed.
func (v inventory) take(t *testing.T, name string, dir files) {
	d := dir.inMemory(t)
	check(t, store.Dump(t.Context(), storeOn(t, d), 0, func(r *store.Dumped) error {
		if r.Control == nil {
			return nil
		}
		v.note("control types", r.Control.Type())
		stored := dir.payloadAt(r.Position)
		unmasked, err := control.Parse(r.Control.Type(), control.Version, stored)
		check(t, err)
		if got := control.Append(nil, unmasked); !bytes.Equal(got, stored) {
			t.Errorf("the record at %d of %s was stored as %q, and is read as %q", r.Position, name, stored, got)
		}
		v.noteFields(stored)
		switch r := r.Control.(type) {
		case *control.Steps:
			for _, step := range *r {
				v.note("statuses", uint8(step.Status))
			}
		case *control.Returns:
			for _, e := range r.Returns {
				v.note("endings", uint8(e.Ending))
			}
		}
		return nil
	}, func(err error) { t.Error(err) }))
	check(t, store.DumpState(t.Context(), storeOn(t, d), func(key, value []byte) error {
		v.note("tables", string(key[:1]))
		v.noteFields(value)
		return nil
	}))
	v.takeEntries(t, d)
}

func (v inventory) takeEntries(t *testing.T, d *disktest.Disk) {
	frozen, err := commitlog.Freeze(d, dataDir+"/commitlog")
	check(t, err)
	defer frozen.Close()
	log, err := commitlog.Examine(frozen, dataDir+"/commitlog")
	check(t, err)
	defer func() { check(t, log.Abandon()) }()
	for frame, err := range log.Frames(log.First(), log.Durable()) {
		check(t, err)
		v.note("entry types", frame.Type)
	}
}

// payloadAt returns that of the control record at a position.
func (f files) payloadAt(position message.Position) []byte {
	for name, data := range f {
		start, err := strconv.ParseInt(strings.TrimPrefix(name, "commitlog/"), 10, 64)
		if at := int64(position) - start; err == nil && 0 <= at && at < int64(len(data)) {
			return data[at:][12:binary.BigEndian.Uint32(data[at:])]
		}
	}
	return nil
}

func TestTheArchivesHoldEveryKindOfRecord(t *testing.T) {
	archives, err := filepath.Glob("testdata/*.tar.gz")
	check(t, err)
	if name := presentArchive(t); !slices.Contains(archives, filepath.Join("testdata", name)) {
		t.Errorf("there is no %s; see the package's documentation", name)
	}
	t.Parallel()
	held := make(inventory)
	for _, archive := range archives {
		all := readArchive(t, filepath.Base(archive))
		for _, name := range all.directories() {
			held.take(t, name, all.directory(t, name, "incoming"))
		}
	}

	defined := make(inventory)
	for n := range math.MaxUint16 + 1 {
		if r, _ := control.Parse(control.Type(n), control.Version, nil); r != nil {
			defined.note("control types", n)
		}
	}
	expect(t, "the control types that are held, and those that are defined", held.list("control types"), defined.list("control types"))

	for kind, names := range inSource(t) {
		for name := range names {
			if !held[kind][name] {
				t.Errorf("no archive has %q among its %s: it is new or renamed, and either raises the format", name, kind)
			}
		}
	}

	page, err := os.ReadFile("../../docs/storage-format.md")
	check(t, err)
	documented := make(inventory)
	for kind, where := range map[string][2]string{
		"control types": {`\| Type \| Record .*?\n\n`, `(?m)^\| (\d+) \|`},
		"tables":        {"\\| `state` \\| `c`.*?\\| `consumequeue`", "(?m)^\\|(?: `state`)? \\| `(.)`"},
	} {
		for _, match := range regexp.MustCompile(where[1]).FindAllSubmatch(regexp.MustCompile("(?s)"+where[0]).Find(page), -1) {
			documented.note(kind, string(match[1]))
		}
		expect(t, "the "+kind+" that are held, and those in docs/storage-format.md", held.list(kind), documented.list(kind))
	}
	expect(t, "the entry types", held.list("entry types"), "0 1 128")
	expect(t, "the statuses of parked messages", held.list("statuses"), "1 2 3 4 5 6 7")
	expect(t, "the endings of leases", held.list("endings"), "1 2 3 4 5")
}

// Nothing may change, since the newer release must find the directory as it left it.
func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	all := readArchive(t, format1)
	for _, name := range []string{"lone", "group/3"} {
		newer := all.directory(t, name)
		newer["FORMAT"] = []byte("contrail 999\n")
		newer["state.damaged/unknown"] = []byte("what a newer release means by this is not known")
		dir := newer.onDisk(t)
		for _, command := range [][]string{
			strings.Fields("serve --set " + strings.Join(freePorts, " --set ")),
			{"store", "verify"}, {"store", "dump"}, {"store", "salvage"}, {"store", "backup", filepath.Join(t.TempDir(), "backup")},
		} {
			_, notices, status := contrail(t, append(command, "--data", dir)...)
			if status != 1 || !strings.Contains(notices, "has format 999, and this Contrail reads up to format") || !strings.Contains(notices, "run the newer release") {
				t.Errorf("%v on %s ended with %d and: %s", command, name, status, notices)
			}
		}
		for file, want := range newer {
			if got, err := disk.ReadFile(disk.OS(), filepath.Join(dir, file)); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%s has changed: %v", path.Join(name, file), err)
			}
		}
	}
}
