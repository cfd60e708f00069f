package sql92

// A form is how a term was written, which decides where it may stand. Parentheses and a plus
// sign keep the form; a minus sign does not, so -1 escapes the checks on literals.
type form uint8

const (
	formLiteral form = iota
	formProperty
	formNegative
	formCondition
	formNot // a condition that begins with NOT
)

// A term is a node under construction.
type term struct {
	node   *node
	form   form
	offset int
}

// then applies an operator to t. It uses t up: the result shares its node.
func (t term) then(s step) term {
	t.node.steps = append(t.node.steps, s)
	t.form = formCondition
	return t
}

func (t term) isLiteral(k kind) bool { return t.form == formLiteral && t.node.constant.kind == k }

func (t term) isNumberLiteral() bool { return t.form == formLiteral && t.node.constant.isNumber() }

func (t term) notHint() string {
	if t.form == formNot {
		return "; NOT binds tightest, so write NOT (...) around a comparison"
	}
	return ""
}

// condition returns t as a node that yields true, false, null or failed.
func (p *parser) condition(t term) *node {
	switch {
	case t.form == formProperty:
		t = t.then(step{operator: opAsCondition})
	case t.form == formNegative, t.isNumberLiteral(), t.isLiteral(kindText):
		p.fail(t.offset, "expected a condition, found a value; compare it with a property")
	}
	return t.node
}

func (p *parser) checkEquatable(left, right term) {
	for _, t := range []term{left, right} {
		if t.isLiteral(kindNull) {
			p.fail(t.offset, "NULL cannot be compared; use IS NULL or IS NOT NULL")
		}
	}
	if left.isLiteral(kindBool) && (right.isNumberLiteral() || right.isLiteral(kindText)) {
		p.fail(right.offset, "TRUE and FALSE cannot be compared with a number or a string")
	}
}

// checkOrderable lets through only what yields a number, text, null or failed.
func (p *parser) checkOrderable(terms ...term) {
	for _, t := range terms {
		switch {
		case t.form == formProperty, t.form == formNegative, t.isNumberLiteral():
		case t.isLiteral(kindText):
			p.fail(t.offset, "strings have no order; write a number without quotes, or use =, IN or STARTSWITH")
		case t.form == formLiteral:
			p.fail(t.offset, "TRUE, FALSE and NULL have no order; use = or IS")
		case t.form == formNot:
			p.fail(t.offset, "a condition has no order%s", t.notHint())
		default:
			p.fail(t.offset, "a condition has no order; join comparisons with AND, or use BETWEEN")
		}
	}
}

func (p *parser) checkBounds(lower, upper term) {
	if lower.isNumberLiteral() && upper.isNumberLiteral() && above.holds(lower.node.constant, upper.node.constant).is(true) {
		p.fail(lower.offset, "the bounds of BETWEEN are out of order; put the smaller first")
	}
}
