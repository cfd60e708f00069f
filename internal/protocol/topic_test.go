package protocol

import "testing"

func FuzzParseDedupWindow(f *testing.F) {
	for _, text := range []string{"", "OFF", " 10M\r", "1d", "90s", "1h30m", "1h0m10s", "1.5s", "25h", "10"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		window, err := ParseDedupWindow(text)
		if window != 0 && (err != nil || window < minDedupWindow || window > maxDedupWindow) {
			t.Fatalf("%q gave %v, %v", text, window, err)
		}
		if again, err := ParseDedupWindow(DedupWindowText(window)); again != window || err != nil {
			t.Fatalf("%v came back as %v, %v", window, again, err)
		}
	})
}
