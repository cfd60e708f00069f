// Package directory finds a live connection by a name that it has given itself, such as a
// producer group or a client id. Nothing in it is logged: it ends with the connections.
package directory

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// silenceLimit is four heartbeats. The official Go client never says goodbye.
	silenceLimit = 120 * time.Second
	// maxNames bounds the names of one connection, and maxNameLength each.
	maxNames      = 10_000
	maxNameLength = 1024
)

// Directory holds connections of type C. The zero value is ready, and safe for concurrent use.
type Directory[C comparable] struct {
	mu     sync.Mutex
	byName map[string][]C
	heard  map[C]map[string]*time.Time
}

// Add lists a connection under a name, or renews that. Beyond the limits it does nothing.
func (d *Directory[C]) Add(name []byte, c C, now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if heard := d.heard[c][string(name)]; heard != nil {
		*heard = now
		return
	}
	if len(name) == 0 || len(name) > maxNameLength || len(d.heard[c]) >= maxNames {
		return
	}
	if d.heard == nil {
		d.byName, d.heard = make(map[string][]C), make(map[C]map[string]*time.Time)
	}
	if d.heard[c] == nil {
		d.heard[c] = make(map[string]*time.Time)
	}
	key := string(name)
	d.byName[key], d.heard[c][key] = append(d.byName[key], c), new(now)
}

// Remove takes a connection from under one name.
func (d *Directory[C]) Remove(name string, c C) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.remove(name, c)
}

// Drop takes a connection from under all its names.
func (d *Directory[C]) Drop(c C) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name := range d.heard[c] {
		d.remove(name, c)
	}
	delete(d.heard, c)
}

func (d *Directory[C]) remove(name string, c C) {
	if d.heard[c][name] == nil {
		return
	}
	delete(d.heard[c], name)
	if d.byName[name] = slices.DeleteFunc(d.byName[name], func(other C) bool { return other == c }); len(d.byName[name]) == 0 {
		delete(d.byName, name)
	}
}

// Find returns the connections under a name that have not fallen silent, oldest first.
func (d *Directory[C]) Find(name string, now time.Time) (live []C) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.byName[name] {
		if now.Sub(*d.heard[c][name]) <= silenceLimit {
			live = append(live, c)
		}
	}
	return live
}

// Names returns every name that has a connection, in no order.
func (d *Directory[C]) Names() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(d.byName))
}
