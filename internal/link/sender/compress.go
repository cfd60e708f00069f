package sender

import (
	"bytes"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/contrailmq/contrail/internal/message"
)

// Codec is the bits of a sysFlag that name a compression.
type Codec message.SysFlag

// The codecs. Zlib has the bits that clients from before the others expect.
const (
	Zlib Codec = 0
	LZ4  Codec = 0x100
	Zstd Codec = 0x200
)

// Compressor is safe for concurrent use.
type Compressor struct {
	Codec Codec
	// From is the least size of a body that is compressed.
	From    int
	writers sync.Pool
}

type resetWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// Compress returns the body to send and its flags. One that would not shrink stays as it is.
func (c *Compressor) Compress(body []byte) ([]byte, message.SysFlag) {
	if len(body) < c.From {
		return body, 0
	}
	var out bytes.Buffer
	if err := c.compress(&out, body); err != nil || out.Len() >= len(body) {
		return body, 0
	}
	return out.Bytes(), message.FlagCompressed | message.SysFlag(c.Codec)
}

func (c *Compressor) compress(out io.Writer, body []byte) (err error) {
	w, _ := c.writers.Get().(resetWriter)
	if w == nil {
		if w, err = c.newWriter(); err != nil {
			return err
		}
	}
	defer c.writers.Put(w)
	w.Reset(out)
	if _, err := w.Write(body); err != nil {
		return err
	}
	return w.Close()
}

func (c *Compressor) newWriter() (resetWriter, error) {
	switch c.Codec {
	case LZ4:
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	case Zstd:
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	default:
		return zlib.NewWriterLevel(nil, 5)
	}
}
