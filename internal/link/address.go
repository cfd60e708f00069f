package link

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// ParseNameServers reads "host:port" addresses that are separated by semicolons, as in
// NAMESRV_ADDR, or by commas or spaces. A repeated address counts once.
func ParseNameServers(list string) ([]string, error) {
	var addrs []string
	for addr := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) }) {
		host, port, err := net.SplitHostPort(addr)
		if err != nil || host == "" || strings.Contains(addr, "/") {
			return nil, fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:9876 or [::1]:9876", addr)
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, fmt.Errorf("the port of %q is not a number from 1 to 65535", addr)
		}
		if !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, errors.New("the address is empty; give HOST:PORT, such as 127.0.0.1:9876")
	}
	return addrs, nil
}
