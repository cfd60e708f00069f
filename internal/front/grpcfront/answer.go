package grpcfront

import (
	"runtime"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
)

// answer is the last message of a call. gRPC queues it and ends the call, so it counts against the
// budget, with all that is queued before it, until gRPC gives its buffer back. It is that buffer's
// [mem.BufferPool].
type answer struct {
	mem.NopBufferPool
	wire    []byte
	hold    *budget.Hold
	release func()
}

// metered returns what to send for the last message of a call, behind so many bytes that may still be queued.
func (c *connection) metered(replies *budget.Pool, last proto.Message, queued int) (any, error) {
	own := proto.Size(last)
	size := own + queued
	if size <= uncountedBytes {
		return last, nil
	}
	// gRPC gives back no buffer of 1 KiB or less.
	wire, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(make([]byte, 0, max(own, uncountedBytes)), last)
	if err != nil {
		return nil, err
	}
	var release func()
	hold := replies.Hold(func() {
		c.cutOff()
		release()
	})
	release = sync.OnceFunc(func() {
		c.unsent.Add(-int64(size))
		hold.Release()
	})
	c.unsent.Add(int64(size))
	hold.Set(size)
	a := &answer{wire: wire, hold: hold, release: release}
	// What is queued when a connection ends, gRPC only drops.
	runtime.AddCleanup(a, func(release func()) { release() }, release)
	return a, nil
}

// Put implements [mem.BufferPool].
func (a *answer) Put(*[]byte) { a.release() }
