package server

import (
	"crypto/tls"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestTheGRPCPortTakesTLSAndPlainTextAsTheModeSays(t *testing.T) {
	for mode, want := range map[string]string{"permissive": "[true true]", "enforcing": "[false true]", "disabled": "[true false]"} {
		t.Run(mode, func(t *testing.T) {
			addr := start(t, "tls.server.mode="+mode).server.GRPCAddr()
			var served []bool
			for _, transport := range []credentials.TransportCredentials{insecure.NewCredentials(), credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})} {
				conn, err := grpc.NewClient("passthrough:///"+addr.String(), grpc.WithTransportCredentials(transport))
				check(t, err)
				resp := new(rpc.QueryRouteResponse)
				err = conn.Invoke(metadata.AppendToOutgoingContext(t.Context(), rpc.HeaderClientID, "c"),
					"/"+rpc.Service+"/QueryRoute", &rpc.QueryRouteRequest{Topic: &rpc.Resource{Name: "T"}}, resp)
				served = append(served, err == nil && resp.MessageQueues[0].Broker.Endpoints.Addresses[0].Port == int32(addr.Port()))
				check(t, conn.Close())
			}
			expect(t, "plain text and TLS are served", fmt.Sprint(served), want)
		})
	}
}

// The Java client acknowledges a retry under another topic, and drops one past its limit unasked.
func TestTrap18AcksOfPopOverRemotingAreRefused(t *testing.T) {
	b := start(t)
	for _, code := range []remoting.Code{200051, 200053, 200151} {
		b.wants(b.call(code, "", place()...), protocol.NotSupported, "use a gRPC client")
	}
}

// The Java client goes by its own clock, and fails a whole pop for one record.
func TestTrap19PopOverRemotingIsRefused(t *testing.T) {
	b := start(t)
	for _, code := range []remoting.Code{400, 401, 200050} {
		b.wants(b.call(code, "{}", place()...), protocol.NotSupported, "leave clientRebalance on")
	}
}
