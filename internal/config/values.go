package config

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/contrailmq/contrail/internal/message"
)

// setter reads a value into its field. Its error says what to write instead.
type setter func(value string) error

func number[T int | int32](field *T, least, most T) setter {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || n < int64(least) || n > int64(most) {
			return fmt.Errorf("use a whole number from %d to %d, in digits alone", least, most)
		}
		*field = T(n)
		return nil
	}
}

const (
	kib = 1 << (10 * (iota + 1))
	mib
	gib
	tib
)

// size takes binary units only, since "MB" means two things.
func size[T int | int64](field *T, least, most T) setter {
	return func(value string) error {
		digits := strings.TrimRightFunc(value, unicode.IsLetter)
		suffix := strings.ToLower(value[len(digits):])
		unit := map[string]int64{"": 1, "b": 1, "kib": kib, "mib": mib, "gib": gib, "tib": tib}[suffix]
		n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
		if err != nil || unit == 0 || n < 0 || n > int64(most)/unit || n*unit < int64(least) {
			limits := fmt.Sprintf(", from %d to %d bytes", least, most)
			if int64(most) == math.MaxInt64 {
				limits = ""
			}
			return fmt.Errorf("use a whole number of bytes, or one followed by KiB, MiB or GiB%s", limits)
		}
		*field = T(n * unit)
		return nil
	}
}

// timeUnit is what a bare number counts.
type timeUnit struct{ name, suffix string }

func hours() timeUnit        { return timeUnit{"hours", "h"} }
func seconds() timeUnit      { return timeUnit{"seconds", "s"} }
func milliseconds() timeUnit { return timeUnit{"milliseconds", "ms"} }

func duration(field *time.Duration, unit timeUnit, least time.Duration) setter {
	return func(value string) error {
		if _, err := strconv.ParseInt(value, 10, 64); err == nil {
			value += unit.suffix
		}
		d, err := time.ParseDuration(value)
		if err != nil || d < least {
			return fmt.Errorf("use a whole number of %s, or a duration such as 90s or 12h, from %v to 290 years", unit.name, least)
		}
		*field = d
		return nil
	}
}

func delayLevels(field *[]time.Duration) setter {
	const day = 24 * time.Hour
	units := map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": day}
	return func(value string) error {
		var levels []time.Duration
		for _, item := range splitList(value) {
			digits := strings.TrimRightFunc(item, unicode.IsLetter)
			unit := units[strings.ToLower(item[len(digits):])]
			n, err := strconv.ParseUint(digits, 10, 63)
			if err != nil || unit == 0 || n > uint64(3660*day/unit) {
				return fmt.Errorf("%q is not a delay of up to ten years; use a whole number followed by ms, s, m, h or d, as in 1s 5s 2m", item)
			}
			levels = append(levels, time.Duration(n)*unit)
		}
		if len(levels) == 0 {
			return errors.New("give at least one delay, as in 1s 5s 2m")
		}
		*field = levels
		return nil
	}
}

func boolean(field *bool) setter { return either(field, "true", "false") }

func either(field *bool, yes, no string) setter {
	return func(value string) error {
		if *field = strings.EqualFold(value, yes); !*field && !strings.EqualFold(value, no) {
			return fmt.Errorf("use %s or %s", yes, no)
		}
		return nil
	}
}

// only guards a key whose other values promise something that we would not keep.
func only(accepted, reason string) setter {
	return func(value string) error {
		if !strings.EqualFold(value, accepted) {
			return fmt.Errorf("%s; to run it so, remove the setting or use %s", reason, accepted)
		}
		return nil
	}
}

func splitList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) })
}

func hoursOfDay(field *[24]bool) setter {
	return func(value string) error {
		var chosen [24]bool
		for hour := range chosen {
			chosen[hour] = value == "*"
		}
		if value != "*" {
			for _, item := range splitList(value) {
				hour, err := strconv.ParseUint(item, 10, 8)
				if err != nil || hour > 23 {
					return fmt.Errorf("%q is not an hour; use 00 to 23, as in 04;16, or * for every hour", item)
				}
				chosen[hour] = true
			}
		}
		if chosen == [24]bool{} {
			return errors.New("name an hour from 00 to 23, or * for every hour")
		}
		*field = chosen
		return nil
	}
}

// name allows dots, unlike a topic's name, because Apache's default broker name is the host's.
func name(field *string) setter {
	return func(value string) error {
		invalid := func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-%|", r)
		}
		if value == "" || len(value) > message.MaxTopicLength || strings.ContainsFunc(value, invalid) {
			return fmt.Errorf("use 1 to %d letters, digits and . _ - %% |, without spaces", message.MaxTopicLength)
		}
		*field = value
		return nil
	}
}

func directory(field *string) setter {
	return func(value string) error {
		if value == "" {
			return errors.New("name a directory")
		}
		*field = value
		return nil
	}
}

func logDirectory(dataDir *string) setter {
	return func(value string) error {
		want := filepath.Join(*dataDir, "commitlog")
		if value != "" && absolute(value) != absolute(want) {
			return fmt.Errorf("the log is always kept in %s; remove the setting, or move storePathRootDir", want)
		}
		return nil
	}
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return filepath.Clean(path)
}

func text(field *string) setter {
	return func(value string) error {
		*field = value
		return nil
	}
}

func oneOf[T any](field *T, words string, values map[string]T) setter {
	return func(value string) error {
		var ok bool
		if *field, ok = values[strings.ToLower(value)]; !ok {
			return errors.New("use " + words)
		}
		return nil
	}
}
