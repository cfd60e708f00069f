package sql92

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/sql92"
)

var (
	seed      = flag.Uint64("seed", 1, "seed of the generated pairs")
	pairCount = flag.Int("pairs", 100_000, "number of generated pairs")
)

func TestSameVerdictsAsApache(t *testing.T) {
	in := install(t)
	g := newGenerator(*seed)
	pairs := make([]pair, *pairCount)
	for i := range pairs {
		pairs[i] = g.pair()
	}

	verdicts := map[verdict]int{} // of the filters that Apache refused or read to the end
	var partlyRead, differences int
	for i, r := range askApache(t, in, pairs) {
		if r.ending == endsInNothing {
			verdicts[r.verdict]++
		} else {
			partlyRead++
		}
		if err := agree(pairs[i], r); err != nil {
			if differences++; differences <= 20 {
				t.Errorf("filter %q, properties %q: %v", pairs[i].filter, pairs[i].properties, err)
			}
		}
	}
	t.Logf("seed %d: %v, %d with text that Apache ignores, %d differences", *seed, verdicts, partlyRead, differences)

	for _, v := range []verdict{refuse, deliver, withhold} {
		if verdicts[v] < len(pairs)/6 {
			t.Errorf("only %d of %d verdicts are %s; want a sixth", verdicts[v], len(pairs), v)
		}
	}
	if partlyRead == 0 || partlyRead > len(pairs)/10 {
		t.Errorf("Apache ignored text in %d of %d filters; want some, and at most a tenth", partlyRead, len(pairs))
	}
}

// agree allows for the one deliberate difference. Where Apache ignores text after a complete
// expression, Contrail must refuse it, unless it is a comment; and the text before the error must
// then get Apache's verdict.
func agree(p pair, r ruling) error {
	got, refusal := askContrail(p)
	lastLine := p.filter[strings.LastIndexAny(p.filter, "\r\n")+1:]
	switch {
	case r.ending == endsInNothing:
	case refusal != nil:
		p.filter = string([]rune(p.filter)[:refusal.Position-1])
		got, refusal = askContrail(p)
	case r.ending != endsInMinus || !strings.Contains(lastLine, "--"):
		return errors.New("compiles, though Apache ignores some of it")
	}
	switch {
	case got == r.verdict:
		return nil
	case refusal != nil:
		return fmt.Errorf("want %s, got %w", r.verdict, refusal)
	}
	return fmt.Errorf("want %s, got %s", r.verdict, got)
}

func askContrail(p pair) (verdict, *sql92.SyntaxError) {
	filter, err := sql92.Compile(p.filter)
	if refusal, ok := errors.AsType[*sql92.SyntaxError](err); ok {
		return refuse, refusal
	}
	if filter.Matches(p.properties) {
		return deliver, nil
	}
	return withhold, nil
}
