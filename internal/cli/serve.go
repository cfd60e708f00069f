package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/front/console"
	"github.com/contrailmq/contrail/internal/server"
)

type serveOptions struct {
	settingsOptions
	portOffset                       int
	role, pprof                      string
	allowAnonymous, resetAdmin, demo bool
	logLevel                         slog.LevelVar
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
	opts.addFlags(cmd, "read settings from `FILE`, a broker.conf")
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
	budget.KeepHeapSmall()
	budget.AdoptCap()
	run := server.Run
	if o.demo {
		run = o.runDemo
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
	cfg.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: &o.logLevel}))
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
