package message

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Older clients set no codec bits for zlib, and newer ones these.
const codecZlib SysFlag = 0x300

func compress(codec SysFlag, plain []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	switch codec {
	case codecLZ4:
		w = lz4.NewWriter(&out)
	case codecZstd:
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	default:
		w, _ = zlib.NewWriterLevel(&out, zlib.BestSpeed)
	}
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func plainBody(sysFlag SysFlag, stored []byte) ([]byte, error) {
	m, at := sample()
	m.SysFlag, m.Body = sysFlag, stored
	r, _ := ParseRecord(AppendRecord(nil, &m, &at))
	return r.PlainBody()
}

func TestCodecs(t *testing.T) {
	want := bytes.Repeat([]byte("close order 1042;"), 500)
	for _, codec := range []SysFlag{0, codecZlib, codecLZ4, codecZstd} {
		stored := compress(codec, want)
		if got, err := plainBody(FlagCompressed|codec, stored); err != nil || !bytes.Equal(got, want) {
			t.Errorf("codec %#x: got %d bytes, %v", codec, len(got), err)
		}
		if got, err := plainBody(codec, stored); err != nil || !bytes.Equal(got, stored) {
			t.Errorf("codec %#x was applied without the compressed bit: %v", codec, err)
		}
		if _, err := plainBody(FlagCompressed|codec, want); err == nil {
			t.Errorf("codec %#x read a plain body", codec)
		}
		// A body that is cut short must never pass for a shorter message.
		for size := 1; size < len(stored); size++ {
			if got, err := plainBody(FlagCompressed|codec, stored[:size]); err == nil && !bytes.Equal(got, want) {
				t.Errorf("codec %#x read %d of %d bytes as %d", codec, size, len(stored), len(got))
			}
		}
	}
}

func TestBombsAreRefused(t *testing.T) {
	zeros := make([]byte, MaxPlainBody+1)
	for _, codec := range []SysFlag{codecZlib, codecLZ4, codecZstd} {
		if _, err := plainBody(FlagCompressed|codec, compress(codec, zeros)); !strings.Contains(fmt.Sprint(err), "more than 64 MiB") {
			t.Errorf("codec %#x: got %v", codec, err)
		}
	}
	// A frame of one byte, whose header asks for a window of 2 GiB.
	greedy := []byte{0x28, 0xB5, 0x2F, 0xFD, 0, 21 << 3, 0x09, 0, 0, 'x'}
	if _, err := plainBody(FlagCompressed|codecZstd, greedy); !strings.Contains(fmt.Sprint(err), "window") {
		t.Errorf("got %v", err)
	}
}

func FuzzPlainBody(f *testing.F) {
	for _, codec := range []SysFlag{codecZlib, codecLZ4, codecZstd} {
		f.Add(uint8(codec>>8), compress(codec, []byte("order order order order")))
	}
	f.Fuzz(func(t *testing.T, codec uint8, stored []byte) {
		if plain, _ := plainBody(FlagCompressed|SysFlag(codec)<<8, stored); len(plain) > MaxPlainBody {
			t.Fatalf("got %d bytes", len(plain))
		}
	})
}
