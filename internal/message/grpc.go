package message

// Names of the properties that hold what the gRPC protocol has fields for.
const (
	PropertyMessageGroup = "__SHARDINGKEY"
	PropertyBornHost     = "__BORNHOST"
	PropertyTraceContext = "TRACE_CONTEXT"
)
