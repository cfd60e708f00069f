// Package inflate reads a compressed stream within a limit, so that a bomb costs time in proportion
// to that limit, and no memory.
package inflate

import (
	"fmt"
	"io"
	"runtime"
)

// onePass is the most that is kept of a stream whose length is not known yet.
const onePass = 256 << 10

// turns bounds the streams that a process reads at once. Each may need 8 MiB for its codec's window,
// however little comes of it, and more of them than there are cores would end no sooner.
var turns = make(chan struct{}, min(max(runtime.GOMAXPROCS(0), 2), 8))

// TooLargeError is the limit that a stream has passed.
type TooLargeError int

func (e TooLargeError) Error() string {
	return fmt.Sprintf("it expands to more than %.4g MiB", float64(e)/(1<<20))
}

// Within returns what a stream expands to. open starts the stream anew: a long one is measured
// first, and then read into memory of just its size. Within waits for its turn, so the stream must not block.
func Within(limit int, open func() (io.Reader, error)) ([]byte, error) {
	turns <- struct{}{}
	defer func() { <-turns }()
	stream, err := open()
	if err != nil {
		return nil, err
	}
	stream = io.LimitReader(stream, int64(limit)+1)
	head, err := io.ReadAll(io.LimitReader(stream, onePass))
	var rest int64
	if err == nil && len(head) == onePass {
		rest, err = io.Copy(io.Discard, stream)
	}
	switch {
	case len(head)+int(rest) > limit:
		return nil, TooLargeError(limit)
	case err != nil:
		return nil, err
	case rest == 0:
		return head, nil
	}
	if stream, err = open(); err != nil {
		return nil, err
	}
	plain := make([]byte, len(head)+int(rest))
	_, err = io.ReadFull(stream, plain)
	return plain, err
}
