package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/contrailmq/contrail/internal/protocol"
)

// ParsePeer reads a replica's "host[:port]", and returns it in the one form by which its group knows it.
func ParsePeer(text string) (string, error) {
	host, port, ok := hostAndPort(text, strconv.Itoa(protocol.DefaultPeerPort))
	if !ok {
		return "", fmt.Errorf("%.200q is not host or host:port, such as mq1 or 10.0.0.2:10912", text)
	}
	return net.JoinHostPort(host, port), nil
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
