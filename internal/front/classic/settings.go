package classic

import (
	"fmt"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxSettingsBytes bounds the body of an update of settings.
const maxSettingsBytes = 64 << 10

func (s *session) getSettings(*request) (r response, _ error) {
	r.body = protocol.AppendSettings(nil, s.Tuning.Shown())
	r.fields = remoting.Fields{}.With("version", fmt.Sprintf(`{"counter":0,"timestamp":%d}`, s.Stats.Started.UnixMilli()))
	return r, nil
}

func (s *session) changeSettings(req *request) (response, error) {
	if len(req.Body) > maxSettingsBytes {
		return response{}, fault.Invalid.Errorf("the settings have %d bytes, and the limit is %d", len(req.Body), maxSettingsBytes)
	}
	return s.onceRouted(s.Tuning.Change(protocol.ParseSettings(string(req.Body))))
}
