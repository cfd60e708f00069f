package apache

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
)

// The standard ports, to which a port offset is added.
const (
	NameServerPort = 9876
	BrokerPort     = 10911
	GRPCPort       = 8081
)

// standardPorts adds the VIP, replication, HTTP and gRPC ports.
var standardPorts = [...]int{NameServerPort, BrokerPort, BrokerPort - 2, BrokerPort + 1, 8080, GRPCPort}

const (
	// Whoever listens at claimPort has its offset. So other processes see the
	// claim too, while its servers are starting or restarting and do not listen.
	claimPort = 8079
	// offsetStep leaves each of those ports another remainder, so offsets that
	// are multiples of it have no port in common.
	offsetStep              = 11
	firstOffset, lastOffset = 3000, 21000
)

// claims has the newest, which leaves offsets for other processes and long runs.
var claims = make(chan net.Listener, 512)

// FreePortOffset returns an offset at which all of RocketMQ's standard ports
// are free. They lie below the range from which kernels number outgoing
// connections, so a server that restarts finds them free again.
func FreePortOffset() (int, error) {
	for range 200 {
		offset := (firstOffset + offsetStep + rand.IntN(lastOffset-firstOffset)) / offsetStep * offsetStep
		claim, err := listen(claimPort + offset)
		if err != nil {
			continue
		}
		if !slices.ContainsFunc(standardPorts[:], func(port int) bool { return !canListen(port + offset) }) {
			keep(claim)
			return offset, nil
		}
		_ = claim.Close()
	}
	return 0, errors.New("no free set of ports")
}

func keep(claim net.Listener) {
	for {
		select {
		case claims <- claim:
			return
		default:
			_ = (<-claims).Close()
		}
	}
}

func listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

func canListen(port int) bool {
	l, err := listen(port)
	return err == nil && l.Close() == nil
}
