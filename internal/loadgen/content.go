package loadgen

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
)

// serial numbers the messages that one [Topic] sends, from zero.
type serial int64

// series tells one [Topic]'s messages from those of earlier runs. A message's key and body
// follow from its series and serial, so answers can be checked with nothing kept.
type series uint32

const (
	seriesDigits = 10
	serialDigits = 12
	keyLength    = seriesDigits + 1 + serialDigits
)

// labelling says which keys and tags a topic's messages have.
type labelling uint8

const (
	// By default each message has its own key, and [FirstTag]. With twoTags, every other message
	// of a queue has another tag.
	twoTags labelling = iota + 1
	// oneKey gives all messages the key of the first.
	oneKey
)

// FirstTag is on every message, or in a [Fleet] on half of them.
const FirstTag = "TagA"

// key returns a message's business key: the series, a hyphen and the serial.
func (s series) key(n serial) (key [keyLength]byte) {
	putDigits(key[:seriesDigits], uint64(s))
	key[seriesDigits] = '-'
	putDigits(key[seriesDigits+1:], uint64(n))
	return key
}

// serialOf reports which message of this series has the key, if any.
func (s series) serialOf(key []byte) (serial, bool) {
	_, digits, _ := bytes.Cut(key, []byte{'-'})
	n, err := strconv.ParseInt(string(digits), 10, 64)
	want := s.key(serial(n))
	return serial(n), err == nil && bytes.Equal(key, want[:])
}

// fillBody writes a message's body, which no compressor can shrink. It multiplies and folds a
// counter, several times faster than math/rand fills a buffer.
func (s series) fillBody(body []byte, n serial) {
	const step = 0x9E3779B97F4A7C15
	state := scramble(uint64(s)<<32 + uint64(n) + step)
	for ; len(body) >= 16; body = body[16:] {
		binary.LittleEndian.PutUint64(body, scramble(state))
		binary.LittleEndian.PutUint64(body[8:], scramble(state+step))
		state += step
		state += step
	}
	for i := range body {
		state += step
		body[i] = byte(scramble(state))
	}
}

func scramble(x uint64) uint64 {
	high, low := bits.Mul64(x, x^0xD6E8FEB86659FD93)
	return high ^ low
}

// putDigits fills field with n in decimal, padded with zeros.
func putDigits(field []byte, n uint64) {
	for i := len(field) - 1; i >= 0; i-- {
		field[i] = '0' + byte(n%10)
		n /= 10
	}
}
