package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// One-way requests on the tunnel by which a replica forwards one client's requests to its leader.
// The replica numbers those from 1 up.
const (
	// TunnelRefused is the leader's word that it takes no more. It has not taken up, and never will,
	// any request with a number above the field [LastField].
	TunnelRefused remoting.Code = 28070
	// TunnelDone is the replica's last word. The field [GoneField] is "true" if the client hung up.
	TunnelDone remoting.Code = 28071
)

// Their fields.
const LastField, GoneField = "last", "gone"

// GetShares asks a name server about the topic in the field "topic". The answer is a JSON list of [Share].
const GetShares remoting.Code = 28072

// Share is one broker group's part of a topic, as gRPC clients need to know it.
type Share struct {
	QueueData
	// GRPCAddrs are the "host:port" of the group's members, sorted, or its one stable address.
	GRPCAddrs []string `json:"grpcAddrs"`
}

// FollowsRoutes reports whether a request is from Contrail's own client or tools, which ask for
// routes again after any refusal. Apache's do so only every 30 s.
func FollowsRoutes(req *remoting.Header) bool {
	return req.Language == remoting.LanguageGo && req.Version == remoting.Version
}

// IgnoresAnswer reports whether a request is one that Apache's Go client means to be one-way, and does not mark.
func IgnoresAnswer(req *remoting.Header) bool {
	return (req.Code == UpdateConsumerOffset || req.Code == EndTransaction) && req.Language == remoting.LanguageGo && !FollowsRoutes(req)
}
