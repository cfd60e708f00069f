package directory

import (
	"maps"
	"slices"
)

// Names returns every name that has a connection, in no order.
func (d *Directory[C]) Names() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.byName))
}
