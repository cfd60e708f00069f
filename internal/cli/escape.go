package cli

import (
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// isUnsafe reports whether r could move the cursor, reorder a line or hide in one. The two
// joiners pass: emoji and several scripts are spelled with them.
func isUnsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7F
	}
	return r != '\u200C' && r != '\u200D' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// appendSafe appends text as one line that a terminal only displays. Backslashes stay as they
// are, which keeps JSON bodies readable; the exact bytes are in the --json output.
func appendSafe(dst []byte, text string) []byte {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		switch invalid := r == utf8.RuneError && size == 1; {
		case !invalid && !isUnsafe(r):
			dst = append(dst, text[i:i+size]...)
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		case size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[i])
		case r <= 0xFFFF:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = fmt.Appendf(dst, `\U%08x`, r)
		}
		i += size
	}
	return dst
}

// appendSafeJSON appends encoded JSON with the same value, escaping the unsafe characters that
// JSON allows in strings. Those from DEL up can occur nowhere else in it.
func appendSafeJSON(dst, encoded []byte) []byte {
	kept := 0
	for i := 0; i < len(encoded); {
		if encoded[i] < 0x7F {
			i++
			continue
		}
		r, size := utf8.DecodeRune(encoded[i:])
		if isUnsafe(r) {
			dst, kept = append(dst, encoded[kept:i]...), i+size
			for _, unit := range utf16.AppendRune(nil, r) {
				dst = fmt.Appendf(dst, `\u%04x`, unit)
			}
		}
		i += size
	}
	return append(dst, encoded[kept:]...)
}
