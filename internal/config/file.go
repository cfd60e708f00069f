package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readFile returns the assignments of a Java properties file, in order.
func readFile(path string) ([]assignment, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the settings: %w", err)
	}
	// Bytes of another encoding become U+FFFD, which harms no comment and is refused in a value.
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(raw))
	if err != nil || strings.ContainsRune(text, 0) {
		return nil, fmt.Errorf("%s is not text in a known encoding; save it as UTF-8", path)
	}
	// The library keeps no line numbers, so it is given one assignment at a time.
	var found []assignment
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i := 0; i < len(lines); i++ {
		origin, line := fmt.Sprintf("%s:%d", path, i+1), trimIndent(lines[i])
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for isContinued(line) {
			if line = line[:len(line)-1]; i+1 < len(lines) {
				i++
				line += trimIndent(lines[i])
			}
		}
		if line != "" {
			found = append(found, parseLine(origin, line))
		}
	}
	return found, nil
}

// trimIndent also drops the byte-order mark that joining two files leaves inside one.
func trimIndent(line string) string { return strings.TrimLeft(line, " \t\f\u00a0\u3000\ufeff") }

func isContinued(line string) bool {
	return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
}

func parseLine(origin, line string) assignment {
	a := assignment{origin: origin, key: line, line: line}
	if line[0] == '=' || line[0] == ':' {
		return a
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(line))
	if err != nil {
		// Only a bad \u escape gets here. Read literally, the line is refused by fileValue.
		parsed, err = loader.LoadBytes([]byte(strings.ReplaceAll(line, `\`, `\\`)))
	}
	if err == nil {
		for key, value := range parsed.Map() {
			a.key, a.value = strings.TrimSpace(key), strings.TrimSpace(value)
		}
	}
	return a
}

// fileValue returns what a line means for a known key. Where Java would read something else
// than its writer meant, without a word, it is either read as meant or refused.
func fileValue(a assignment, isPath bool) (string, error) {
	value, line := a.value, a.line
	if !isPath {
		// No such value holds a '#', so one starts a comment.
		value, _, _ = strings.Cut(value, "#")
		line, _, _ = strings.Cut(line, "#")
	}
	meantEscapes := regexp.MustCompile(`\\([\\ :=#!]|u[0-9a-fA-F]{4})`)
	switch {
	case strings.Contains(meantEscapes.ReplaceAllString(line, ""), `\`):
		return "", errors.New(`a single backslash starts an escape; write / or \\`)
	case strings.ContainsRune(value, utf8.RuneError):
		return "", errors.New("the value is not UTF-8; save the file as UTF-8")
	case isPath && regexp.MustCompile(`(^|\s)([#;!]|//\s)`).MatchString(value):
		return "", errors.New("a comment would become part of the path; put it on a line of its own")
	case strings.IndexAny(value, "\"'“‘") == 0:
		return "", errors.New("quotes would become part of the value; remove them")
	case isPath && (strings.HasPrefix(value, "~") || strings.Contains(value, "${")):
		return "", errors.New("~ and ${...} are not expanded; write the path in full")
	}
	return strings.TrimSpace(value), nil
}
