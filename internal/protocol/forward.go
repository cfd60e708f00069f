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
