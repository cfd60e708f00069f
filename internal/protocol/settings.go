package protocol

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// AppendSettings writes the body of [UpdateBrokerConfig], or of the response to [GetBrokerConfig].
// No key or value may have a line break.
func AppendSettings(body []byte, settings map[string]string) []byte {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		body = fmt.Appendf(body, "%s=%s\n", key, settings[key])
	}
	return body
}

// ParseSettings reads key=value lines.
func ParseSettings(text string) map[string]string {
	values := make(map[string]string)
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key != "" && key[0] != '#' {
			values[strings.TrimSpace(key)] = value
		}
	}
	return values
}
