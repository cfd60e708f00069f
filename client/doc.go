// Package client sends and consumes messages through Contrail or Apache RocketMQ.
//
// A [Producer] sends. A [PushConsumer] runs a handler on its share of a group's messages, and sees
// to retries and offsets. A [PullConsumer] leaves the pace and the commits to its caller. An
// [Admin] manages topics and groups, and says what became of a message. Each has its own
// connections, is safe for concurrent use, and must be closed. All take the same kind of [Option],
// of which [NameServers] is required.
//
// Delivery is at least once: a message can come again after a send that was retried, a crash, or a
// change in a group's members. Every copy has the same [Delivery.UniqueKey].
//
// Errors are matched with [errors.Is] against the Err variables, or with [errors.As] against
// [*RefusedError]. What goes wrong in the background is logged, and tried again.
//
// No name of this package will be removed or change its type. Structs may gain fields, so name the
// fields in a literal; and there may be more options, states, outcomes and codecs. The texts of
// errors and logs are for people, and may change.
//
// Package contrailtest starts a broker for a test.
package client
