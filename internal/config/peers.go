package config

import (
	"fmt"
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
