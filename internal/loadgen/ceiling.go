package loadgen

import (
	"log/slog"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// NewCeiling returns a server that decodes each send, acknowledges it and stores nothing. Its
// rate is the most that the generator can show of any broker on the same machine. It serves
// [Open] and [Topic.Send] only.
func NewCeiling(log *slog.Logger) *remoting.Server {
	return remoting.NewServer(func(conn *remoting.Conn) remoting.Session { return &ceilingSession{conn: conn} }, log)
}

type ceilingSession struct {
	conn    *remoting.Conn
	writer  remoting.FrameWriter // kept here, so that a reply allocates nothing
	replies []byte
}

func (s *ceilingSession) Handle(req *remoting.Command) {
	switch req.Code {
	case protocol.SendMessageV2:
		// The fields that a client needs, at their usual size.
		const id = "00000000000000000000000000000000"
		header, w := req.Response(protocol.Success, ""), &s.writer
		*w = remoting.BeginFrame(s.replies, &header)
		w.Text("msgId", id)
		w.Bytes("queueId", req.Fields.Get("e"))
		w.Text("queueOffset", "0")
		s.replies = w.End(w.EndHeader())
	case protocol.UpdateTopic:
		s.conn.Reply(&req.Header, protocol.Success, "", nil, nil)
	case protocol.GetMaxOffset:
		s.conn.Reply(&req.Header, protocol.Success, "", remoting.Fields{}.WithInt("offset", 0), nil)
	default:
		s.conn.Reply(&req.Header, protocol.NotSupported, "the ceiling only acknowledges sends", nil, nil)
	}
}

func (s *ceilingSession) Flush() {
	if len(s.replies) > 0 {
		s.conn.Write(s.replies)
		s.replies = s.replies[:0]
	}
}

func (s *ceilingSession) Close() {}
