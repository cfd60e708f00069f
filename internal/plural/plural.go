// Package plural words a number of things, for the sentences that people read.
package plural

import "fmt"

// Count returns "1 message" or "2 messages". The noun's plural must end in a plain s.
func Count[N ~int | ~int32 | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
