package cli

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheBarAppearsLateAndWithTheTrueRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const step = 10 << 20
		var screen strings.Builder
		b := &byteBar{out: &screen, from: time.Now().Add(quietStart), label: "importing"}
		b.show(0, 100*step)
		for done := int64(1); done <= 2; done++ {
			if screen.Len() > 0 {
				t.Fatalf("a short command would have drawn %q", screen.String())
			}
			time.Sleep(quietStart / 2)
			b.show(done*step, 100*step)
		}
		if !strings.Contains(screen.String(), " 40 MiB/s") {
			t.Errorf("20 MiB in half a second show as %q", screen.String())
		}
	})
}
