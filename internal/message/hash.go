package message

import (
	"unicode/utf16"
	"unicode/utf8"
)

// Hash is RocketMQ's hash of a text: h = 31h + u over its UTF-16 code units. The zero value is
// the hash of the empty text.
type Hash int32

// Add returns the hash of h's text followed by text.
func (h Hash) Add(text []byte) Hash { return h.add(text, 0) }

// AddUpper is Add with ASCII letters taken in upper case.
func (h Hash) AddUpper(text []byte) Hash { return h.add(text, 'a'-'A') }

func (h Hash) add(text []byte, lowerBy byte) Hash {
	for i := 0; i < len(text); {
		if b := text[i]; b < utf8.RuneSelf {
			if b-'a' < 26 {
				b -= lowerBy
			}
			h = 31*h + Hash(b)
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if utf16.RuneLen(r) == 2 {
			var high rune
			high, r = utf16.EncodeRune(r)
			h = 31*h + Hash(high)
		}
		h = 31*h + Hash(r)
		i += size
	}
	return h
}

// TagHash returns what a queue entry keeps of a tag: 0 for none.
func TagHash(tag []byte) Hash { return Hash(0).Add(tag) }
