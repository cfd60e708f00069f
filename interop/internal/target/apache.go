package target

import (
	"context"
	"fmt"

	"github.com/contrailmq/contrail/interop/apache"
)

// Apache is Apache RocketMQ.
type Apache struct{}

// Start implements Target.
func (Apache) Start(ctx context.Context, c Config) (Node, error) {
	config := apache.Config{
		Dir: c.Dir, Host: c.Host, PortOffset: c.PortOffset, Settings: c.Settings,
		// The scenarios are light, so a quick start matters more than speed.
		Heap: "768m", JVMFlags: []string{"-XX:TieredStopAtLevel=1"},
	}
	if c.AdminKey != "" {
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

type apacheNode struct {
	*apache.Server
	killAll func() error
}

func (n apacheNode) Close() error { return n.killAll() }
