package server

import (
	"cmp"
	"errors"

	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *Server) healthy() error {
	select {
	case <-s.broker.Done():
		return errors.New("the broker has failed; see its log")
	default:
		return nil
	}
}

// ready does not look at the disk: consumers must reach a broker that refuses sends.
func (s *Server) ready() error {
	if s.stopping.Load() {
		return errors.New("the broker is stopping")
	}
	return cmp.Or(s.healthy(), s.keepsUp())
}

// keepsUp lets a rolling restart go on only once this replica counts towards a majority again.
func (s *Server) keepsUp() error {
	if !s.broker.Grouped() {
		return nil
	}
	g := s.Replicas()
	if _, led := g.Leader(); !led {
		return errors.New("the replica group has no leader")
	}
	if own := g.Self(); own.Health != protocol.HealthCurrent || own.Role == protocol.RoleJoining || own.Reason != "" {
		return errors.New("this replica has yet to catch up")
	}
	return nil
}

func (s *Server) leads() error {
	if err := s.ready(); err != nil || s.broker.CheckLeads() == nil {
		return err
	}
	return errors.New("this replica does not lead")
}

func (s *Server) role() string {
	if s.broker.CheckLeads() != nil && s.Replicas().Self().Number != protocol.MasterID {
		return "slave"
	}
	return "master"
}
