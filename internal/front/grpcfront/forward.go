package grpcfront

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
)

// errMoved is a member's answer to a forwarded call that it has not carried out, since it does not lead.
var errMoved = grpcstatus.Error(grpccodes.Aborted, "this replica does not lead")

var errNoLeader = fault.Unavailable.Errorf("this replica reaches no leader of its group, which takes a majority of the members; try again shortly")

// onceOnly lists the methods that are not sent again when the leader is lost before it answers.
var onceOnly = map[string]bool{"SendMessage": true, "ChangeInvisibleDuration": true}

// errand is a call that has to reach the leader, wherever that is.
type errand struct {
	size int
	// lasts is set for a stream.
	lasts bool
	// here and there return [replica.ErrNotLeader] to be tried again.
	here  func(*gateway.Way) error
	there func(*grpc.ClientConn) error
}

// run holds an errand until a leader has done it. It returns [errMoved] to the member that forwarded it.
func (s *Server) run(ctx context.Context, e *errand) error {
	for hold := new(gateway.Hold); ; {
		way, began, err := s.gateway.Way(), time.Now(), replica.ErrNotLeader
		if s.gateway.Serves(way) {
			err = e.here(way)
		}
		if errors.Is(err, replica.ErrNotLeader) {
			err = s.divert(ctx, e, way, hold, began)
		}
		if !errors.Is(err, replica.ErrNotLeader) {
			return err
		}
	}
}

// divert forwards an errand that has been on a way since began, or waits for the next way. Only
// this takes the gateway's room.
func (s *Server) divert(ctx context.Context, e *errand, way *gateway.Way, hold *gateway.Hold, began time.Time) error {
	g := s.gateway
	if isForwarded(ctx) {
		return errMoved
	}
	if !g.Reserve(e.size) {
		g.Count(gateway.GRPC, gateway.Full, 1)
		return as(rpc.Code_TOO_MANY_REQUESTS, gateway.ErrFull)
	}
	defer g.Release(e.size)
	if way.Peer != "" {
		if err := s.uplink.use(way, e.there); !errors.Is(err, replica.ErrNotLeader) {
			return err
		}
	}
	if ctx.Err() != nil {
		return as(rpc.Code_HA_NOT_AVAILABLE, ctx.Err())
	}
	if e.lasts && time.Since(began) > gateway.HoldLimit {
		*hold = gateway.Hold{} // It has been served, and this is another election.
	}
	if g.Wait(ctx, hold, way, gateway.GRPC, 1) {
		return replica.ErrNotLeader
	}
	g.GiveUp(gateway.GRPC, 1, way)
	return as(rpc.Code_HA_NOT_AVAILABLE, s.whyNoLeader(ctx))
}

// whyNoLeader gives a pair's reason, which names its addresses, only to those who have an account.
func (s *Server) whyNoLeader(ctx context.Context) error {
	if replicas := s.services.Replicas; replicas != nil {
		if reason := replicas.Outage(); reason != nil {
			if _, err := s.identify(ctx); err == nil {
				return reason
			}
		}
	}
	return errNoLeader
}

// invoke forwards a unary call.
func (s *Server) invoke(ctx context.Context, conn *grpc.ClientConn, method string, req, resp proto.Message) error {
	var reached peer.Peer
	proto.Reset(resp)
	err := conn.Invoke(onBehalf(ctx), fullName(method), req, resp, grpc.Peer(&reached))
	if reached.Addr != nil {
		s.gateway.Count(gateway.GRPC, gateway.Forwarded, 1)
	}
	switch {
	case err == nil:
		return nil
	case reached.Addr == nil || grpcstatus.Code(err) == grpccodes.Aborted || !onceOnly[method] && isLost(err):
		return replica.ErrNotLeader
	case grpcstatus.Code(err) == grpccodes.ResourceExhausted: // The leader has not read it.
		return refuse(rpc.Code_TOO_MANY_REQUESTS, "%s", grpcstatus.Convert(err).Message())
	}
	s.gateway.Count(gateway.GRPC, gateway.Uncertain, 1)
	return replica.ErrOutcomeUnknown
}

func fullName(method string) string { return "/" + rpc.Service + "/" + method }

// isLost reports whether a forwarded call has failed for want of a leader.
func isLost(err error) bool {
	code := grpcstatus.Code(err)
	return code == grpccodes.Aborted || code == grpccodes.Unavailable || code == grpccodes.Canceled
}

// stream opens a forwarded stream.
func (s *Server) stream(ctx context.Context, conn *grpc.ClientConn, method string) (grpc.ClientStream, error) {
	stream, err := conn.NewStream(onBehalf(ctx), &grpc.StreamDesc{ServerStreams: true, ClientStreams: method == "Telemetry"}, fullName(method))
	if err != nil {
		return nil, replica.ErrNotLeader
	}
	s.gateway.Count(gateway.GRPC, gateway.Forwarded, 1)
	return stream, nil
}

// forwardReceive passes on a leader's answer. It is tried again only while the client has had none of it.
func (s *Server) forwardReceive(conn *grpc.ClientConn, req *rpc.ReceiveMessageRequest, client grpc.ServerStream) error {
	ctx, cancel := context.WithCancel(client.Context())
	defer cancel()
	keepWaiting := context.AfterFunc(s.stopping, cancel)
	defer keepWaiting()
	leader, err := s.stream(ctx, conn, "ReceiveMessage")
	if err == nil {
		_ = leader.SendMsg(req) // The next receive says what went wrong.
	}
	for begun := false; err == nil; begun = true {
		part := new(rpc.ReceiveMessageResponse)
		switch err = leader.RecvMsg(part); {
		case err == nil:
			keepWaiting() // A stop does not cut off messages that are leased.
			err = client.SendMsg(part)
		case errors.Is(err, io.EOF):
			return nil
		case !begun && s.stopping.Err() != nil:
			return client.SendMsg(receiveStatus(statusOK))
		case !begun && isLost(err):
			return replica.ErrNotLeader
		}
	}
	return err
}

// A forwarded call has one header, with the client's address, the address that it called, and then
// its own values of these. It is binary, since a client id need not be ASCII.
const behalfHeader = "contrail-client-bin"

var passedHeaders = [...]string{rpc.HeaderClientID, rpc.HeaderLanguage, rpc.HeaderDateTime, rpc.HeaderAuthorization, ":authority"}

func onBehalf(ctx context.Context) context.Context {
	c := newCall(ctx)
	values := []string{c.from.String(), c.to.String()}
	for _, name := range passedHeaders {
		values = append(values, c.header(name))
	}
	return metadata.NewOutgoingContext(ctx, metadata.MD{behalfHeader: values})
}
