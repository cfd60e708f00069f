package lookup

import (
	"errors"
	"testing"
)

func FuzzCursor(f *testing.F) {
	f.Add("1767225600000.4096.broker-a.1")
	f.Add("-1.2.b")
	f.Fuzz(func(t *testing.T, cursor string) {
		at, err := parsePlace(cursor)
		if err != nil {
			return
		}
		p := Page[int]{Items: []int{0}, size: 1, last: at}
		full := p.add(1, &Message{}, place{})
		if again, err := parsePlace(p.Next); !errors.Is(full, errEnough) || err != nil || *again != *at || at.millis < 0 || at.position < 0 {
			t.Errorf("%q is %+v, and then %q (%v)", cursor, at, p.Next, err)
		}
	})
}
