package sql92

import "bytes"

// A row holds a message's value for each property that a filter names; nil if it has none.
type row [][]byte

type source uint8

const (
	fromConstant source = iota
	fromProperty
	fromAnd
	fromOr
)

// A node takes a value from its source and passes it through its steps. Nodes and steps are
// structs with a tag because a call through an interface would move the row to the heap.
type node struct {
	source   source
	constant value
	slot     int
	operands []*node // of AND or OR
	steps    []step
}

type operator uint8

const (
	opNot operator = iota
	opNegative
	opAsCondition
	opIsNull
	opEqual
	opOrder
	opBetween
	opNotBetween
	opIn
	opContains
	opStartsWith
	opEndsWith
)

// A step is an operator with all its operands but the first.
type step struct {
	operator operator
	inverted bool // <>, IS NOT NULL, NOT IN and the NOT forms of the text searches
	ordering ordering
	right    *node // or the lower bound
	upper    *node
	set      map[string]struct{}
	pattern  []byte
}

func (n *node) eval(r row) value {
	var v value
	switch n.source {
	case fromConstant:
		v = n.constant
	case fromProperty:
		if text := r[n.slot]; text != nil {
			v = value{kind: kindText, text: text}
		}
	case fromAnd, fromOr:
		j := newJunction(n.source)
		for _, operand := range n.operands {
			if j.settledBy(operand.eval(r)) {
				break
			}
		}
		v = j.result
	}
	for i := 0; i < len(n.steps) && v.kind != kindFailed; i++ {
		v = n.steps[i].apply(v, r)
	}
	return v
}

// apply evaluates no operand that Apache would skip, since a failure there would show.
func (s *step) apply(v value, r row) value {
	switch s.operator {
	case opNot:
		return v.not()
	case opNegative:
		return v.negative()
	case opIsNull:
		return boolean((v.kind == kindNull) != s.inverted)
	case opEqual:
		if v = equal(v, s.right.eval(r)); s.inverted {
			return v.not()
		}
		return v
	case opContains:
		return boolean(v.kind == kindText && bytes.Contains(v.text, s.pattern) != s.inverted)
	case opStartsWith:
		return boolean(v.kind == kindText && bytes.HasPrefix(v.text, s.pattern) != s.inverted)
	case opEndsWith:
		return boolean(v.kind == kindText && bytes.HasSuffix(v.text, s.pattern) != s.inverted)
	}

	if v.kind == kindNull {
		return null
	}
	switch s.operator {
	case opAsCondition:
		return boolean(false) // a property is text, and even "true" is not converted here
	case opOrder:
		return s.ordering.holds(v, s.right.eval(r))
	case opBetween:
		return s.testBounds(v, r, level|above, fromAnd, level|below)
	case opNotBetween:
		return s.testBounds(v, r, below, fromOr, above)
	case opIn:
		_, found := s.set[string(v.text)]
		return boolean(found != s.inverted)
	}
	panic("sql92: unknown operator")
}

func (s *step) testBounds(v value, r row, toLower ordering, join source, toUpper ordering) value {
	j := newJunction(join)
	if !j.settledBy(toLower.holds(v, s.right.eval(r))) {
		j.settledBy(toUpper.holds(v, s.upper.eval(r)))
	}
	return j.result
}

// A junction folds the operands of AND or OR, from the left, in three-valued logic.
type junction struct {
	decisive bool // the truth that settles it
	result   value
}

func newJunction(s source) junction {
	return junction{decisive: s == fromOr, result: boolean(s == fromAnd)}
}

// settledBy adds an operand, and reports whether the rest must be skipped.
func (j *junction) settledBy(v value) bool {
	if v.is(!j.decisive) {
		return false
	}
	j.result = value{kind: v.kind, truth: v.truth}
	return v.kind != kindNull
}
