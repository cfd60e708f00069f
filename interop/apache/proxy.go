package apache

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// InstallProxy is [Install] for a broker that runs inside the proxy.
func InstallProxy(ctx context.Context) (Installation, error) {
	return InstallPackages(ctx, Version, "proxy")
}

// launchInProxy uses the local mode, which is the faster: the proxy calls its broker within one JVM.
func (s *Server) launchInProxy(ctx context.Context, c Config, brokerConf string) (_ *Server, err error) {
	if s.installation, err = InstallProxy(ctx); err != nil {
		return nil, err
	}
	conf, nameServer := filepath.Join(c.Dir, "proxy.json"), c.addr(NameServerPort)
	settings := fmt.Appendf(nil, `{"rocketMQClusterName":"DefaultCluster","namesrvAddr":%q,"localServeAddr":%q,"grpcServerPort":%d,"remotingListenPort":%d}`,
		nameServer, c.Host, GRPCPort+c.PortOffset, 8080+c.PortOffset)
	if err := os.WriteFile(conf, settings, 0o644); err != nil {
		return nil, err
	}
	s.args = append(s.args, "org.apache.rocketmq.proxy.ProxyStartup", "-pm", "local", "-pc", conf, "-bc", brokerConf, "-n", nameServer)
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}
