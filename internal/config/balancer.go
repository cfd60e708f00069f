package config

import (
	"errors"
	"net"
	"net/netip"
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
		host, port, ok := hostAndPort(value, usualPort)
		if !ok {
			return errors.New("use one host or host:port, such as 10.0.0.10:" + usualPort)
		}
		if ip, err := netip.ParseAddr(host); err == nil && !isConnectable(ip) {
			return errors.New("clients cannot connect to that; use the address by which they reach the balancer")
		}
		*field = net.JoinHostPort(host, port)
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
	if host, _, err := net.SplitHostPort(s.StableAddr); err == nil && s.stableGRPCAddr == "" {
		return net.JoinHostPort(host, stableGRPCPort)
	}
	return s.stableGRPCAddr
}

// StopDelay returns for how long a stopping replica goes on forwarding.
func (s *Settings) StopDelay() time.Duration {
	switch {
	case s.stopDelay != nil:
		return *s.stopDelay
	case s.StableAddr != "":
		return balancerDelay
	}
	return routeDelay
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
