package config

import (
	"errors"
	"math"
	"strings"

	"github.com/contrailmq/contrail/internal/protocol"
)

// Role is a broker's part in a pair of master and slave.
type Role struct {
	// Slave is the brokerId of a SLAVE, and otherwise 0.
	Slave int64
	// Sync is set for a SYNC_MASTER.
	Sync bool
}

// String returns the value of brokerRole.
func (r Role) String() string {
	switch {
	case r.Slave > 0:
		return protocol.Slave
	case r.Sync:
		return protocol.SyncMaster
	}
	return protocol.AsyncMaster
}

// brokerRole follows replicaPeers.
func brokerRole(s *Settings) setter {
	return func(value string) error {
		roles := map[string]Role{"async_master": {}, "sync_master": {Sync: true}, "slave": {Slave: 1}}
		if err := oneOf(&s.Role, "ASYNC_MASTER, SYNC_MASTER or SLAVE", roles)(value); err != nil {
			return err
		}
		if s.Role != (Role{}) && len(s.Peers) > 0 {
			return errors.New("the replicas in --peers or replicaPeers elect their leader; leave out either those, or brokerRole and brokerId")
		}
		return nil
	}
}

// brokerID follows brokerRole.
func brokerID(role *Role) setter {
	return func(value string) error {
		var id int32
		switch err := number(&id, 0, math.MaxInt32)(value); {
		case err != nil && strings.ContainsAny(value, `"'`):
			return errors.New("leave out the quotes")
		case err != nil:
			return err
		case id == 0 && role.Slave > 0:
			return errors.New("0 is the master's id; give a SLAVE 1 or more")
		case id > 0 && role.Slave == 0:
			return errors.New("a master has the id 0; for a slave, set brokerRole=SLAVE too")
		}
		role.Slave = int64(id)
		return nil
	}
}
