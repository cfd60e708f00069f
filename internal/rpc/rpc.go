// Package rpc is the wire types of RocketMQ 5's gRPC protocol. After a change to a .proto file,
// "make generate" writes the Go code again.
package rpc

// Service is the name under which clients call the methods of MessagingService.
const Service = "apache.rocketmq.v2.MessagingService"

// The headers of a call.
const (
	HeaderClientID      = "x-mq-client-id"
	HeaderLanguage      = "x-mq-language"
	HeaderDateTime      = "x-mq-date-time"
	HeaderAuthorization = "authorization"
)
