package parking

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/message"
)

// KeepLeased stores the record and keys of a leased message whose log is about to expire. It has
// no row, since its leases say what is to become of it.
func (l *Lot) KeepLeased(r message.Record) error {
	b := l.db.NewBatch()
	defer b.Close()
	_ = b.Set(positionKey(nil, recordPrefix, r.Position()), r.Bytes(), nil)
	for _, hash := range hashesOf(r) {
		_ = b.Set(hashKey(nil, hash, r.Position()), nil, nil)
	}
	return b.Commit(pebble.NoSync)
}

// DropLeased undoes [Lot.KeepLeased].
func (l *Lot) DropLeased(position message.Position) error {
	b := l.db.NewBatch()
	defer b.Close()
	if err := l.dropKept(b, position); err != nil {
		return err
	}
	return b.Commit(pebble.NoSync)
}
