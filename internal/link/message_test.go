package link

import (
	"slices"
	"strings"
	"testing"
)

func TestLabelsThatWouldNotSurviveAreRefused(t *testing.T) {
	for want, labels := range map[string]Labels{
		"white space": {Keys: []string{"order 1042"}},
		"empty":       {Keys: []string{"a", ""}},
		"0x01":        {Keys: []string{"a\x01b"}},
		"0x02":        {Tag: "a\x02DELAY"},
		"UTF-8":       {Tag: "\xb6\xa9"},
		"one tag":     {Tag: "a || b"},
		"the limit":   {Keys: slices.Repeat([]string{"1234567"}, 4096)},
	} {
		if err := labels.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (Labels{Keys: []string{"订单-1,2"}, Tag: "in stock"}).Check(); err != nil {
		t.Error(err)
	}
}
