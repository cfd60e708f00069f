package target

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/contrailmq/contrail/interop/apache"
)

// Apache is Apache RocketMQ.
type Apache struct {
	// Version is apache.Version, the default, or apache.Version4.
	Version string
}

// Start implements Target.
func (a Apache) Start(ctx context.Context, c Config) (Node, error) {
	config := apache.Config{
		Version: a.Version, Dir: c.Dir, Host: c.Host, PortOffset: c.PortOffset, Settings: c.Settings,
		// The scenarios are light, so a quick start matters more than speed.
		Heap: "768m", JVMFlags: []string{"-XX:TieredStopAtLevel=1"},
	}
	switch {
	case c.AdminKey == "":
	case a.Version == apache.Version4:
		if err := writePlainACL(c); err != nil {
			return nil, err
		}
		config.Settings = append([]string{"aclEnable=true"}, c.Settings...)
	default:
		const auth = "org.apache.rocketmq.auth."
		config.Settings = append([]string{
			"authenticationEnabled=true", "authenticationMetadataProvider=" + auth + "authentication.provider.LocalAuthenticationMetadataProvider",
			"authorizationEnabled=true", "authorizationMetadataProvider=" + auth + "authorization.provider.LocalAuthorizationMetadataProvider",
			fmt.Sprintf(`initAuthenticationUser={"username":%q,"password":%q}`, c.AdminKey, c.AdminSecret),
		}, c.Settings...)
	}
	if c.Role == All {
		pair, err := apache.Start(ctx, config)
		if err != nil {
			return nil, err
		}
		return apacheNode{pair.Broker, pair.Kill}, nil
	}
	start := apache.StartBroker
	if c.Role == NameServer {
		start = apache.StartNameServer
	}
	server, err := start(ctx, config)
	if err != nil {
		return nil, err
	}
	return apacheNode{server, server.Kill}, nil
}

// writePlainACL gives a 4.9 broker its administrator.
func writePlainACL(c Config) error {
	conf := filepath.Join(c.Dir, "conf")
	if err := os.MkdirAll(filepath.Join(conf, "acl"), 0o755); err != nil {
		return err
	}
	accounts := fmt.Appendf(nil, "accounts:\n- accessKey: %q\n  secretKey: %q\n  admin: true\n", c.AdminKey, c.AdminSecret)
	return os.WriteFile(filepath.Join(conf, "plain_acl.yml"), accounts, 0o600)
}

type apacheNode struct {
	*apache.Server
	killAll func() error
}

func (n apacheNode) Close() error { return n.killAll() }
