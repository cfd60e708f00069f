package protocol

import (
	"strings"
	"testing"
)

func FuzzParseSettings(f *testing.F) {
	f.Add("\ufeff# why\r\n a = 1=2 \r\n\nb")
	f.Fuzz(func(t *testing.T, text string) {
		for key, value := range ParseSettings(text) {
			if key == "" || key != strings.TrimSpace(key) || key[0] == '#' || strings.Contains(key, "=") || strings.Contains(key+value, "\n") {
				t.Errorf("got the key %q with the value %q", key, value)
			}
		}
	})
}
