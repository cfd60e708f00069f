package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// Requests that a broker relays from an administrator to a consumer.
const (
	ResetClientOffsets remoting.Code = 220
	GetClientOffsets   remoting.Code = 221
	GetRunningInfo     remoting.Code = 307
	ConsumeDirectly    remoting.Code = 309
)
