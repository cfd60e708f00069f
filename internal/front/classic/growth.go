package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) showHoldings(*access.Caller, *struct{}) (protocol.Holdings, error) {
	return s.Progress.Holdings(s.Topics.SystemNames())
}

func (s *session) sealAccounts(_ *access.Caller, req *protocol.AccountNames) (protocol.SealedAccounts, error) {
	sealed, err := s.Accounts.Seal(req.Names, s.Guard.ClusterSecret)
	return protocol.SealedAccounts{Sealed: sealed}, err
}

func (s *session) adoptAccounts(_ *access.Caller, req *protocol.SealedAccounts) (done, error) {
	return done{}, s.Accounts.Adopt(req.Sealed, s.Guard.ClusterSecret)
}
