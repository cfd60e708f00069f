package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/lookup"
)

func TestEscapes(t *testing.T) {
	for text, want := range map[string]string{
		`订单 é {"a":"b\n"} ` + "👩\u200d🚀\ufffd": `订单 é {"a":"b\n"} ` + "👩\u200d🚀\ufffd",
		"\x1b[2J\a\x7f\r\n\t":                  `\x1b[2J\x07\x7f\r\n\t`,
		"\u009b\u202e\u2066\u2028\U000E0041":   `\u009b\u202e\u2066\u2028\U000e0041`,
		"\x9b\xff":                             `\x9b\xff`,
	} {
		if got := string(appendSafe(nil, text)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	f.Add("a\x1b[2J\u202e\x7f\U000E0041\n2026-03-01  forged  stored\r\n  tag  x")
	f.Add("\xff\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		m := &lookup.Message{
			Summary:    lookup.Summary{Topic: text, UniqueKey: text, Keys: []string{text}, Tag: text, Broker: text},
			Properties: map[string]string{text: text},
		}
		m.SetBody([]byte(text))
		encoded, _ := json.Marshal(text)
		safeJSON := appendSafeJSON(nil, encoded)
		heading, block, _ := strings.Cut(strings.TrimSuffix(string(appendBlock(nil, m)), "\n\n"), "\n")
		lines := []string{strings.TrimSuffix(string(appendLine(nil, m)), "\n"), heading, string(safeJSON)}
		for _, shown := range append(lines, strings.Split(block, "\n  ")...) {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, isUnsafe) {
				t.Errorf("%q reaches the terminal", shown)
			}
		}
		var decoded string
		if err := json.Unmarshal(safeJSON, &decoded); err != nil || utf8.ValidString(text) && decoded != text {
			t.Errorf("%s is %q, %v", safeJSON, decoded, err)
		}
	})
}
