package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/front/console"
	"github.com/contrailmq/contrail/internal/server"
)

type serveOptions struct {
	data, bind, advertise string
	peers                 string
	portOffset            int
	role                  string
	file                  string
	sets                  []string
	allowAnonymous        bool
	resetAdmin, demo      bool
	pprof                 string
}

func newServeCommand() *cobra.Command {
	var opts serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a name server and a broker",
		Long: `Run a name server (port 9876) and a broker (10911, 10909 for Java's VIP channel, and 8081 for gRPC),
with the console at http://127.0.0.1:8080.

Settings keep their broker.conf names. Flags win over --set, which wins over the file.
CONTRAIL_ACCESS_KEY and CONTRAIL_SECRET_KEY create the first administrator; from then on,
every client needs an account. CONTRAIL_CLUSTER_SECRET lets brokers register with name servers.
SIGTERM or Ctrl-C answers the requests under way and stops; a second one stops at once. A member
of a replica group first hands over the lead, and forwards for up to 35 s while its clients move.`,
		Example: `  contrail serve
  contrail serve --demo
  contrail serve --data /var/lib/contrail --set flushDiskType=SYNC_FLUSH
  contrail serve --bind 0.0.0.0 --advertise mq1.example.com --allow-anonymous
  contrail serve --role broker -n 127.0.0.1:9876 --port-offset 100 --data b --set brokerName=broker-b`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("serve takes only flags; for %q, did you mean --data, -c or --set?", args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return opts.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.data, "data", "", "keep the data in `DIR` (default "+config.Default().DataDir+")")
	flags.StringVar(&opts.bind, "bind", "", "listen on `HOST` (default 127.0.0.1)")
	flags.StringVar(&opts.advertise, "advertise", "", "tell clients to connect to `HOST` (default the bound one)")
	flags.IntVar(&opts.portOffset, "port-offset", 0, "add `N` to every port")
	flags.StringVar(&opts.role, "role", "all", "the `ROLE` to play: all, namesrv or broker")
	flags.StringVar(&opts.peers, "peers", "", "form a replica group with the nodes at `HOST[:PORT],...`, this one included (default port 10912)")
	flags.StringVarP(&opts.file, "config", "c", "", "read settings from `FILE`, a broker.conf")
	flags.StringArrayVar(&opts.sets, "set", nil, "a setting, as `KEY=VALUE`; may be repeated")
	flags.BoolVar(&opts.allowAnonymous, "allow-anonymous", false, "allow binding beyond loopback with no account, where anybody who connects has full access")
	flags.BoolVar(&opts.resetAdmin, "reset-admin", false, "make the environment's administrator anew, when its secret key is lost")
	flags.StringP(nameServerFlag, "n", "", "register with the name servers at `HOST:PORT` (for --role broker, default $"+nameServerVariable+")")
	flags.BoolVar(&opts.demo, "demo", false, "run a small live shop, in a temporary directory, to look at in the console")
	flags.StringVar(&opts.pprof, "pprof", "", "serve Go's profiles at `HOST:PORT`, on loopback")
	flags.Lookup("pprof").Hidden = true
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command) error {
	if o.demo {
		dir, err := o.prepareDemo(cmd)
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	cfg, err := o.serverConfig(cmd)
	if err != nil {
		return err
	}
	if o.pprof != "" {
		stop, err := serveProfiles(cmd.Context(), o.pprof, cfg.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	keepFilesPrivate()
	run := server.Run
	if o.demo {
		run = runDemo
	}
	return run(cmd.Context(), cfg, func(srv *server.Server) {
		ready := banner{
			settings: cfg.Settings, nameServer: srv.NameServerAddr(), broker: srv.BrokerAddr(), vip: srv.VIPAddr(), grpc: srv.GRPCAddr(), web: srv.WebAddr(),
			portOffset: o.portOffset, guarded: srv.Guarded(), demo: o.demo,
		}
		if ready.broker.IsValid() {
			ready.replicas = srv.Replicas().Replicas
		}
		_, _ = fmt.Fprint(cmd.OutOrStdout(), ready.text(programName())) // A server outlives the reader of its output.
	})
}

func (o *serveOptions) serverConfig(cmd *cobra.Command) (cfg server.Config, err error) {
	if err := refuseEmpty(cmd, "data", "bind", "advertise", "config", "peers"); err != nil {
		return cfg, err
	}
	cfg.PortOffset, cfg.AllowAnonymous, cfg.Console = o.portOffset, o.allowAnonymous, console.New(o.demo)
	cfg.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	admin, err := givenCredentials()
	if err != nil {
		return cfg, err
	}
	cfg.AdminKey, cfg.AdminSecret, cfg.ResetAdmin = admin.AccessKey, control.Secret(admin.SecretKey), o.resetAdmin
	cfg.ClusterSecret = control.Secret(secretFromEnvironment(clusterSecretVariable))
	switch o.role {
	case "all":
		cfg.Role = server.RoleAll
	case "namesrv":
		cfg.Role = server.RoleNameServer
	case "broker":
		cfg.Role = server.RoleBroker
	default:
		return cfg, usagef("--role %q is not all, namesrv or broker", o.role)
	}
	if cfg.Settings, err = o.loadSettings(cmd); err != nil {
		return cfg, err
	}
	// A shell that has NAMESRV_ADDR set for the other commands must not make a whole system of
	// its own join that cluster.
	if cmd.Flags().Changed(nameServerFlag) || cfg.Role == server.RoleBroker && len(cfg.Settings.NameServers) == 0 {
		cfg.Settings.NameServers, err = givenNameServers(cmd)
	}
	return cfg, err
}

func (o *serveOptions) loadSettings(cmd *cobra.Command) (config.Settings, error) {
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
