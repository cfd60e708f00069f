package classic

import (
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/remoting"
)

var errPop = fault.Unsupported.Errorf("POP is not supported over the remoting protocol; leave clientRebalance on, or use a gRPC client, whose consumers lease messages")

// isPop reports whether a request belongs to POP over this protocol: assignments by the broker, the
// mode that selects them, pops, acks and their notifications.
func isPop(code remoting.Code) bool {
	switch code {
	case 400, 401, 200050, 200051, 200052, 200053, 200054, 200055, 200151:
		return true
	}
	return false
}
