package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

func hostPorts(field *[]string) setter {
	return func(value string) error {
		var list []string
		for _, item := range splitList(value) {
			host, portText, _ := net.SplitHostPort(item)
			port, err := strconv.ParseUint(portText, 10, 16)
			if err != nil || port == 0 || !isHost(host) {
				return fmt.Errorf("%q is not host:port; use a list such as 10.0.0.1:9876;[fd00::2]:9876", item)
			}
			if !slices.Contains(list, item) {
				list = append(list, item)
			}
		}
		*field = list
		return nil
	}
}

func hostNames(field *[]string) setter {
	return func(value string) error {
		var names []string
		for _, name := range splitList(value) {
			if !isHost(name) {
				return fmt.Errorf("%q is not a host name; leave the scheme and the port out", name)
			}
			names = append(names, name)
		}
		*field = names
		return nil
	}
}

func isHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Zone() == "" || isName(ip.Zone()) // ParseAddr takes any zone, brackets too.
	}
	return isName(host)
}

func isName(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return !isNameRune(r) })
}

// isNameRune reports whether r may be part of a key or a host name.
func isNameRune(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) || r == '.' || r == '-' || r == '_'
}

func bindAddress(field *netip.Addr) setter {
	return func(value string) error {
		if strings.EqualFold(value, "localhost") {
			value = "127.0.0.1"
		}
		if strings.HasPrefix(value, "[") && strings.HasSuffix(value, "]") {
			value = value[1 : len(value)-1]
		}
		addr, err := netip.ParseAddr(value)
		if err != nil || !isHost(value) {
			return errors.New("use an IP address without a port, such as 10.0.0.5 or ::1, and not a host name")
		}
		*field = addr.Unmap()
		return nil
	}
}

func advertisedAddress(field *netip.Addr) setter {
	return func(value string) error {
		if value == "" {
			*field = netip.Addr{}
			return nil
		}
		if err := bindAddress(field)(value); err != nil {
			return err
		}
		if !isConnectable(*field) {
			return errors.New("clients cannot connect to that; use the address by which they reach this machine")
		}
		return nil
	}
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

func isConnectable(ip netip.Addr) bool {
	return !ip.IsUnspecified() && !ip.IsMulticast() && ip.Zone() == ""
}

// hostAndPort reads "host[:port]", and gives each address one spelling.
func hostAndPort(text, usualPort string) (host, port string, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), usualPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || !isHost(host) {
		return "", "", false
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		host = ip.Unmap().String()
	}
	return host, strconv.FormatUint(number, 10), true
}
