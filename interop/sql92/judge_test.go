package sql92

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/process"
)

// The values of verdict and ending are those of the enums in Judge.java.
type (
	verdict string
	ending  string
)

const (
	refuse   verdict = "REFUSE"
	deliver  verdict = "DELIVER"
	withhold verdict = "WITHHOLD"

	endsInNothing ending = "NOTHING"
	endsInMinus   ending = "MINUS"
)

// A ruling is Apache's verdict, and what its parser left unread.
type ruling struct {
	verdict verdict
	ending  ending
}

// install skips the test without Java and Maven, except in CI, where a skip would go unnoticed.
func install(t *testing.T) apache.Installation {
	t.Helper()
	in, err := apache.Install(t.Context())
	if errors.Is(err, apache.ErrNoToolchain) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return in
}

// askApache rules on every pair in one JVM.
func askApache(t *testing.T, in apache.Installation, pairs []pair) []ruling {
	t.Helper()
	dir := t.TempDir()
	input, output := filepath.Join(dir, "pairs"), filepath.Join(dir, "rulings")
	var lines []byte
	for _, p := range pairs {
		lines = append(base64.StdEncoding.AppendEncode(lines, []byte(p.filter)), ',')
		lines = append(base64.StdEncoding.AppendEncode(lines, p.properties), '\n')
	}
	if err := os.WriteFile(input, lines, 0o644); err != nil {
		t.Fatal(err)
	}

	java := in.Java(t.Context(), dir, "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		// This turns logging off; the broker would write a stack trace for each failed conversion.
		"-Drmq.logback.configurationFile="+filepath.Join(in.Home, "conf", "logback_tools.xml"),
		filepath.Join("testdata", "Judge.java"), input, output)
	process.DieWithParent(java)
	if log, err := java.CombinedOutput(); err != nil {
		t.Fatalf("java: %v\n%s", err, log)
	}

	lines, err := os.ReadFile(output)
	if err != nil {
		t.Fatal(err)
	}
	var rulings []ruling
	for line := range strings.Lines(string(lines)) {
		var r ruling
		if _, err := fmt.Sscan(line, &r.verdict, &r.ending); err != nil {
			t.Fatalf("ruling %q: %v", line, err)
		}
		rulings = append(rulings, r)
	}
	if len(rulings) != len(pairs) {
		t.Fatalf("%d rulings on %d pairs", len(rulings), len(pairs))
	}
	return rulings
}
