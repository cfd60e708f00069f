package disk

import (
	"container/list"
	"errors"
	"io"
	"sync"
)

// Cache keeps a bounded number of files open for reading, so that a store of any size fits the
// default limit on open files. It is safe for concurrent use.
type Cache struct {
	fs    FS
	limit int

	mu struct {
		sync.Mutex
		open   map[string]*Handle
		recent list.List // of *Handle, most recently used first
	}
}

// Handle is a file borrowed from a [Cache].
type Handle struct {
	cache  *Cache
	path   string
	file   File
	mapped *mapping
	// Guarded by cache.mu. The cache counts as a user while element is set.
	users   int
	element *list.Element
}

// NewCache returns a cache of at most limit files, beside those that are in use.
func NewCache(fs FS, limit int) *Cache {
	c := &Cache{fs: fs, limit: limit}
	c.mu.open = make(map[string]*Handle)
	return c
}

// Acquire borrows a file. One that is missing is damage.
func (c *Cache) Acquire(path string) (*Handle, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.mu.open[path]; h != nil {
		h.users++
		c.mu.recent.MoveToFront(h.element)
		return h, nil
	}
	if len(c.mu.open) == c.limit {
		c.evict(c.mu.recent.Back().Value.(*Handle))
	}
	file, err := c.fs.Open(path)
	if err != nil {
		return nil, missingIsDamage(path, err)
	}
	h := &Handle{cache: c, path: path, file: file, mapped: newMapping(file), users: 2}
	h.element = c.mu.recent.PushFront(h)
	c.mu.open[path] = h
	return h, nil
}

// Forget closes a file that was removed or cut, as soon as nobody reads it.
func (c *Cache) Forget(path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.mu.open[path]; h != nil {
		c.evict(h)
	}
}

// Close forgets every file.
func (c *Cache) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.mu.open {
		c.evict(h)
	}
}

func (c *Cache) evict(h *Handle) {
	delete(c.mu.open, h.path)
	c.mu.recent.Remove(h.element)
	h.element = nil
	h.release()
}

// Read fills p from offset. A file that ends too early is damage.
func (h *Handle) Read(p []byte, offset int64) error {
	if h.mapped.read(p, offset) {
		return nil
	}
	return h.ReadLone(p, offset)
}

// ReadLone is Read where nothing nearby will be read soon, so that mapping it would not pay.
func (h *Handle) ReadLone(p []byte, offset int64) error {
	n, err := h.file.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return &DamageError{h.path, offset + int64(n), "the file ends too early"}
	}
	return err
}

// Release gives the file back.
func (h *Handle) Release() {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	h.release()
}

func (h *Handle) release() {
	if h.users--; h.users == 0 {
		h.mapped.close()
		_ = h.file.Close() // Nothing was written through it.
	}
}
