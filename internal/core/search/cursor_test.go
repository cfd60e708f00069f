package search

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"1.2.3.4.5.6", "1.2", "1.4294967296.3.4.5.6", "-1.0.0.0.0.0", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseCursor(text); err == nil {
			if again, err := parseCursor(c.encode()); again != c || err != nil || c.after.Position < 0 {
				t.Errorf("%q is %+v, and then %+v: %v", text, c, again, err)
			}
		}
	})
}

func FuzzLastKey(f *testing.F) {
	f.Add("a@b", "U1", uint32(7))
	f.Add("1@T@K@k@u@2", "", uint32(0))
	f.Fuzz(func(t *testing.T, key, unique string, position uint32) {
		_, _ = parseLastKey(key)
		got, err := parseLastKey(fmt.Sprintf("3600000@T@K@%s@%s@%d", key, unique, position))
		if err != nil || got.hourMillis != 3600000 || int64(got.position) != int64(position) || !strings.HasSuffix(unique, got.uniqueKey) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
