package grpcfront

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
)

const (
	// callBytes is what an open call is taken to hold, in its goroutine, its headers and freeBytes of
	// its request. So a usual send or acknowledgement never reaches the pool.
	callBytes, freeBytes = 16 << 10, 8 << 10
	// readStep is how much of a request its sender may have under way. Each step is progress.
	readStep = 1 << 20
)

// wire is gRPC's own stream. RecvMsg would let a whole message in on the word of its length, for
// each of thousands of calls. Here only Read does, so a call that waits for room holds its sender back.
// The library does not promise these methods; every test of this package fails without them.
type wire interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	WriteStatus(*grpcstatus.Status) error
}

// intake reads the requests of one call, within the budget. One goroutine uses it at a time.
type intake struct {
	ctx  context.Context
	wire wire
	conn *connection
	pool *budget.Pool
	// size is that of the last request, and hold has it unless it is nil.
	hold *budget.Hold
	size int
	// arriving is set while the client is waited for. Whoever clears it decides whether the request
	// is served, so none is both refused and carried out.
	arriving atomic.Bool
	// kept is the size of a request that stays for as long as its call waits.
	kept int
}

// newIntake must be followed by [intake.close], unless it fails.
func (s *Server) newIntake(ctx context.Context) (*intake, error) {
	p, _ := peer.FromContext(ctx)
	in := &intake{ctx: ctx, wire: grpc.ServerTransportStreamFromContext(ctx).(wire), conn: p.AuthInfo.(*connection), pool: s.memory.Requests}
	if in.conn.isBehind(s.memory.Replies) {
		return nil, exhausted("this connection has answers that it has not read", budget.ErrFull)
	}
	if !in.conn.calls.Add(callBytes) {
		return nil, exhausted("this connection can open no more calls", budget.ErrFull)
	}
	return in, nil
}

var errStalled = exhausted("the request was not read", budget.ErrStalled)

func (in *intake) reclaim() {
	if in.arriving.Swap(false) {
		_ = in.wire.WriteStatus(grpcstatus.Convert(errStalled)) // The read fails either way.
	}
}

func exhausted(what string, cause error) error {
	return grpcstatus.Errorf(grpccodes.ResourceExhausted, "%s: %v", what, cause)
}

func (in *intake) close() {
	in.release()
	in.conn.calls.Remove(callBytes + in.kept)
}

// keep counts the last request among its connection's waits from now on, in place of the one before.
func (in *intake) keep() error {
	defer in.release()
	if !in.conn.calls.Add(in.size) {
		return exhausted("the call cannot wait", budget.ErrFull)
	}
	in.conn.calls.Remove(in.kept)
	in.kept = in.size
	return nil
}

// only reads the one request of a call.
func (in *intake) only(req proto.Message) error {
	err := in.next(req, true)
	if errors.Is(err, io.EOF) {
		return grpcstatus.Error(grpccodes.InvalidArgument, "the call has no request")
	}
	return err
}

// next returns [io.EOF] after the last request. With last, it refuses one that is not.
func (in *intake) next(req proto.Message, last bool) error {
	var header [5]byte // compressed u8 | length u32
	if err := in.wire.ReadMessageHeader(header[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	switch {
	case header[0] != 0:
		return grpcstatus.Error(grpccodes.Unimplemented, "the request is compressed, which this server does not take; compress the messages' bodies")
	case size > maxRequestBytes:
		return grpcstatus.Errorf(grpccodes.ResourceExhausted, "the request has %d bytes, and the limit is %d; split it", size, maxRequestBytes)
	}
	// It is there twice: as it came, and decoded.
	if err := in.grow(2 * int(size)); err != nil {
		return exhausted("the request was not read", err)
	}
	in.arriving.Store(true)
	var data mem.BufferSlice
	defer func() { data.Free() }()
	for rest := int(size); rest > 0; rest -= readStep {
		part, err := in.wire.Read(min(rest, readStep))
		if errors.Is(err, io.EOF) {
			return grpcstatus.Error(grpccodes.InvalidArgument, "the call ends in the middle of its request")
		} else if err != nil {
			return err
		}
		if data = append(data, part...); in.hold != nil {
			in.hold.Moved(part.Len())
		}
	}
	if last && !errors.Is(in.wire.ReadMessageHeader(header[:1]), io.EOF) {
		return grpcstatus.Error(grpccodes.InvalidArgument, "the call goes on after its request; send one in each")
	}
	if !in.arriving.Swap(false) {
		return errStalled
	}
	if in.hold != nil {
		in.hold.Keep()
	}
	return in.decode(data, req)
}

func (in *intake) decode(data mem.BufferSlice, req proto.Message) error {
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	if whole.Len() > uncountedBytes {
		left := countFields(whole.ReadOnlyData(), req.ProtoReflect().Descriptor(), maxFields)
		if left < 0 {
			return grpcstatus.Errorf(grpccodes.ResourceExhausted, "the request has more than %d fields; split it", maxFields)
		}
		if decoded := (maxFields - left) * fieldBytes; decoded > in.size {
			if err := in.grow(decoded - in.size); err != nil {
				return exhausted("the request was not decoded", err)
			}
		}
	}
	if err := proto.Unmarshal(whole.ReadOnlyData(), req); err != nil {
		return grpcstatus.Errorf(grpccodes.InvalidArgument, "the request cannot be decoded: %v", err)
	}
	return nil
}

// grow waits for more room, or with a negative number gives some back.
func (in *intake) grow(bytes int) error {
	size := in.size + bytes
	if in.hold == nil && size > freeBytes {
		in.hold = in.pool.Hold(in.reclaim)
	}
	if in.hold != nil {
		if err := in.hold.Await(in.ctx, size); err != nil {
			return err
		}
	}
	in.size = size
	return nil
}

func (in *intake) release() {
	if in.hold != nil {
		in.hold.Release()
	}
	in.hold, in.size = nil, 0
}
