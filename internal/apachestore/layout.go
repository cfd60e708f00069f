package apachestore

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// LiveWay is where a user is sent whose store cannot be imported.
const LiveWay = "see the live way in docs/migrating.md"

// LayoutError refuses a store that keeps something where or how this package does not read.
type LayoutError struct {
	Layout string
	// Evidence is the path or record that shows it.
	Evidence string
}

func (e *LayoutError) Error() string {
	return fmt.Sprintf("this store uses %s (%s), which an import cannot read; move while the broker runs instead: %s", e.Layout, e.Evidence, LiveWay)
}

// foreignLayouts are told by a path that only they create. A RocksDB database has a file CURRENT.
// The one in rocksdbstore/ shows nothing, since 5.5 always creates it.
var foreignLayouts = []struct{ pattern, layout string }{
	{"dledger-*", "DLedger"},
	{"consumequeue/CURRENT", "RocksDB for its consume queues"},
	{"consumequeue_rocksdb/CURRENT", "RocksDB for its consume queues"},
	{"config/*/CURRENT", "RocksDB for its topics, groups and offsets"},
	{"kvStore/CURRENT", "RocksDB for the state of its POP consumers"},
	{"consumequeue/RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC/*", "RocksDB for its transactions"},
	{"config/tieredStoreMetadata.json*", "tiered storage"},
	{"batchconsumequeue/*/*", "batch consume queues"},
	{"compaction/compactionLog/*/*", "compacted topics"},
	{"consumequeue/%LMQ%*", "light message queues"},
}

// accountDatabases lie in config/ too, in any layout.
var accountDatabases = map[string]bool{"config/users/CURRENT": true, "config/acls/CURRENT": true}

func checkLayout(dir string) error {
	for _, f := range foreignLayouts {
		paths, _ := fs.Glob(os.DirFS(dir), f.pattern) // The patterns are well formed.
		for _, path := range paths {
			// A topic may be called CURRENT.
			if info, err := os.Stat(filepath.Join(dir, path)); accountDatabases[path] || err == nil && info.Name() == "CURRENT" && info.IsDir() {
				continue
			}
			return &LayoutError{f.layout, filepath.Join(dir, path)}
		}
	}
	if exists(filepath.Join(dir, "FORMAT")) {
		return fmt.Errorf("%s is a data directory of Contrail's; give Apache's store first, and Contrail's directory with --data", dir)
	}
	return nil
}
