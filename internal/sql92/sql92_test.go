package sql92

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/message"
)

var sample = message.Properties(strings.NewReplacer("=", "\x01", ";", "\x02").Replace(
	"n=1;n=5;f=1.5;big=3000000000;s=it's;yes=TRUE;empty=;nan=NaN;hex= 0x1.8p0f ;wide=５"))

var verdicts = map[string]bool{
	"n = 5 and f > 1.25 AND yes = true":        true,
	"n BETWEEN 5 AND 6 AND s IN ('it''s')":     true,
	"s STARTSWITH 'it' AND s NOT ENDSWITH 't'": true,
	"n /* five */ > f -- no newline":           true,
	"hex = 1.5 AND wide = 5 AND nan > 1e308":   true,
	"empty IS NULL AND N IS NULL":              true,
	"gone = 1 OR n = 5":                        true,
	"NOT (gone = 1 AND n = 6)":                 true,
	"n <> gone AND gone = lost":                true,
	"n = 5 OR f > 1":                           true,
	"big > 2147483648":                         true,
	"big > 1L":                                 false,
	"f > 1 OR n = 5":                           false,
	"NOT (f > 1)":                              false,
	"gone <> 1":                                false,
	"gone NOT IN ('a')":                        false,
	"gone NOT CONTAINS 'a'":                    false,
	"s CONTAINS ''":                            false,
	"yes":                                      false,
	"TRUE = yes":                               false,
	"-n < 0":                                   false,
}

func mustCompile(t *testing.T, text string) *Expression {
	t.Helper()
	e, err := Compile(text)
	if err != nil {
		t.Fatalf("%.60q: %v", text, err)
	}
	return e
}

func TestMatchesWithoutAllocating(t *testing.T) {
	for text, want := range verdicts {
		e := mustCompile(t, text)
		if got := e.Matches(sample); got != want {
			t.Errorf("%q: got %t", text, got)
		}
		if n := testing.AllocsPerRun(10, func() { e.Matches(sample) }); n > 0 {
			t.Errorf("%q: %v allocations", text, n)
		}
	}
}

func TestSyntaxErrors(t *testing.T) {
	for _, c := range []struct {
		text     string
		position int
		problem  string
	}{
		{"", 1, "found the end"},
		{"a = '订单' AND b != 1", 16, "use <>"},
		{"a NOT like 'x%'", 7, "use CONTAINS, STARTSWITH or ENDSWITH"},
		{"a LIKE 'x%'", 3, "use CONTAINS"},
		{"a == 1", 4, "use ="},
		{"a = NULL", 5, "use IS NULL"},
		{"a = 'x", 5, "not closed"},
		{"a > 0.0", 5, "write 0"},
		{"a = 007", 6, "leading 0"},
		{"a + 1 > 2", 3, "arithmetic"},
		{"a = 1 b = 2", 7, "expected an operator"},
		{"NOT a > 1", 1, "NOT (...)"},
		{"a IN (1)", 7, "single quotes"},
		{"a BETWEEN 2 AND 1", 11, "smaller first"},
		{strings.Repeat("(", maxLength), maxNesting + 1, "nest"},
		{strings.Repeat("-", maxLength), maxNesting + 1, "nest"},
		{strings.Repeat("é", maxLength), maxLength/2 + 1, "limit"},
	} {
		_, err := Compile(c.text)
		got, ok := errors.AsType[*SyntaxError](err)
		if !ok || got.Position != c.position || !strings.Contains(got.Error(), c.problem) {
			t.Errorf("%.40q: got %v, want %q at %d", c.text, err, c.problem, c.position)
		}
	}
}

func TestLargeFilters(t *testing.T) {
	var manyNames string
	for i := range 2 * slotsOnStack {
		manyNames += strings.Repeat("x", i+1) + " = 1 OR "
	}
	for _, text := range []string{
		strings.Repeat("(n=1) OR ", maxLength/10) + "n=5",
		strings.Repeat("n=5 AND ", maxLength/10) + "n=5",
		"n=5" + strings.Repeat("=TRUE", maxLength/6),
		"n IN (" + strings.Repeat("'0123456789abcdef0123456789abcdef', ", 5000) + "'5')",
		strings.Repeat("(", maxNesting) + "n=5" + strings.Repeat(")", maxNesting),
		manyNames + "n=5",
	} {
		if !mustCompile(t, text).Matches(sample) {
			t.Errorf("%.40q does not match", text)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for text := range verdicts {
		f.Add(text, []byte(sample))
	}
	f.Fuzz(func(t *testing.T, text string, properties []byte) {
		e, err := Compile(text)
		if err != nil {
			got, ok := errors.AsType[*SyntaxError](err)
			if !ok || got.Position < 1 || got.Position > utf8.RuneCountInString(text)+1 || got.Problem == "" {
				t.Fatalf("malformed error: %v", err)
			}
			return
		}
		matched := e.Matches(properties)
		if opposite, err := Compile("NOT (" + text + ")"); err == nil && matched && opposite.Matches(properties) {
			t.Fatal("both the filter and its negation match")
		}
	})
}
