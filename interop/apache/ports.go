package apache

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The standard ports, to which a port offset is added.
const (
	NameServerPort = 9876
	BrokerPort     = 10911
	GRPCPort       = 8081
)

// standardPorts adds the VIP, replication, HTTP and gRPC ports.
var standardPorts = []int{NameServerPort, BrokerPort, BrokerPort - 2, BrokerPort + 1, 8080, GRPCPort}

// reserved holds the ports already handed out, whose servers may be starting
// or restarting and so not listening.
var reserved sync.Map

// FreePortOffset returns an offset at which all of RocketMQ's standard ports
// are free. They lie below the range from which kernels number outgoing
// connections, so a server that restarts finds them free again.
func FreePortOffset() (int, error) {
search:
	for range 200 {
		offset := 3000 + rand.IntN(18000)
		for _, port := range standardPorts {
			if _, taken := reserved.LoadOrStore(port+offset, true); taken || !canListen(port+offset) {
				continue search
			}
		}
		return offset, nil
	}
	return 0, errors.New("no free set of ports")
}

func canListen(port int) bool {
	l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	return err == nil && l.Close() == nil
}
