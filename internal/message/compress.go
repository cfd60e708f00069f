package message

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxPlainBody bounds what a compressed body may expand to when we read it.
const MaxPlainBody = 64 << 20

const (
	codecLZ4  SysFlag = 0x100
	codecZstd SysFlag = 0x200
)

// PlainBody returns the body as the producer's application gave it. Brokers store and deliver
// compressed bodies untouched; this is for showing and searching them.
func (r Record) PlainBody() ([]byte, error) {
	if r.SysFlag()&FlagCompressed == 0 {
		return r.Body(), nil
	}
	plain, err := expand(r.SysFlag()&MaskCodec, bytes.NewReader(r.Body()))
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

func expand(codec SysFlag, stored io.Reader) ([]byte, error) {
	var src io.Reader
	switch codec {
	case codecLZ4:
		src = lz4.NewReader(stored)
	case codecZstd:
		decoder, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxPlainBody))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		src = decoder
	default:
		decoder, err := zlib.NewReader(stored)
		if err != nil {
			return nil, err
		}
		src = decoder
	}
	plain, err := io.ReadAll(io.LimitReader(src, MaxPlainBody+1))
	if len(plain) > MaxPlainBody {
		return nil, fmt.Errorf("it expands to more than %d MiB", MaxPlainBody>>20)
	}
	return plain, err
}
