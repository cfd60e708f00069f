package topics

import (
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
)

func FuzzRetention(f *testing.F) {
	known := map[string]time.Duration{"": 0, "-1": 0, "6": 6 * time.Hour, "90M": 90 * time.Minute}
	for text := range known {
		f.Add(text)
	}
	f.Add(" 9999999999 ")
	f.Fuzz(func(t *testing.T, text string) {
		keep, err := Retention(&control.TopicConfig{Attributes: map[string]string{protocol.RetentionAttribute: text}})
		if want, ok := known[text]; keep < 0 || err != nil && keep != 0 || ok && (keep != want || err != nil) {
			t.Errorf("%q gives %v, %v", text, keep, err)
		}
	})
}
