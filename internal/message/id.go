package message

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"sync/atomic"
	"time"
)

// OffsetID names a record by its broker's address and its position. Clients know it as
// offsetMsgId, in 32 hex digits, or 56 with IPv6.
type OffsetID struct {
	Host     netip.AddrPort
	Position Position
}

// AppendTo appends the id in upper-case hex.
func (id OffsetID) AppendTo(dst []byte) []byte {
	var raw [28]byte
	return appendHex(dst, binary.BigEndian.AppendUint64(appendHost(raw[:0], id.Host), uint64(id.Position)))
}

func (id OffsetID) String() string { return string(id.AppendTo(nil)) }

// ParseOffsetID reads an id in either letter case. A unique key can have the same shape, so
// success shows only that text might be an offset id.
func ParseOffsetID(text string) (OffsetID, bool) {
	if len(text) != 32 && len(text) != 56 {
		return OffsetID{}, false
	}
	raw, err := hex.DecodeString(text)
	if err != nil {
		return OffsetID{}, false
	}
	host := raw[:len(raw)-8]
	id := OffsetID{parseHost(host), Position(binary.BigEndian.Uint64(raw[len(host):]))}
	return id, id.Position >= 0 && binary.BigEndian.Uint16(host[len(host)-4:]) == 0
}

func appendHex(dst, raw []byte) []byte {
	const digits = "0123456789ABCDEF"
	for _, b := range raw {
		dst = append(dst, digits[b>>4], digits[b&15])
	}
	return dst
}

// UniqueKeys makes unique keys in the layout of the Java client's, because its tools read an
// address and a time out of them: address (4), six bytes that tell makers apart, milliseconds
// since the month began (4), counter (2). It is safe for concurrent use.
type UniqueKeys struct {
	maker   [6]byte
	counter atomic.Uint32
}

// NewUniqueKeys returns a maker whose keys differ from those of any other.
func NewUniqueKeys() *UniqueKeys {
	u := new(UniqueKeys)
	_, _ = rand.Read(u.maker[:]) // It never fails.
	return u
}

// AppendNext appends a new key of 32 hex digits. Its address is loopback, so that a tool which
// mistakes it for an offset id dials no stranger.
func (u *UniqueKeys) AppendNext(dst []byte, now time.Time) []byte {
	year, month, _ := now.Date()
	raw := [16]byte{127, 0, 0, 1}
	copy(raw[4:], u.maker[:])
	binary.BigEndian.PutUint32(raw[10:], uint32(now.Sub(time.Date(year, month, 1, 0, 0, 0, 0, now.Location())).Milliseconds()))
	// The counter's high half goes into the maker, so that no rate of keys can repeat one.
	count := u.counter.Add(1)
	raw[8] ^= byte(count >> 24)
	raw[9] ^= byte(count >> 16)
	binary.BigEndian.PutUint16(raw[14:], uint16(count))
	return appendHex(dst, raw[:])
}
