package protocol

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func TestARequestOfTooManyValuesIsNotDecoded(t *testing.T) {
	list := func(count int) string { return "[" + strings.Repeat("0,", count-1) + "0]" }
	for text, want := range map[string]error{
		list(MaxValues): nil, list(MaxValues + 1): ErrTooManyValues, "[" + list(MaxValues) + "]": ErrTooManyValues, `"\"` + list(2*MaxValues) + `"`: nil,
	} {
		var v any
		if err := UnmarshalRequest([]byte(text), &v); !errors.Is(err, want) || err != nil && v != nil {
			t.Errorf("%.20s of %d bytes: got %v, want %v", text, len(text), err, want)
		}
	}
	if err := UnmarshalTable([]byte("["+list(2*MaxValues)+"]"), new([]json.RawMessage), 1); err != nil {
		t.Errorf("values beyond the depth were counted: %v", err)
	}
}

// The count is never below what a decoder makes.
func FuzzCountValues(f *testing.F) {
	f.Add([]byte(`{"a\",":[1,{},"],"],"b":{"c":null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var members func(any) int
		members = func(v any) (count int) {
			list, _ := v.([]any)
			object, _ := v.(map[string]any)
			for _, member := range object {
				list = append(list, member)
			}
			for _, member := range list {
				count += 1 + members(member)
			}
			return count
		}
		var v any
		if got := countValues(data, len(data)); Unmarshal(data, &v) == nil && got < min(members(v), MaxValues) {
			t.Errorf("%d values were counted as %d", members(v), got)
		}
	})
}
