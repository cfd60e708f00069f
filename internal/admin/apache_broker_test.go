package admin

import "testing"

func FuzzApacheBytes(f *testing.F) {
	want := map[string]int64{"Total : 1.5 GiB": 3 << 29, " : 2,0 KiB.": 2048, "Total : 12 B": 12, "": 0, "Total : much": 0}
	for text := range want {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := apacheBytes(text)
		if bytes, known := want[text]; known && got != bytes {
			t.Errorf("%q gave %d, want %d", text, got, bytes)
		}
	})
}
