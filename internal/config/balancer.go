package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// A balancer's ports are not this process's, so no port offset moves these.
const stableBrokerPort, stableGRPCPort = "10911", "8081"

const (
	// routeDelay outlasts the 30 s for which Apache's clients keep a route.
	routeDelay = 35 * time.Second
	// balancerDelay is for a balancer to see that a member is no longer ready.
	balancerDelay = 5 * time.Second
	maxStopDelay  = time.Hour
)

func stableAddress(field *string, usualPort string) setter {
	return func(value string) error {
		if *field = ""; value == "" {
			return nil
		}
		host, port, err := net.SplitHostPort(strings.ToLower(value))
		if err != nil {
			host, port = strings.ToLower(strings.Trim(value, "[]")), usualPort
		}
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 || !isHost(host) {
			return errors.New("use one host or host:port, such as 10.0.0.10:" + usualPort)
		}
		if ip, err := netip.ParseAddr(host); err == nil {
			if ip.IsUnspecified() || ip.IsMulticast() || ip.Zone() != "" {
				return errors.New("clients cannot connect to that; use the address by which they reach the balancer")
			}
			host = ip.Unmap().String()
		}
		*field = net.JoinHostPort(host, strconv.FormatUint(number, 10))
		return nil
	}
}

func stableGRPCAddress(field, stable *string) setter {
	return func(value string) error {
		if value != "" && *stable == "" {
			return errors.New("set stableAddress too")
		}
		return stableAddress(field, stableGRPCPort)(value)
	}
}

// StableGRPC returns the group's one address for gRPC clients, or "" if it has none.
func (s *Settings) StableGRPC() string {
	if host, _, err := net.SplitHostPort(s.StableAddr); err == nil && s.StableGRPCAddr == "" {
		return net.JoinHostPort(host, stableGRPCPort)
	}
	return s.StableGRPCAddr
}

// StopDelay returns for how long a stopping replica goes on forwarding.
func (s *Settings) StopDelay() time.Duration {
	switch {
	case s.GivenStopDelay != nil:
		return *s.GivenStopDelay
	case s.StableAddr != "":
		return balancerDelay
	}
	return routeDelay
}

func networks(field *[]netip.Prefix) setter {
	return func(value string) error {
		*field = nil
		for _, item := range splitList(value) {
			network, err := netip.ParsePrefix(item)
			if ip, ipErr := netip.ParseAddr(item); ipErr == nil {
				network, err = ip.Unmap().Prefix(ip.Unmap().BitLen())
			}
			if err != nil {
				return fmt.Errorf("%.60q is not an IP address or a network, such as 10.0.0.10 or 10.0.0.0/24", item)
			}
			*field = append(*field, network)
		}
		return nil
	}
}

func stopDelay(field **time.Duration) setter {
	return func(value string) error {
		if *field = nil; strings.EqualFold(value, "auto") {
			return nil
		}
		if *field = new(time.Duration); duration(*field, seconds(), 0)(value) != nil || **field > maxStopDelay {
			return errors.New("use auto, or a number of seconds from 0 to 3600")
		}
		return nil
	}
}
