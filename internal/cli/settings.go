package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/config"
)

// settingsOptions are the flags from which a broker's settings are read.
type settingsOptions struct {
	file                         string
	sets                         []string
	data, bind, advertise, peers string
}

// addFlags gives cmd -c and --set. The caller has flags for those of the other fields that it needs.
func (o *settingsOptions) addFlags(cmd *cobra.Command, fileUsage string) {
	cmd.Flags().StringVarP(&o.file, "config", "c", "", fileUsage)
	cmd.Flags().StringArrayVar(&o.sets, "set", nil, "a setting, as `KEY=VALUE`; may be repeated")
}

func (o *settingsOptions) loadSettings(cmd *cobra.Command) (config.Settings, error) {
	// As the last assignments, the addresses win even over a value that could not be read.
	sets := slices.Clone(o.sets)
	if o.peers != "" {
		sets = append(sets, "replicaPeers="+o.peers)
	}
	if o.bind != "" {
		addr, err := resolveHost(cmd.Context(), "--bind", o.bind)
		if err != nil {
			return config.Settings{}, err
		}
		sets = append(sets, "bindAddress="+addr.String())
	}
	if o.advertise != "" {
		addr, err := resolveHost(cmd.Context(), "--advertise", o.advertise)
		if err != nil {
			return config.Settings{}, err
		}
		if addr.IsUnspecified() {
			return config.Settings{}, usagef("--advertise: clients cannot connect to %v; give an address of this machine", addr)
		}
		sets = append(sets, "brokerIP1="+addr.String())
	}
	settings, warnings, err := config.Load(o.file, sets)
	for _, warning := range warnings {
		notef(cmd, "warning: %s", warning)
	}
	if err != nil {
		if _, _, fileErr := config.Load(o.file, nil); fileErr == nil {
			err = usageError{err}
		}
		return settings, err
	}
	if o.data != "" {
		settings.DataDir = o.data
	}
	return settings, nil
}

// resolveHost prefers IPv4, which every client can reach.
func resolveHost(ctx context.Context, flag, host string) (netip.Addr, error) {
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.Unmap(), nil
	}
	if strings.ContainsAny(host, ":/ ") {
		return netip.Addr{}, usagef("%s %q is not an IP address or a host name; leave the port out", flag, host)
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(dns.Err)
	}
	if err != nil {
		return netip.Addr{}, fmt.Errorf("%s: cannot resolve %q (%w); check the name, or give an IP address", flag, host, err)
	}
	for _, addr := range addrs {
		if addr.Unmap().Is4() {
			return addr.Unmap(), nil
		}
	}
	return addrs[0], nil
}
