package lookup

import (
	"strings"
	"testing"
	"time"
)

func noon() time.Time { return time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 8*3600)) }

func TestParseSince(t *testing.T) {
	for text, want := range map[string]string{
		"2h":                             "2026-03-10T02:00:00Z",
		" 3d ":                           "2026-03-07T04:00:00Z",
		"1w1d12h":                        "2026-03-01T16:00:00Z",
		"1.5m500ms":                      "2026-03-10T03:58:29.5Z",
		"2026-03-01":                     "2026-02-28T16:00:00Z",
		"2026-03-01 14:30":               "2026-03-01T06:30:00Z",
		"2026-03-01 14:30:00,120":        "2026-03-01T06:30:00.12Z",
		"2026-03-01t14:30:00z":           "2026-03-01T14:30:00Z",
		"2026-03-01T14:30:00.120+01:00":  "2026-03-01T13:30:00.12Z",
		"2026-03-01T14:30:00+0100":       "2026-03-01T13:30:00Z",
		"2026-03-01 14:30:00.120 -01:00": "2026-03-01T15:30:00.12Z",
		"1772375400120":                  "2026-03-01T14:30:00.12Z",
		"0":                              "1970-01-01T00:00:00Z",
	} {
		if got, err := ParseSince(text, noon()); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q: got %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
}

func TestUntilADateIncludesThatDay(t *testing.T) {
	if got, err := ParseUntil("2026-03-10", noon()); err != nil || got.Sub(noon()) != 12*time.Hour-time.Millisecond {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestDoubtfulTimesAreRefusedWithTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"1772375400":          "1772375400000",
		"20260301":            "dashes",
		"30":                  "needs a unit",
		"1772375400120000000": "13 digits",
		"01/02/2026":          "2026-03-01",
		"2026-02-30":          "not a time",
		"-2h":                 "not a time",
		"1M":                  "not a time",
		"1h30":                "not a time",
		"9999999999d":         "not a time",
		"":                    "not a time",
	} {
		if got, err := ParseSince(text, noon()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"1d12h", "2026-03-01", "2026-03-01T14:30:00.120+01:00", "1772375400120"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		since, err := ParseSince(text, noon())
		if err != nil {
			return
		}
		// The zero time would mean "no bound".
		if until, err := ParseUntil(text, noon()); err != nil || since.IsZero() || until.Before(since) || until.Sub(since) >= day {
			t.Errorf("%q: since %v, until %v, %v", text, since, until, err)
		}
		if _, isAge := ParseSpan(text); isAge && since.After(noon()) {
			t.Errorf("the age %q is in the future", text)
		}
	})
}
