package parked

import "testing"

func FuzzHandle(f *testing.F) {
	f.Add("orders", int64(1798179804821), "7F00 0001", "djEgVCBiIDEgaw==")
	f.Fuzz(func(t *testing.T, topic string, due int64, key, junk string) {
		_, _ = parseHandle(junk)
		for _, c := range topic {
			if c == ' ' {
				return
			}
		}
		s := Service{cfg: Config{BrokerName: "b"}}
		got, err := parseHandle(string(s.AppendHandle(nil, topic, due, []byte(key))))
		if want := (handle{topic, "b", due, key}); got != want || err != nil {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}
