package lease

import (
	"errors"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
)

func FuzzParseHandle(f *testing.F) {
	sample := Handle{control.Queue{Topic: 300, ID: 7}, 1 << 40, 1 << 31}
	if got, err := ParseHandle(sample.String()); got != sample || err != nil {
		f.Fatalf("got %v, %v", got, err)
	}
	f.Add(sample.String())
	f.Add("0 1700000000000 60000 1 0 broker-a 0 0 0")
	f.Fuzz(func(t *testing.T, text string) {
		h, err := ParseHandle(text)
		if err != nil && !errors.Is(err, ErrBadHandle) {
			t.Fatalf("got %v", err)
		}
		if again, err := ParseHandle(h.String()); again != h || err != nil || h.Offset < 0 {
			t.Fatalf("%v became %v, %v", h, again, err)
		}
	})
}
