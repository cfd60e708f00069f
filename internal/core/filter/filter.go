// Package filter decides which messages a subscription selects.
package filter

import (
	"strings"
	"sync"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/sql92"
)

// The languages of a [control.Filter].
const (
	Tags  = "TAG"
	SQL92 = "SQL92"
	// Class is code uploaded to a filter server. It is always refused.
	Class = "CLASS"
)

const (
	maxTagExpression = 64 << 10
	// cacheBytes bounds a cache, counting each expression's text and entryBytes more.
	cacheBytes = 4 << 20
	entryBytes = 256
)

// Filter is a compiled subscription. A nil one selects everything. It is safe for concurrent use.
type Filter struct {
	// Either sql is set, or the other two.
	sql    *sql92.Expression
	hashes map[message.Hash]struct{}
	tags   map[string]struct{}
}

// compile reads a subscription. Tags come from the expression's text alone: the sets of tags and
// hashes that the official Go client sends along are wrong beyond ASCII.
func (c *Cache) compile(f control.Filter) (*Filter, error) {
	switch f.Language {
	case Tags:
		return compileTags(f.Expression)
	case SQL92:
		if c.NoSQL {
			return nil, fault.BadFilter.Errorf("SQL92 filters are off on this broker; set enablePropertyFilter=true")
		}
		sql, err := sql92.Compile(f.Expression)
		if err != nil {
			return nil, fault.BadFilter.Errorf("the SQL92 filter cannot be used: %w", err)
		}
		return &Filter{sql: sql}, nil
	case Class:
		return nil, fault.BadFilter.Errorf("class filters are not supported, and are gone from Apache RocketMQ too; use an SQL92 filter")
	}
	return nil, fault.BadFilter.Errorf("the filter type %.40q is not supported; use %s or %s", f.Language, Tags, SQL92)
}

func compileTags(expression string) (*Filter, error) {
	if len(expression) > maxTagExpression {
		return nil, fault.BadFilter.Errorf("the tag filter has %d bytes, and the limit is %d", len(expression), maxTagExpression)
	}
	trim := func(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }
	if expression = trim(expression); expression == "" || expression == "*" {
		return nil, nil
	}
	f := &Filter{hashes: make(map[message.Hash]struct{}), tags: make(map[string]struct{})}
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = trim(tag); tag != "" {
			f.tags[tag], f.hashes[message.TagHash([]byte(tag))] = struct{}{}, struct{}{}
		}
	}
	if len(f.tags) == 0 {
		return nil, fault.BadFilter.Errorf("the tag filter %.40q names no tag; use * for all messages", expression)
	}
	return f, nil
}

// MaySelect reports whether a message with that hash of its tag is worth reading.
func (f *Filter) MaySelect(tag message.Hash) bool {
	if f == nil || f.sql != nil {
		return true
	}
	_, ok := f.hashes[tag]
	return ok
}

// Selects reports whether a message is to be delivered.
func (f *Filter) Selects(p message.Properties) bool {
	if f == nil {
		return true
	}
	if f.sql != nil {
		return f.sql.Matches(p)
	}
	_, ok := f.tags[string(p.Get(message.PropertyTags))]
	return ok
}

// Compiled is a filter, or the reason why a subscription has none.
type Compiled struct {
	Filter *Filter
	Err    error
}

// Cache compiles each subscription once, though pulls repeat it. The zero value is ready, and
// safe for concurrent use.
type Cache struct {
	// NoSQL refuses SQL92.
	NoSQL bool

	mu    sync.RWMutex
	known map[control.Filter]Compiled
	bytes int
}

// Get returns a subscription's filter.
func (c *Cache) Get(f control.Filter) Compiled {
	c.mu.RLock()
	compiled, ok := c.known[f]
	c.mu.RUnlock()
	if ok {
		return compiled
	}
	compiled.Filter, compiled.Err = c.compile(f)
	size := len(f.Language) + len(f.Expression) + entryBytes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil || c.bytes+size > cacheBytes {
		c.known, c.bytes = make(map[control.Filter]Compiled), 0
	}
	c.known[f], c.bytes = compiled, c.bytes+size
	return compiled
}
