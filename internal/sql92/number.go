package sql92

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// parseInteger accepts what Java's Long.valueOf does: a sign and the decimal digits of any
// script, with no white space.
func parseInteger(text []byte) (n int64, ok bool) {
	negative, digits := cutSign(text)
	if len(digits) == 0 {
		return 0, false
	}
	// The sum is kept negative, since that side has room for one more.
	for len(digits) > 0 {
		r, size := utf8.DecodeRune(digits)
		digit, ok := digitValue(r)
		if !ok || n < (math.MinInt64+digit)/10 {
			return 0, false
		}
		n, digits = n*10-digit, digits[size:]
	}
	if negative {
		return n, true
	}
	return -n, n != math.MinInt64
}

// digitValue looks only at 16-bit characters, as Java does. Each range there runs from 0 to 9.
func digitValue(r rune) (digit int64, ok bool) {
	for _, digits := range unicode.Nd.R16 {
		if r <= rune(digits.Hi) {
			return int64(r - rune(digits.Lo)), r >= rune(digits.Lo)
		}
	}
	return 0, false
}

// parseFloat accepts what Java's Double.valueOf does. That is Go's syntax without underscores,
// with one spelling each for NaN and Infinity, and with padding and a type suffix allowed.
func parseFloat(text []byte) (f float64, ok bool) {
	negative, text := cutSign(bytes.TrimFunc(text, func(r rune) bool { return r <= ' ' }))
	switch {
	case string(text) == "NaN":
		return math.NaN(), true
	case string(text) == "Infinity":
		f = math.Inf(1)
	case len(text) == 0, !isDigit(text[0]) && text[0] != '.', bytes.IndexByte(text, '_') >= 0:
		return 0, false
	default:
		switch last := len(text) - 1; text[last] {
		case 'd', 'D', 'f', 'F':
			text = text[:last]
		}
		var err error
		// Out of range is infinite, and no error.
		if f, err = strconv.ParseFloat(string(text), 64); errors.Is(err, strconv.ErrSyntax) {
			return 0, false
		}
	}
	if negative {
		f = -f
	}
	return f, true
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// compareFloats is Java's total order: -0 is below 0, and NaN is above everything else.
func compareFloats(a, b float64) int {
	switch {
	case math.IsNaN(a) || math.IsNaN(b):
		return cmp.Compare(b, a) // cmp puts NaN first
	case a == b:
		return cmp.Compare(math.Copysign(1, a), math.Copysign(1, b))
	}
	return cmp.Compare(a, b)
}
