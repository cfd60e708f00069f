package classic

import "github.com/contrailmq/contrail/internal/remoting"

func (s *session) recall(req *request) (response, error) {
	topic, handle := req.Text("topic"), req.Text("recallHandle")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	if _, err := s.Topics.Get(topic); err != nil {
		return response{}, err
	}
	key, err := s.Parked.Recall(topic, handle)
	return response{fields: remoting.Fields{}.With("msgId", key)}, err
}
