package lookup

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxAge keeps the arithmetic on ages far from overflow.
	maxAge = 100 * 365 * day
	digits = "0123456789"
)

// ParseSince reads the beginning of a time window: an age such as 90s, 2h, 3d or 1d12h; a date;
// a date and time, with or without a zone; or epoch milliseconds. What has no zone is in now's.
func ParseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if text != "" && strings.Trim(text, digits) == "" {
		return parseEpoch(text)
	}
	if age, ok := ParseSpan(text); ok {
		return now.Add(-age), nil
	}
	// A fraction after the seconds is accepted by every layout that has seconds.
	spaced := strings.Replace(strings.ToUpper(text), "T", " ", 1)
	for _, layout := range []string{"2006-01-02 15:04:05", "2006-01-02 15:04", time.DateOnly} {
		for _, zone := range []string{"", "Z07:00", " Z07:00", "Z0700", " Z0700"} {
			if t, err := time.ParseInLocation(layout+zone, spaced, now.Location()); err == nil && t.Year() > 1 {
				return t, nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time; write an age such as 2h or 3d, a date such as 2026-03-01, "+
		"2026-03-01T14:30:00+08:00, or epoch milliseconds", text)
}

// ParseUntil reads the end of a time window. It is [ParseSince], except that a date alone
// includes that whole day.
func ParseUntil(text string, now time.Time) (time.Time, error) {
	if date, err := time.ParseInLocation(time.DateOnly, strings.TrimSpace(text), now.Location()); err == nil {
		return date.AddDate(0, 0, 1).Add(-time.Millisecond), nil
	}
	return ParseSince(text, now)
}

// parseEpoch refuses numbers outside the years 1973 to 2286, which would silently mean "always"
// or "never": they are seconds, nanoseconds, a date without dashes or an age without its unit.
func parseEpoch(text string) (time.Time, error) {
	millis, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err == nil && (millis == 0 || 1e11 <= millis && millis < 1e13):
		return time.UnixMilli(millis), nil
	case len(text) == 10:
		return time.Time{}, fmt.Errorf("%s looks like epoch seconds; write milliseconds: %[1]s000", text)
	}
	return time.Time{}, fmt.Errorf("%.60s is not epoch milliseconds, which have 13 digits; "+
		"an age needs a unit, as in 2h, and a date needs dashes, as in 2026-03-01", text)
}

// ParseSpan is time.ParseDuration with days and weeks, and without signs.
func ParseSpan(text string) (age time.Duration, ok bool) {
	for rest := text; rest != ""; {
		afterNumber := strings.TrimLeft(rest, digits+".")
		afterUnit := strings.TrimLeft(afterNumber, "smhdw")
		count, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		unit := ageUnit(afterNumber[:len(afterNumber)-len(afterUnit)])
		if err != nil || unit == 0 || count*float64(unit) > float64(maxAge-age) {
			return 0, false
		}
		age, rest = age+time.Duration(count*float64(unit)), afterUnit
	}
	return age, text != ""
}

func ageUnit(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s":
		return time.Second
	case "m":
		return time.Minute
	case "h":
		return time.Hour
	case "d":
		return day
	case "w":
		return 7 * day
	}
	return 0
}
