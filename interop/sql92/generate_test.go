package sql92

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

type pair struct {
	filter     string
	properties message.Properties
}

// A theme is literals and property values that lie close together, so that comparisons between
// them go both ways. Each pair draws mostly on one theme.
type theme struct {
	numbers []string // as written in a filter
	values  []string
}

var (
	smallNumbers = []string{"0", "1", "2", "3", "10", "-1", "+2", "1L", "2l", "- -3", "-0"}

	themes = []theme{
		{smallNumbers, []string{"0", "1", "2", "3", "10", "-1"}},
		{smallNumbers, []string{"1", "+1", "01", "-0", "002", " 1", "1 ", "1L", "1.0", "+", "-", "+-1", "٢", "３", "१०", "1０", "𝟏", "²", "1_0", "0x1"}},
		{
			[]string{"2147483647", "2147483648", "-2147483647", "-2147483648", "-2147483649", "2147483647L", "1", "2147483648.0"},
			[]string{"2147483646", "2147483647", "2147483648", "-2147483647", "-2147483648", "-2147483649", "4294967297"},
		},
		{
			[]string{"9223372036854775807", "-9223372036854775807", "9223372036854775808", "9007199254740993", "9007199254740992.0", "9.223372036854775807e18"},
			[]string{"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809", "9007199254740992", "9007199254740993", "18446744073709551617"},
		},
		{
			[]string{"1.5", "1.", ".5", "15e-1", "1.E1", "0.1", "-1.5", "01.50", "1e+0", "1"},
			[]string{"1.5", "1", "1.", ".5", "1e1", "0.1", "0.10000000000000001", "-1.5", "+.15E+1", "1.5f", "0.1F", "1d", " 1.5\t", "\x001.5\n"},
		},
		{
			[]string{"1.5", "1.0", "16.0", "-1.5", ".5"},
			[]string{"0x1.8p0", "0X1P4", "-0x.cp1f", "0x1p-1D", "0x10", "0x1f", "0x1_0p0", "0xp1", "1e", "1e+", ".", ".e1", "1.5ff", "1,5", "1.5\u00a0", "１.５", "- 1.5", "f"},
		},
		{
			[]string{"4.9e-324", "-4.9e-324", "2e-324", "0.0", "1.7976931348623157e308", "1.8e308", "-1e308", "1.0"},
			[]string{"NaN", "-NaN", "nan", "NaNd", "Infinity", "-Infinity", "+Infinity", "Inf", "infinity", "1e999", "-1e99999999999", "1e-999", "0", "-0", "0.0", "-0.0", "4.9e-324", "3e-324", "0x1p-1075", "0x1p1024"},
		},
		{smallNumbers, []string{"true", "TRUE", "tRuE", "false", "False", " true", "yes", "1", "null"}},
		{smallNumbers, []string{"a", "A", "ab", "abc", "bc", "b", " ", "a%"}},
		{smallNumbers, []string{"it's", "'", "''", "订单", "订", "单", "é", "e\u0301", "😀", "😀a", `\`, `\u0061`, "--", "/*", "a\nb"}},
	}

	names     = []string{"a", "a", "a", "b", "b", "c", "A", "TAGS", "_x$1", "nota", "like"}
	orders    = []string{"<", "<=", ">", ">="}
	equals    = []string{"=", "<>"}
	searches  = []string{"CONTAINS", "STARTSWITH", "ENDSWITH"}
	constants = []string{"TRUE", "FALSE", "TRUE", "FALSE", "NULL"}
	blanks    = []string{"", "", "  ", "\t", "\n", "\r\n", "\f", "/**/", "/* ' * / **/", "/*\n订*/", " -- it's\n", "--\r"}
	debris    = []string{
		"(", ")", ",", "+", "-", "--", "*", "/", "%", "=", "==", "!=", "<", "=>", "!", "&&", "||", ";", ".", "'", `"a"`, "`",
		"/*", "*/", "/*/", "NOT", "AND", "OR", "IS", "IN", "NULL", "BETWEEN", "LIKE", "CONTAINS", "007", "0L", "0x1", "1e", "1.5f",
		"é", "订", "ı", "İN", "ſ", "\u212a", "\u00a0", "\v", "\x00", "😀",
	}
)

// A generator writes a filter as a list of tokens, which it may then damage.
type generator struct {
	random *rand.Rand
	theme  theme
	tokens []string
}

func newGenerator(seed uint64) *generator {
	return &generator{random: rand.New(rand.NewPCG(seed, 0))}
}

func (g *generator) chance(percent int) bool { return g.random.IntN(100) < percent }

func pick[T any](g *generator, from []T) T { return from[g.random.IntN(len(from))] }

func (g *generator) pair() pair {
	g.theme, g.tokens = pick(g, themes), nil
	if g.chance(20) {
		g.untyped(1 + g.random.IntN(3))
	} else {
		g.condition(g.random.IntN(4))
	}
	// A false result and an unknown one look alike until they are wrapped.
	switch g.random.IntN(8) {
	case 0, 1:
		g.tokens = slices.Concat([]string{"NOT", "("}, g.tokens, []string{")"})
	case 2:
		g.tokens = slices.Concat([]string{"("}, g.tokens, []string{")", "IS", "NULL"})
	}
	if g.chance(18) {
		g.damage()
	}
	return pair{filter: g.text(), properties: g.properties()}
}

func (g *generator) emit(tokens ...string) { g.tokens = append(g.tokens, tokens...) }

func (g *generator) maybeNot() {
	if g.chance(40) {
		g.emit("NOT")
	}
}

func (g *generator) someTheme() theme {
	if g.chance(7) {
		return pick(g, themes)
	}
	return g.theme
}

func (g *generator) name() { g.emit(pick(g, names)) }

func (g *generator) number() { g.emit(pick(g, g.someTheme().numbers)) }

func (g *generator) quoted() {
	if g.chance(5) {
		g.emit("''")
		return
	}
	g.emit("'" + strings.ReplaceAll(pick(g, g.someTheme().values), "'", "''") + "'")
}

func (g *generator) numberOrName() { pick(g, []func(){g.number, g.number, g.number, g.name})() }

func (g *generator) atom() {
	pick(g, []func(){g.name, g.number, g.number, g.quoted, g.quoted, func() { g.emit(pick(g, constants)) }})()
}

// condition writes the kind of filter that people do.
func (g *generator) condition(depth int) {
	switch {
	case depth == 0 && g.chance(15):
		g.numberOrName()
		g.emit(pick(g, slices.Concat(orders, equals)))
		g.name()
	case depth == 0:
		g.name()
		g.test(g.numberOrName, g.atom)
	case g.chance(35):
		g.maybeNot()
		g.emit("(")
		g.condition(depth - 1)
		g.emit(")")
	default:
		g.condition(depth - 1)
		g.emit(pick(g, []string{"AND", "OR", "OR"}))
		g.condition(g.random.IntN(depth))
	}
}

// test writes an operator and what follows it.
func (g *generator) test(ordered, equated func()) {
	switch g.random.IntN(8) {
	case 0, 1:
		g.emit(pick(g, orders))
		ordered()
	case 2, 3:
		g.emit(pick(g, equals))
		equated()
	case 4:
		g.maybeNot()
		g.emit("BETWEEN")
		ordered()
		g.emit("AND")
		ordered()
	case 5:
		g.maybeNot()
		g.emit("IN", "(")
		for g.quoted(); g.chance(70); g.quoted() {
			g.emit(",")
		}
		g.emit(")")
	case 6:
		g.maybeNot()
		g.emit(pick(g, searches))
		g.quoted()
	default:
		g.emit("IS")
		g.maybeNot()
		g.emit("NULL")
	}
}

// untyped follows the grammar with no regard for sense, to reach chains such as a = b = c and
// operands such as -(a > 1).
func (g *generator) untyped(depth int) {
	if depth == 0 {
		pick(g, []func(){g.name, g.atom})()
		return
	}
	operand := func() { g.untyped(g.random.IntN(depth)) }
	switch g.random.IntN(6) {
	case 0:
		g.emit(pick(g, []string{"NOT", "-", "+"}))
		operand()
	case 1:
		g.emit(pick(g, []string{"", "-"}), "(")
		pick(g, []func(int){g.untyped, g.condition})(depth - 1)
		g.emit(")")
	case 2:
		operand()
		g.emit(pick(g, []string{"AND", "OR"}))
		operand()
	default:
		g.untyped(depth - 1)
		g.test(operand, operand)
	}
}

func (g *generator) damage() {
	i := g.random.IntN(len(g.tokens))
	switch g.random.IntN(6) {
	case 0:
		g.tokens = slices.Delete(g.tokens, i, i+1)
	case 1:
		g.tokens = g.tokens[:i]
	case 2:
		g.tokens[i] = pick(g, debris)
	case 3:
		g.tokens[i] += pick(g, debris)
	case 4:
		g.tokens = slices.Insert(g.tokens, i, pick(g, g.tokens))
	default:
		g.tokens = slices.Insert(g.tokens, i+1, pick(g, debris))
	}
}

func (g *generator) text() string {
	var text strings.Builder
	untidy := g.chance(25)
	for _, token := range g.tokens {
		if untidy && g.chance(30) {
			token = strings.ToLower(token)
		}
		text.WriteString(token)
		if untidy && g.chance(30) {
			text.WriteString(pick(g, blanks))
		} else {
			text.WriteByte(' ')
		}
	}
	if g.chance(1) {
		text.WriteString("-- no newline")
	}
	return strings.TrimSuffix(text.String(), " ")
}

// properties leaves some names out and repeats others. A few values are empty.
func (g *generator) properties() (p message.Properties) {
	for _, name := range names {
		if g.chance(3) {
			p = message.AppendProperty(p, name, "")
		} else if g.chance(60) {
			p = message.AppendProperty(p, name, pick(g, g.someTheme().values))
		}
	}
	if len(p) > 0 && g.chance(50) {
		p = p[:len(p)-1] // the last separator is optional
	}
	return p
}
