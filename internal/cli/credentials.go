package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/secure"
)

const (
	accessKeyVariable     = "CONTRAIL_ACCESS_KEY"
	secretKeyVariable     = "CONTRAIL_SECRET_KEY"
	clusterSecretVariable = "CONTRAIL_CLUSTER_SECRET"
)

func addTLSFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Bool("tls", false, "connect with TLS; each of the other --tls flags implies it")
	flags.String("tls-ca", "", "trust the authorities in `FILE`, and not the system's")
	flags.String("tls-cert", "", "show the client certificate in `FILE`")
	flags.String("tls-key", "", "the `FILE` with that certificate's key")
	flags.Bool("tls-insecure", false, "accept any certificate, and so any impostor")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("tls-ca", "tls-insecure")
}

// givenDialer returns how the flags and the environment say to connect.
func givenDialer(cmd *cobra.Command) (d remoting.Dialer, err error) {
	if err := refuseEmpty(cmd, "tls-ca", "tls-cert", "tls-key"); err != nil {
		return d, err
	}
	if d.Credentials, err = givenCredentials(); err != nil {
		return d, err
	}
	flag := func(name string) string { return cmd.Flags().Lookup(name).Value.String() }
	files := secure.Files{Trust: flag("tls-ca"), Cert: flag("tls-cert"), Key: flag("tls-key")}
	if insecure := flag("tls-insecure") == "true"; insecure || flag("tls") == "true" || files != (secure.Files{}) {
		d.TLS, err = files.Client(!insecure)
	}
	return d, err
}

// givenAccount returns the name under which requests are signed, or "".
func givenAccount() string { return strings.TrimSpace(os.Getenv(accessKeyVariable)) }

func givenCredentials() (remoting.Credentials, error) {
	c := remoting.Credentials{AccessKey: givenAccount(), SecretKey: secretFromEnvironment(secretKeyVariable)}
	if (c.AccessKey == "") != (c.SecretKey == "") {
		return c, usagef("only one of %s and %s is set; set both, or neither", accessKeyVariable, secretKeyVariable)
	}
	return c, nil
}

// secretFromEnvironment drops the line ending that a file of secrets leaves in a variable.
func secretFromEnvironment(name string) string { return strings.TrimRight(os.Getenv(name), "\r\n") }

// yetOrInSight ends the sentence "there are none" about a list that an account's rules may have emptied.
func yetOrInSight() string {
	if account := givenAccount(); account != "" {
		return "that the account " + account + " may see"
	}
	return "yet"
}
