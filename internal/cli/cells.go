package cli

import (
	"fmt"
	"time"
)

// shownAge has the two largest units of a time in milliseconds, and is empty for none.
func shownAge(millis int64) number {
	switch s := millis / 1000; {
	case millis <= 0:
		return ""
	case s == 0:
		return number(fmt.Sprintf("%dms", millis))
	case s < 3600:
		return number((time.Duration(s) * time.Second).String())
	case s < 86400:
		return number(fmt.Sprintf("%dh%dm", s/3600, s/60%60))
	default:
		return number(fmt.Sprintf("%dd%dh", s/86400, s/3600%24))
	}
}

func shownBytes(n int64) number {
	size, unit := float64(n), 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	if unit == 0 {
		return number(fmt.Sprintf("%dB", n))
	}
	return number(fmt.Sprintf("%.1f%ciB", size, "KMGTPE"[unit-1]))
}

// marks returns the words whose conditions hold.
func marks(words []string, conditions ...bool) (held []string) {
	for i, word := range words {
		if conditions[i] {
			held = append(held, word)
		}
	}
	return held
}
