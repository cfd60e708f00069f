package cli

import (
	"fmt"
	"testing"
)

func FuzzParsePosition(f *testing.F) {
	f.Add(" 4096 ")
	f.Add("7F00000100002A9F0000000000001000")
	f.Fuzz(func(t *testing.T, text string) {
		if position, err := parsePosition(text); err == nil {
			if again, err := parsePosition(fmt.Sprint(int64(position))); err != nil || again != position {
				t.Errorf("%q is read as %d, and that as %d, %v", text, position, again, err)
			}
		}
	})
}
