package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/contrailmq/contrail/internal/inflate"
)

// MaxPlainBody bounds what a compressed body may expand to when we read it.
const MaxPlainBody = 64 << 20

// usualWindow is the most memory that zstd asks of a reader at all but its highest levels.
const usualWindow = 8 << 20

const (
	codecLZ4  SysFlag = 0x100
	codecZstd SysFlag = 0x200
)

// PlainBody returns the body as the producer's application gave it. Brokers store and deliver
// compressed bodies untouched.
func (r Record) PlainBody() ([]byte, error) { return r.PlainBodyWithin(MaxPlainBody) }

// PlainBodyWithin is [Record.PlainBody] with a lower limit, beyond which its error is an [inflate.TooLargeError].
func (r Record) PlainBodyWithin(limit int) ([]byte, error) {
	if r.SysFlag()&FlagCompressed == 0 {
		return r.Body(), nil
	}
	plain, err := expand(r.SysFlag()&MaskCodec, r.Body(), limit)
	if err != nil {
		return nil, fmt.Errorf("the compressed body cannot be read: %w", err)
	}
	return plain, nil
}

// CorrectCompression clears the bit that says zlib, if the body does not begin as such a stream.
func CorrectCompression(flags SysFlag, body []byte) SysFlag {
	if codec := flags & MaskCodec; codec == codecLZ4 || codec == codecZstd ||
		len(body) > 2 && body[0]&0x8F == 8 && binary.BigEndian.Uint16(body)%31 == 0 {
		return flags
	}
	return flags &^ FlagCompressed
}

func expand(codec SysFlag, stored []byte, limit int) ([]byte, error) {
	open := func() (io.Reader, error) { return zlib.NewReader(bytes.NewReader(stored)) }
	switch codec {
	case codecLZ4:
		open = func() (io.Reader, error) { return lz4.NewReader(bytes.NewReader(stored)), nil }
	case codecZstd:
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(max(limit, usualWindow))))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		open = func() (io.Reader, error) { return decoder, decoder.Reset(bytes.NewReader(stored)) }
	}
	plain, err := inflate.Within(limit, open)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("%w: %w", inflate.TooLargeError(limit), err)
	}
	return plain, err
}
