package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/demo"
	"github.com/contrailmq/contrail/internal/secure"
	"github.com/contrailmq/contrail/internal/server"
)

// prepareDemo keeps the shop away from anybody's real data and cluster. The caller removes dir.
func (o *serveOptions) prepareDemo(cmd *cobra.Command) (dir string, err error) {
	for _, name := range []string{"data", "role", "config", "peers", nameServerFlag} {
		if cmd.Flags().Changed(name) {
			return "", usagef("--demo runs alone, in a temporary directory; leave --%s out", name)
		}
	}
	if dir, err = os.MkdirTemp("", "contrail-demo-"); err == nil {
		o.data, o.sets = filepath.Join(dir, "data"), slices.Concat(demo.Settings(), o.sets, []string{"namesrvAddr=", "replicaPeers="})
	}
	return dir, err
}

// runDemo is [server.Run] with a shop, which is open before ready is called and closed before the
// broker is. The audit lines of its opening are left out, since they would bury the banner.
func (o *serveOptions) runDemo(ctx context.Context, cfg server.Config, ready func(*server.Server)) error {
	o.logLevel.Set(slog.LevelWarn)
	srv, err := server.Start(cfg)
	if err != nil {
		return err
	}
	shop, err := openShop(ctx, &cfg, srv)
	if err == nil {
		o.logLevel.Set(slog.LevelInfo)
		ready(srv)
		select {
		case <-ctx.Done():
		case <-srv.Done():
		}
		shop.Close()
	}
	return errors.Join(err, srv.Close())
}

func openShop(ctx context.Context, cfg *server.Config, srv *server.Server) (*demo.Shop, error) {
	cluster := []client.Option{client.NameServers(localAddr(srv.NameServerAddr()))}
	if cfg.AdminKey != "" {
		cluster = append(cluster, client.Credentials(cfg.AdminKey, string(cfg.AdminSecret)))
	}
	if cfg.Settings.TLS.Mode == secure.Enforcing {
		cluster = append(cluster, client.TLS(&tls.Config{InsecureSkipVerify: true})) // The peer is this process.
	}
	return demo.Open(ctx, filepath.Dir(cfg.Settings.DataDir), cluster...)
}
