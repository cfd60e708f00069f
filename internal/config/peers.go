package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/protocol"
)

// ParsePeer reads a replica's "host[:port]", and returns it in the one form by which its group knows it.
func ParsePeer(text string) (string, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		host, portText = strings.Trim(text, "[]"), strconv.Itoa(protocol.DefaultPeerPort)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || !isHost(host) {
		return "", fmt.Errorf("%.200q is not host or host:port, such as mq1 or 10.0.0.2:10912", text)
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Unmap().String()
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

func peers(field *[]string) setter {
	return func(value string) error {
		*field = nil
		for _, item := range splitList(value) {
			addr, err := ParsePeer(item)
			if err != nil {
				return err
			}
			if slices.Contains(*field, addr) {
				return fmt.Errorf("%s is listed twice; members on one machine differ in their ports", addr)
			}
			*field = append(*field, addr)
		}
		return nil
	}
}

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
