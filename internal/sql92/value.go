package sql92

import (
	"bytes"
	"cmp"
	"math"
)

type kind uint8

const (
	kindNull   kind = iota // a missing property, or an unknown result
	kindFailed             // a conversion failed, which ends the evaluation
	kindBool
	kindText
	kindInt32
	kindInt64
	kindFloat
)

// A value is what a node evaluates to. Its kind says which field is in use.
type value struct {
	kind    kind
	truth   bool
	integer int64
	float   float64
	text    []byte
}

var (
	null   = value{kind: kindNull}
	failed = value{kind: kindFailed}
)

func boolean(truth bool) value { return value{kind: kindBool, truth: truth} }

func (v value) is(truth bool) bool { return v.kind == kindBool && v.truth == truth }

func (v value) isNumber() bool { return v.kind >= kindInt32 }

// not leaves unknown and failed as they are.
func (v value) not() value {
	if v.kind == kindBool {
		return boolean(!v.truth)
	}
	return v
}

// negative is null for all but numbers, so a property has no negative.
func (v value) negative() value {
	if !v.isNumber() {
		return null
	}
	return value{kind: v.kind, integer: -v.integer, float: -v.float}
}

// toNumber gives text the numeric kind k. A number stays as it is.
func (v value) toNumber(k kind) (_ value, ok bool) {
	if v.kind != kindText {
		return v, true
	}
	number := value{kind: k}
	if k == kindFloat {
		number.float, ok = parseFloat(v.text)
		return number, ok
	}
	number.integer, ok = parseInteger(v.text)
	return number, ok && (k == kindInt64 || fitsInt32(number.integer))
}

func fitsInt32(n int64) bool { return math.MinInt32 <= n && n <= math.MaxInt32 }

func (v value) asFloat() float64 {
	if v.kind == kindFloat {
		return v.float
	}
	return float64(v.integer)
}

// compare orders two values that are each a number or text. Text takes the kind of the number
// opposite, or is a float if both are text; ok is false if it does not convert.
func compare(a, b value) (order int, ok bool) {
	k := max(a.kind, b.kind)
	if k == kindText {
		k = kindFloat
	}
	if a, ok = a.toNumber(k); !ok {
		return 0, false
	}
	if b, ok = b.toNumber(k); !ok {
		return 0, false
	}
	if k == kindFloat {
		return compareFloats(a.asFloat(), b.asFloat()), true
	}
	return cmp.Compare(a.integer, b.integer), true
}

// An ordering is the set of outcomes for which an operator such as <= holds.
type ordering uint8

const (
	below ordering = 1 << iota
	level
	above
)

func (o ordering) holds(a, b value) value {
	switch {
	case b.kind == kindFailed:
		return failed
	case a.kind == kindNull || b.kind == kindNull:
		return null
	}
	order, ok := compare(a, b)
	if !ok {
		return failed
	}
	return boolean(o&(below<<(order+1)) != 0)
}

// equal is not symmetric, because Apache's is not: the sides differ for null and for booleans.
func equal(a, b value) value {
	switch {
	case b.kind == kindFailed:
		return failed
	case b.kind == kindNull:
		return boolean(a.kind == kindNull)
	case a.kind == kindNull:
		return null
	case a.kind == kindText && b.kind == kindText:
		return boolean(bytes.Equal(a.text, b.text))
	case a.kind == kindText && b.kind == kindBool:
		return boolean(bytes.EqualFold(a.text, []byte("true")) == b.truth)
	case a.kind == kindBool && b.kind == kindText:
		return failed
	case a.kind == kindBool || b.kind == kindBool:
		return boolean(a.kind == b.kind && a.truth == b.truth)
	}
	return level.holds(a, b)
}
