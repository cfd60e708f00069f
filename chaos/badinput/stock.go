//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// The topics of stored messages, each of which has its topic's name as its key.
const (
	// largeTopic has messages of the largest size.
	largeTopic = "large"
	// bombTopic has a bomb in each codec. A broker stores those, since it does not look into a body.
	bombTopic = "bombs"
	// wideTopic has bodies of 1 MiB that ask their readers for a usual codec's largest buffers.
	wideTopic = "wide"
	// swollenTopic has bodies that expand to just what is still shown.
	swollenTopic = "swollen"
	// hugeTopic has one that expands to nearly the most that is delivered under the usual cap.
	hugeTopic = "huge"

	largeBytes, largeCount = 4 << 20, 4
	bombBytes              = 512 << 20
	swollenCount           = 40
	hugeBytes              = 23 << 20
)

// zeros compresses so many zero bytes.
func zeros(size int, open func(io.Writer) io.WriteCloser) []byte {
	var out bytes.Buffer
	w, piece := open(&out), make([]byte, 1<<20)
	for range size / len(piece) {
		_, _ = w.Write(piece) // A buffer takes everything.
	}
	_ = w.Close()
	return out.Bytes()
}

func withZlib(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }

func withLZ4(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }

func withZstd(window int) func(io.Writer) io.WriteCloser {
	return func(w io.Writer) io.WriteCloser {
		encoder, _ := zstd.NewWriter(w, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1)) // The options are valid.
		return encoder
	}
}

var (
	zlibBomb = sync.OnceValue(func() []byte { return zeros(bombBytes, withZlib) })
	gzipBomb = sync.OnceValue(func() []byte { return zeros(bombBytes, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }) })
)

// stock stores what later inputs ask for.
func (t *target) stock(ctx context.Context) error {
	const lz4Flag, zstdFlag = 0x100, 0x200
	noise := make([]byte, largeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	sends := []*remoting.Command{
		sendCommand(ordersTopic, 0, []byte(ordersTopic)),
		sendCommand(hugeTopic, message.FlagCompressed, zeros(hugeBytes, withZlib)),
		sendCommand(bombTopic, message.FlagCompressed, zlibBomb()),
		sendCommand(bombTopic, message.FlagCompressed|lz4Flag, zeros(bombBytes, withLZ4)),
		sendCommand(bombTopic, message.FlagCompressed|zstdFlag, zeros(bombBytes, withZstd(16<<20))),
	}
	sends = append(sends,
		sendCommand(wideTopic, message.FlagCompressed|lz4Flag, zeros(1<<20, withLZ4)),
		sendCommand(wideTopic, message.FlagCompressed|zstdFlag, zeros(1<<20, withZstd(8<<20))))
	for range largeCount {
		sends = append(sends, sendCommand(largeTopic, 0, noise))
	}
	swollen := zeros(largeBytes, withZlib)
	for range swollenCount {
		sends = append(sends, sendCommand(swollenTopic, message.FlagCompressed, swollen))
	}
	for _, req := range sends {
		if resp, err := ask(ctx, t.broker, req); err != nil {
			return err
		} else if resp.Code != protocol.Success {
			return fmt.Errorf("a message for %s was refused: %s", req.Fields.Get("b"), resp.Remark)
		}
	}
	return nil
}

func sendCommand(topic string, flags message.SysFlag, body []byte) *remoting.Command {
	properties := message.AppendProperty(message.AppendProperty(nil, message.PropertyKeys, topic), message.PropertyUniqueKey, fmt.Sprintf("%032X", rand.Uint64()))
	return remoting.NewRequest(protocol.SendMessageV2, remoting.Fields{}.With("b", topic).With("c", message.TemplateTopic).WithInt("d", 1).
		WithInt("e", 0).WithInt("f", int64(flags)).WithInt("g", 1).With("i", string(properties)), body)
}
