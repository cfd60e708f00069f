package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) showRecent(*access.Caller, *struct{}) (protocol.Recent, error) {
	return s.Recent.Recent(), nil
}
