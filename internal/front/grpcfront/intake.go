package grpcfront

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
)

const (
	// callBytes is what an open call is taken to hold, in its goroutine and its headers.
	callBytes = 16 << 10
	// readStep is how much of a request its sender may have under way. Each step is progress.
	readStep = 1 << 20
)

// connection is what the calls of one connection share. gRPC carries it as their credentials.
type connection struct {
	credentials.AuthInfo
	socket net.Conn
	calls  *budget.Tab
	unsent atomic.Int64 // the bytes of its [answer]s
	cut    atomic.Bool
}

// greeter makes a [connection] of each socket, and leaves TLS to the listener.
type greeter struct {
	credentials.TransportCredentials
	waits *budget.Pool
}

func newGreeter(waits *budget.Pool) greeter { return greeter{insecure.NewCredentials(), waits} }

// ServerHandshake implements [credentials.TransportCredentials].
func (g greeter) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket, info, err := g.TransportCredentials.ServerHandshake(socket)
	return socket, &connection{AuthInfo: info, socket: socket, calls: g.waits.Tab()}, err
}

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
	// hold covers the last request, which size is that of.
	hold *budget.Hold
	size int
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
	in.hold = in.pool.Hold(func() {
		_ = in.wire.WriteStatus(grpcstatus.Convert(exhausted("the request was not read", budget.ErrStalled))) // The read fails either way.
	})
	return in, nil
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
	var more [1]byte
	err := in.next(req)
	if errors.Is(err, io.EOF) {
		return grpcstatus.Error(grpccodes.InvalidArgument, "the call has no request")
	}
	if err == nil && !errors.Is(in.wire.ReadMessageHeader(more[:]), io.EOF) {
		return grpcstatus.Error(grpccodes.InvalidArgument, "the call goes on after its request; send one in each")
	}
	in.hold.Keep()
	return err
}

// next returns [io.EOF] after the last request.
func (in *intake) next(req proto.Message) error {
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
	var data mem.BufferSlice
	defer func() { data.Free() }()
	for rest := int(size); rest > 0; rest -= readStep {
		part, err := in.wire.Read(min(rest, readStep))
		if errors.Is(err, io.EOF) {
			return grpcstatus.Error(grpccodes.InvalidArgument, "the call ends in the middle of its request")
		} else if err != nil {
			return err
		}
		if data = append(data, part...); rest > readStep {
			in.hold.Moved(readStep)
		}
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
	err := in.hold.Await(in.ctx, in.size+bytes)
	if err == nil {
		in.size += bytes
	}
	return err
}

func (in *intake) release() {
	in.size = 0
	in.hold.Release()
}
