package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// assignment is one key and value, as a user gave them.
type assignment struct {
	origin     string // "file:line" or "--set"
	key, value string
	line       string // as written in a file, before unescaping; empty for --set
}

func (a assignment) String() string {
	if a.line != "" {
		return fmt.Sprintf("%s: %.200s", a.origin, strings.TrimSpace(a.line))
	}
	return fmt.Sprintf("%s %s=%.200s", a.origin, a.key, a.value)
}

// Load returns the defaults, changed by file unless that is "", and then by sets. Each of those is
// "key=value" and is taken literally, without escapes or comments. The last value of a key wins.
//
// The error has a line for every bad value. Warnings come with it too, as they may explain it.
func Load(file string, sets []string) (_ Settings, warnings []string, err error) {
	var given []assignment
	if file != "" {
		if given, err = readFile(file); err != nil {
			return Settings{}, nil, err
		}
	}
	var problems []error
	for _, set := range sets {
		key, value, ok := strings.Cut(set, "=")
		if !ok {
			problems = append(problems, fmt.Errorf("--set %s: write it as key=value", set))
			continue
		}
		given = append(given, assignment{origin: "--set", key: strings.TrimSpace(key), value: strings.TrimSpace(value)})
	}

	s := Default()
	table := s.keys()
	winners := make([]*assignment, len(table))
	var reasons []string
	unused := make(map[string][]string)
	for _, a := range given {
		row := find(table, a.key)
		switch {
		case row >= 0:
			if before := winners[row]; before != nil && a.line != "" && before.value != a.value {
				warnings = append(warnings, fmt.Sprintf("%v: replaces the value at %s", a, before.origin))
			}
			winners[row] = &a
		case find(table, leadingName(a.key)) >= 0:
			// Such as a full-width equals sign. Ignoring the line would lose a setting.
			problems = append(problems, fmt.Errorf("%v: put a plain = between key and value", a))
		case inertReason(a.key) != "":
			reason := inertReason(a.key)
			if unused[reason] == nil {
				reasons = append(reasons, reason)
			}
			unused[reason] = append(unused[reason], fmt.Sprintf("%.60s", a.key))
		case asksForSafety(a.key):
			problems = append(problems, fmt.Errorf("%s: %w", a.origin, unknownSafetyKey(table, a.key)))
		default:
			// The value is left out: it may be a secret.
			warnings = append(warnings, fmt.Sprintf("%s: unknown key %.60q is ignored; the nearest known one is %s",
				a.origin, a.key, nearest(table, a.key)))
		}
	}
	for _, reason := range reasons {
		warnings = append(warnings, fmt.Sprintf("no effect: %s (%s)", strings.Join(unused[reason], ", "), reason))
	}
	for row, a := range winners {
		if a == nil {
			continue
		}
		if err := table[row].apply(*a); err != nil {
			problems = append(problems, fmt.Errorf("%v: %w", a, err))
		}
	}
	if len(problems) == 0 {
		for _, err := range s.checkTLS() {
			problems = append(problems, fmt.Errorf("%s: %w", cmp.Or(file, "--set"), err))
		}
	}
	if len(problems) > 0 {
		return Settings{}, warnings, errors.Join(problems...)
	}
	return s, warnings, nil
}

func (k *key) apply(a assignment) error {
	if a.line == "" {
		return k.set(a.value)
	}
	value, err := fileValue(a, strings.HasPrefix(k.name, "storePath") || strings.HasSuffix(k.name, "Path"))
	if err != nil {
		return err
	}
	return k.set(value)
}

// find returns the row of a key in any letter case, or -1.
func find(table []key, name string) int {
	name = presentSpelling(name)
	return slices.IndexFunc(table, func(k key) bool { return strings.EqualFold(k.name, name) })
}

func leadingName(text string) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, isNameRune))]
}
