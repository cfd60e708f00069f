package control

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// packed is a record with a binary payload.
type packed interface {
	pack(dst []byte) []byte
	unpack(payload []byte) error
}

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// appendHost appends the length of the address, the address, and the port as a varint.
func appendHost(dst []byte, host netip.AddrPort) []byte {
	ip, size := host.Addr().As16(), host.Addr().BitLen()/8
	return binary.AppendUvarint(append(append(dst, byte(size)), ip[len(ip)-size:]...), uint64(host.Port()))
}

// unpacker reads a packed payload. After an error nothing is left, and every read gives zero.
type unpacker struct {
	rest []byte
	err  error
}

func (u *unpacker) fail() { u.rest, u.err = nil, errors.New("a packed control record is cut short") }

func (u *unpacker) number() uint64 {
	n, size := binary.Uvarint(u.rest)
	if size <= 0 {
		u.fail()
		return 0
	}
	u.rest = u.rest[size:]
	return n
}

func (u *unpacker) bytes(size uint64) []byte {
	if size > uint64(len(u.rest)) {
		u.fail()
		return nil
	}
	b := u.rest[:size]
	u.rest = u.rest[size:]
	return b
}

func (u *unpacker) text() string { return string(u.bytes(u.number())) }

func (u *unpacker) host() netip.AddrPort {
	ip, _ := netip.AddrFromSlice(u.bytes(u.number()))
	return netip.AddrPortFrom(ip, uint16(u.number()))
}
