package inflate

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"testing"
	"testing/iotest"
)

func TestEverySizeAroundTheLimits(t *testing.T) {
	const limit = 2 * onePass
	text := bytes.Repeat([]byte("0123456"), limit)
	for _, size := range []int{0, onePass - 1, onePass, onePass + 1, limit, limit + 1} {
		got, err := Within(limit, func() (io.Reader, error) { return bytes.NewReader(text[:size]), nil })
		if size > limit && !errors.Is(err, TooLargeError(limit)) || size <= limit && (err != nil || !bytes.Equal(got, text[:size])) {
			t.Errorf("%d bytes were read as %d, with %v", size, len(got), err)
		}
		broken := func() (io.Reader, error) {
			return io.MultiReader(bytes.NewReader(text[:size]), iotest.ErrReader(io.ErrUnexpectedEOF)), nil
		}
		if _, err := Within(limit, broken); err == nil {
			t.Errorf("a stream that broke after %d bytes was read", size)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestABombTakesNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Within(64<<20, func() (io.Reader, error) { return endless{}, nil })
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err == nil || took > 2<<20 {
		t.Errorf("it took %d bytes, and ended with %v", took, err)
	}
}
