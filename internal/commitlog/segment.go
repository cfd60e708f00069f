package commitlog

import (
	"fmt"
	"slices"
	"sort"
	"strconv"
	"sync"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	manifestName = "manifest"
	framedFormat = "frames"
)

// Genesis is the snapshot at index 1 with which every log begins, so that no replica ever has
// to assume an empty starting state.
type Genesis struct {
	// Group tells this log from that of any other replica group.
	Group  uint64   `json:"group"`
	Voters []uint64 `json:"voters"`
	// Addrs is where each voter's peers reach it. A lone node has none.
	Addrs []string `json:"addrs,omitempty"`
	// Position is where the first frame goes.
	Position message.Position `json:"position"`
	// Imported is where the frames end that came from another broker's store; 0 if there are none.
	Imported message.Position `json:"imported,omitempty"`
}

// Mark returns the mark before the first frame.
func (g Genesis) Mark() Mark { return Mark{Index: 1, Term: 1, Position: g.Position} }

// manifest lists the segments that are known to be durable. Newer ones may follow the last.
type manifest struct {
	Genesis  Genesis           `json:"genesis"`
	Segments []manifestSegment `json:"segments"`
}

type manifestSegment struct {
	Start Mark `json:"start"`
	// Length is 0 for the last segment, which still grows.
	Length int64  `json:"length"`
	Format string `json:"format"`
}

type segment struct {
	Start     Mark
	path      string
	allocated int64 // how far blocks have been asked for; owned by the appender

	pointsMu sync.Mutex
	points   []Mark // met by appends and reads, about pointSpacing apart
}

func (l *Log) newSegment(start Mark) *segment {
	return &segment{Start: start, path: l.cfg.FS.PathJoin(l.cfg.Dir, fmt.Sprintf("%020d", start.Position))}
}

func (l *Log) activeSegment() *segment {
	all := *l.segments.Load()
	return all[len(all)-1]
}

// setSegments needs mu.
func (l *Log) setSegments(all []*segment) {
	l.segments.Store(&all)
	l.mu.staleManifest = true
}

// segmentAt returns the index of the segment that holds position, or -1 if it was trimmed.
func segmentAt(all []*segment, position message.Position) int {
	return sort.Search(len(all), func(i int) bool { return all[i].Start.Position > position }) - 1
}

// writeManifest lists segments, all but the last of which must be synced.
func (l *Log) writeManifest(segments []*segment) error {
	m := manifest{Genesis: l.Genesis()}
	for i, s := range segments {
		entry := manifestSegment{Start: s.Start, Format: l.formatOf(s)}
		if i+1 < len(segments) {
			entry.Length = int64(segments[i+1].Start.Position - s.Start.Position)
		}
		m.Segments = append(m.Segments, entry)
	}
	// The files must exist before a manifest can name them.
	if err := disk.SyncDir(l.cfg.FS, l.cfg.Dir); err != nil {
		return err
	}
	return disk.WriteManifest(l.cfg.FS, l.cfg.FS.PathJoin(l.cfg.Dir, manifestName), m)
}

// readManifest loads the segments, and checks that each closed one is there at its full length.
func (l *Log) readManifest() error {
	path := l.cfg.FS.PathJoin(l.cfg.Dir, manifestName)
	var m manifest
	if err := disk.ReadManifest(l.cfg.FS, path, &m); err != nil {
		return err
	}
	if len(m.Segments) == 0 {
		return &disk.DamageError{Path: path, Problem: "it lists no segment"}
	}
	l.setGenesis(m.Genesis)
	var segments []*segment
	for i, entry := range m.Segments {
		s := l.newSegment(entry.Start)
		if entry.Format != l.formatOf(s) {
			return fmt.Errorf("%s has the format %q, which needs a newer Contrail", s.path, entry.Format)
		}
		size, err := disk.Size(l.cfg.FS, s.path)
		if err != nil && !l.cfg.anySize {
			return err
		}
		if size < entry.Length && !l.cfg.anySize {
			return &disk.DamageError{Path: s.path, Offset: size, Problem: fmt.Sprintf("it ends here, but %d bytes were synced", entry.Length)}
		}
		if i+1 < len(m.Segments) && !l.cfg.anySize {
			if err := l.checkHeaders(s, m.Segments[i+1].Start); err != nil {
				return err
			}
		}
		segments = append(segments, s)
	}
	l.segments.Store(&segments)
	return nil
}

// segmentFiles returns the positions that the files in dir are named after, in order.
func segmentFiles(fs disk.FS, dir string) ([]message.Position, error) {
	names, err := fs.List(dir)
	var bases []message.Position
	for _, name := range names {
		if base, err := strconv.ParseUint(name, 10, 63); err == nil && len(name) == 20 {
			bases = append(bases, message.Position(base))
		}
	}
	slices.Sort(bases)
	return bases, err
}

// removeUnlisted deletes what a trim or a truncation has dropped from the list, newest first.
func (l *Log) removeUnlisted() error {
	bases, err := segmentFiles(l.cfg.FS, l.cfg.Dir)
	if err != nil {
		return err
	}
	all := *l.segments.Load()
	for _, base := range slices.Backward(bases) {
		if i := segmentAt(all, base); i < 0 || all[i].Start.Position != base {
			if err := l.remove(l.newSegment(Mark{Position: base})); err != nil {
				return err
			}
		}
	}
	return disk.SyncDir(l.cfg.FS, l.cfg.Dir)
}

func (l *Log) remove(s *segment) error {
	// The headers go first, since only a segment's own name leads to them.
	if err := l.removeHeaders(s); err != nil {
		return err
	}
	defer l.files.Forget(s.path)
	return l.cfg.FS.Remove(s.path)
}
