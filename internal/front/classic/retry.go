package classic

import (
	"math"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/message"
)

// sendBack never answers with an error: release 2.1.2 of the official Go client takes any reply
// for success, and would lose the message. Without one, every client keeps it and tries again.
func (s *session) sendBack(req *request) (response, error) {
	f := retry.Failure{
		Group: req.Text("group"), Position: message.Position(req.Int64("offset")),
		Level: int32(req.Int64Or("delayLevel", 0)), MaxRetries: int32(min(req.Int64Or("maxReconsumeTimes", -1), math.MaxInt32)),
		Reads: func(topic []byte) bool { return req.caller.May(access.Sub, access.Topic(string(topic))) },
	}
	err := req.Err()
	if err == nil {
		err = s.Retries.SendBack(f)
	}
	if err != nil {
		s.Log.Warn("closing a connection, since its send-back cannot be stored", "peer", s.conn.RemoteAddr(),
			"group", f.Group[:min(len(f.Group), message.MaxGroupLength)], "error", err)
		s.conn.Close()
	}
	return response{later: err != nil}, nil
}
