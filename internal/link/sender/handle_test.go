package sender

import (
	"encoding/base64"
	"strings"
	"testing"
)

func FuzzParseHandle(f *testing.F) {
	f.Add("v1 orders broker-a 1798179804821 7F000001")
	f.Add("v2 orders")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = ParseHandle(text)
		h, err := ParseHandle(base64.URLEncoding.EncodeToString([]byte(text)))
		if err == nil && (!strings.HasPrefix(text, "v1 "+h.Topic+" "+h.Broker+" ") || !strings.HasSuffix(text, " "+h.UniqueKey)) {
			t.Errorf("%q was read as %+v", text, h)
		}
	})
}
