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
