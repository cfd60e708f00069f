package sql92

import (
	"math"
	"strconv"
	"strings"
)

// A parser descends the grammar in docs/filters.md. It keeps its first error and from then on
// sees only the end of the text, so every rule returns promptly without checking for one.
type parser struct {
	scanner         scanner
	token, previous token
	nesting         int
	slots           map[string]int
	err             *SyntaxError
}

func parse(text string) (*Expression, error) {
	p := parser{scanner: newScanner(text), slots: map[string]int{}}
	p.advance()
	t := p.disjunction()
	// After a complete expression, -- can only be a comment, though no newline ends it.
	if p.token.symbol != symEnd && !strings.HasPrefix(text[p.token.offset:], "--") {
		p.unexpected("an operator or the end of the filter")
	}
	root := p.condition(t)
	if p.err != nil {
		return nil, p.err
	}
	return &Expression{root: root, slots: p.slots}, nil
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = errorAt(p.scanner.text, offset, format, args...)
		p.token = token{symbol: symEnd}
	}
}

// advance returns the token that it passes.
func (p *parser) advance() token {
	if p.err == nil {
		p.previous, p.token = p.token, p.scanner.next()
	}
	return p.previous
}

func (p *parser) accept(s symbol) bool {
	if p.token.symbol != s {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(s symbol, wanted string) {
	if !p.accept(s) {
		p.unexpected(wanted)
	}
}

func (p *parser) disjunction() term { return p.junction(symOr, fromOr, p.conjunction) }

func (p *parser) conjunction() term { return p.junction(symAnd, fromAnd, p.equality) }

func (p *parser) junction(keyword symbol, s source, operand func() term) term {
	first := operand()
	if p.token.symbol != keyword {
		return first
	}
	n := &node{source: s, operands: []*node{p.condition(first)}}
	for p.accept(keyword) {
		next := operand()
		if p.token.symbol == symInvalid {
			p.unexpected("an operator") // says more than that next is no condition
		}
		n.operands = append(n.operands, p.condition(next))
	}
	return term{node: n, form: formCondition, offset: first.offset}
}

func (p *parser) equality() term {
	left := p.comparison()
	for {
		switch p.token.symbol {
		case symEqual, symNotEqual:
			inverted := p.advance().symbol == symNotEqual
			right := p.comparison()
			p.checkEquatable(left, right)
			left = left.then(step{operator: opEqual, inverted: inverted, right: right.node})
		case symIs:
			p.advance()
			inverted := p.accept(symNot)
			p.expect(symNull, "NULL or NOT NULL after IS")
			left = left.then(step{operator: opIsNull, inverted: inverted})
		default:
			return left
		}
	}
}

var (
	orderings = map[symbol]ordering{
		symLess: below, symLessOrEqual: below | level, symGreater: above, symGreaterOrEqual: above | level,
	}
	searches = map[symbol]operator{symContains: opContains, symStartsWith: opStartsWith, symEndsWith: opEndsWith}
)

func (p *parser) comparison() term {
	left := p.unary()
	for {
		if ordering, ok := orderings[p.token.symbol]; ok {
			p.advance()
			right := p.unary()
			p.checkOrderable(left, right)
			left = left.then(step{operator: opOrder, ordering: ordering, right: right.node})
			continue
		}
		inverted := p.accept(symNot)
		switch p.token.symbol {
		case symBetween:
			left = p.between(left, inverted)
		case symIn:
			left = p.in(left, inverted)
		case symContains, symStartsWith, symEndsWith:
			left = p.search(left, inverted)
		default:
			if inverted {
				p.unexpected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH after NOT")
			}
			return left
		}
	}
}

func (p *parser) between(left term, inverted bool) term {
	p.advance()
	lower := p.unary()
	p.expect(symAnd, "AND between the bounds")
	upper := p.unary()
	p.checkOrderable(left, lower, upper)
	if inverted {
		return left.then(step{operator: opNotBetween, right: lower.node, upper: upper.node})
	}
	p.checkBounds(lower, upper)
	return left.then(step{operator: opBetween, right: lower.node, upper: upper.node})
}

func (p *parser) in(left term, inverted bool) term {
	p.advance()
	if left.form != formProperty {
		p.fail(left.offset, "IN needs a property name on its left%s", left.notHint())
	}
	p.expect(symOpen, "( after IN")
	set := map[string]struct{}{}
	for more := true; more; more = p.accept(symComma) {
		set[p.quoted()] = struct{}{}
	}
	p.expect(symClose, "a comma or )")
	return left.then(step{operator: opIn, inverted: inverted, set: set})
}

func (p *parser) search(left term, inverted bool) term {
	operator := searches[p.advance().symbol]
	pattern := p.quoted()
	if pattern == "" {
		// False even with NOT, and the left side is not evaluated.
		return term{node: &node{constant: boolean(false)}, form: formCondition, offset: left.offset}
	}
	return left.then(step{operator: operator, inverted: inverted, pattern: []byte(pattern)})
}

func (p *parser) quoted() string {
	if p.token.symbol != symString {
		p.unexpected("a string in single quotes")
		return ""
	}
	return p.advance().unquoted()
}

func (p *parser) unary() term {
	switch first := p.token; first.symbol {
	case symOpen, symNot, symPlus, symMinus:
		if p.nesting++; p.nesting > maxNesting {
			p.fail(first.offset, "parentheses, NOT and signs nest more than %d deep; a chain of AND or OR needs no parentheses", maxNesting)
		}
		t := p.nested()
		p.nesting--
		t.offset = first.offset
		return t
	case symName:
		p.advance()
		return term{node: &node{source: fromProperty, slot: p.slot(first.text)}, form: formProperty, offset: first.offset}
	default:
		return term{node: &node{constant: p.literal()}, form: formLiteral, offset: first.offset}
	}
}

// nested holds every recursion of the grammar.
func (p *parser) nested() (t term) {
	switch {
	case p.accept(symOpen):
		t = p.disjunction()
		p.expect(symClose, "an operator or )")
	case p.accept(symNot):
		t.node = p.condition(p.unary())
		t = t.then(step{operator: opNot})
		t.form = formNot
	case p.accept(symMinus):
		t = p.unary().then(step{operator: opNegative})
		t.form = formNegative
	default:
		p.accept(symPlus)
		t = p.unary()
	}
	return t
}

func (p *parser) slot(name string) int {
	slot, ok := p.slots[name]
	if !ok {
		slot = len(p.slots)
		p.slots[name] = slot
	}
	return slot
}

func (p *parser) literal() (v value) {
	switch t := p.token; t.symbol {
	case symNull:
		v = null
	case symTrue, symFalse:
		v = boolean(t.symbol == symTrue)
	case symString:
		v = value{kind: kindText, text: []byte(t.unquoted())}
	case symInteger:
		n, err := strconv.ParseInt(strings.TrimRight(t.text, "lL"), 10, 64)
		if err != nil {
			p.fail(t.offset, "the integer is larger than %d; add .0 to make it a float", int64(math.MaxInt64))
		}
		// The size alone decides the kind: L changes nothing.
		if v = (value{kind: kindInt64, integer: n}); fitsInt32(n) {
			v.kind = kindInt32
		}
	case symFloat:
		f, err := strconv.ParseFloat(t.text, 64)
		if err != nil {
			p.fail(t.offset, "the number is too large for a 64-bit float")
		} else if f == 0 {
			p.fail(t.offset, "a float cannot be zero; write 0 for whole numbers, or compare with 4.9e-324, the smallest float")
		}
		v = value{kind: kindFloat, float: f}
	default:
		p.unexpected("a property name or a value")
	}
	p.advance()
	return v
}
