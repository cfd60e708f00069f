package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
)

const (
	defaultNameServer  = "127.0.0.1:9876"
	nameServerVariable = "NAMESRV_ADDR"
	nameServerFlag     = "namesrv"
)

// addNameServerFlag gives cmd the -n and the flags for TLS that [connect] reads.
func addNameServerFlag(cmd *cobra.Command) {
	cmd.Flags().StringP(nameServerFlag, "n", "",
		"name server's `HOST:PORT`; separate several with ; or , (default $"+nameServerVariable+", else "+defaultNameServer+")")
	addTLSFlags(cmd)
}

// connect returns a client of the cluster that the user means. The caller closes it.
func connect(cmd *cobra.Command) (*link.Client, error) {
	addrs, err := givenNameServers(cmd)
	if err != nil {
		return nil, err
	}
	if addrs == nil {
		addrs = []string{defaultNameServer}
	}
	dialer, err := givenDialer(cmd)
	if err != nil {
		return nil, err
	}
	return link.New(link.Config{NameServers: addrs, Dialer: dialer})
}

// givenNameServers returns the addresses in -n, else those in the environment, else nil.
func givenNameServers(cmd *cobra.Command) ([]string, error) {
	origin, list := nameServerVariable, os.Getenv(nameServerVariable)
	if flag := cmd.Flags().Lookup(nameServerFlag); flag.Changed {
		origin, list = "-n", flag.Value.String()
	} else if list == "" {
		return nil, nil
	}
	addrs, err := link.ParseNameServers(list)
	if err != nil {
		return nil, usagef("%s: %w", origin, err)
	}
	return addrs, nil
}

// refuseEmpty catches a shell variable that was not set, which would otherwise mean "no filter"
// or "the default".
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s is empty; give it a value or leave it out", name)
		}
	}
	return nil
}

// checkLimit refuses a --limit of zero, which could mean both "none" and "all".
func checkLimit(cmd *cobra.Command, limit int) error {
	if cmd.Flags().Changed("limit") && limit < 1 {
		return usagef("--limit must be 1 or more; leave it out for no limit")
	}
	return nil
}
