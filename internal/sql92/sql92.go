// Package sql92 compiles and evaluates RocketMQ's SQL92 filters, which select messages by their
// properties:
//
//	filter, err := sql92.Compile("region IN ('eu', 'us') AND price > 100")
//	...
//	if filter.Matches(record.Properties()) {
//
// docs/filters.md describes the language. Verdicts are those of Apache RocketMQ 5.5.0, oddities
// included, and interop/sql92 compares the two. The exception is text after a complete
// expression, which Apache ignores and Compile refuses.
//
// Compile takes time and memory in proportion to the text, which may be 256 KiB long and nest
// 500 deep. Only parentheses and the prefixes NOT, + and - nest: a chain of infix operators
// becomes a list, so its length costs no stack.
package sql92

import (
	"fmt"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/message"
)

const (
	maxLength  = 256 << 10 // bytes
	maxNesting = 500

	// A filter that names more properties than this allocates for each message.
	slotsOnStack = 16
)

// An Expression is a compiled filter. It is immutable, and so safe for concurrent use.
type Expression struct {
	root  *node
	slots map[string]int // the index in a row of each property that the filter names
}

// Compile parses a filter. Any error is a *[SyntaxError].
func Compile(text string) (*Expression, error) {
	if len(text) > maxLength {
		excess := maxLength
		for excess > 0 && !utf8.RuneStart(text[excess]) {
			excess--
		}
		return nil, errorAt(text, excess, "the filter is %d bytes long, and the limit is %d", len(text), maxLength)
	}
	return parse(text)
}

// Matches reports whether the filter is true of a message with these properties. It is not if
// the result is unknown, or if evaluation meets a property that does not convert.
func (e *Expression) Matches(p message.Properties) bool {
	r := make(row, slotsOnStack)
	if len(e.slots) > len(r) {
		r = make(row, len(e.slots))
	}
	for name, text := range p.All() {
		if slot, ok := e.slots[string(name)]; ok {
			r[slot] = text
		}
	}
	return e.root.eval(r).is(true)
}

// A SyntaxError says why Compile refused a filter.
type SyntaxError struct {
	// Position counts characters from 1. It is one past the last if the text ends too soon.
	Position int
	// Problem gives the cause and, where there is one, the fix.
	Problem string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("SQL92 syntax error at position %d: %s", e.Position, e.Problem)
}

func errorAt(text string, offset int, format string, args ...any) *SyntaxError {
	return &SyntaxError{Position: utf8.RuneCountInString(text[:offset]) + 1, Problem: fmt.Sprintf(format, args...)}
}
