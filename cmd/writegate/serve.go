package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"writegate/classify"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/threads"
	"writegate/mysqlwire"
	"writegate/pgwire"
	"writegate/proxy"
)

// engines has a protocol for each dialect.
var engines = map[classify.Dialect]func(config.Upstream, engine.Catalog) engine.Protocol{
	classify.Postgres: pgwire.New,
	classify.MySQL:    mysqlwire.New,
}

func (a *app) serveCommand() *cobra.Command {
	var (
		starter             starterFlags
		logFormat, logLevel string
	)
	quickFlags := starter.flags()
	cmd := &cobra.Command{
		Use:   "serve [--config FILE | --upstream URL]",
		Short: "Run the proxy",
		Long: `Run the proxy until SIGTERM or SIGINT. SIGHUP reloads the config.

If there is no config, it takes the database's URL from DATABASE_URL, or from --upstream, which
other users of the machine can see. It then starts locked, and prints a DSN for the agent and
a token for the operator, both new each time.`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := a.logger(logFormat, logLevel)
			if err != nil {
				return err
			}
			d := &daemon{app: a, log: log}
			if err := d.configure(&starter, quickFlags); err != nil {
				return err
			}
			return d.serve(cmd.Context())
		},
	}
	cmd.Flags().AddFlagSet(quickFlags)
	cmd.Flags().StringVar(&logFormat, "log-format", "text", "the `FORMAT` of the log on standard error: text or json")
	cmd.Flags().StringVar(&logLevel, "log-level", "info", "the least `LEVEL` that is logged: debug, info, warn or error")
	completeFlag(cmd, "log-format", oneOf("text", "json"))
	completeFlag(cmd, "log-level", oneOf("debug", "info", "warn", "error"))
	return cmd
}

func (a *app) logger(format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, misusef("%q is not a log level; use debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(a.stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(a.stderr, options)), nil
	default:
		return nil, misusef("%q is not a log format; use text or json", format)
	}
}

// daemon is one run of `serve`. It has either a file or a quick start.
type daemon struct {
	*app
	log *slog.Logger
	// config is the one that it started with.
	config *config.Config
	file   string
	quick  *quickStart
}

func (d *daemon) configure(starter *starterFlags, quickFlags *pflag.FlagSet) (err error) {
	if d.socket != "" {
		return misusef("serve always listens on control.sock in its state directory, so it takes no --socket")
	}
	file, noConfig := d.findConfig()
	if noConfig != nil && !quickFlags.Changed("upstream") {
		starter.Upstream = os.Getenv("DATABASE_URL")
	}
	if quickFlags.Changed("upstream") || starter.Upstream != "" {
		if d.configFile != "" {
			return misusef("give --config or --upstream, not both")
		}
		if d.quick, err = newQuickStart(starter); err == nil {
			d.config = d.quick.config
		}
		return err
	}
	quickFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			err = misusef("--%s goes with --upstream; with a config, set it in the file", flag.Name)
		}
	})
	if err == nil {
		d.file, err = file, noConfig
	}
	if err == nil {
		d.config, err = config.Load(d.file)
	}
	return err
}

func (d *daemon) serve(ctx context.Context) (err error) {
	ctx, stop := untilStopped(ctx)
	defer stop()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	// A reader of the log that has gone must not take the proxy with it.
	signal.Ignore(syscall.SIGPIPE)

	trail, err := audit.Open(d.config.StateDir, d.log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trail.Close()) }()
	state, err := openStore(ctx, d.config, trail.Chain, d.log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, state.Close()) }()
	server, err := proxy.New(d.config, proxy.Parts{Store: state, Trail: trail, Engines: engines, Log: d.log})
	if err != nil {
		return err
	}
	sites := newSites(d.log)
	defer sites.close()
	if err := d.open(server, sites); err != nil {
		server.Close()
		return err
	}

	if err := limitMemory(); err != nil {
		d.log.Warn("the memory limit could not be set", "error", err)
	}
	d.notify(systemd.SdNotifyReady)
	go threads.Follow(ctx)
	for {
		select {
		case <-hangups:
			d.reload(server)
		case <-ctx.Done():
			d.notify(systemd.SdNotifyStopping)
			server.Close()
			d.log.Info("stopped")
			return nil
		}
	}
}

// notify tells systemd of a new state, if systemd started the proxy.
func (d *daemon) notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		d.log.Warn("systemd cannot be notified", "error", err)
	}
}

// open starts every listener. Agents come last, so that none is in before an operator can be.
func (d *daemon) open(server *proxy.Server, sites *sites) error {
	if d.quick != nil {
		if err := d.quick.relock(server); err != nil {
			return err
		}
	}
	if err := sites.open(d.config, server); err != nil {
		return err
	}
	if err := server.Listen(); err != nil {
		return err
	}
	d.log.Info("ready", "version", version(), "state_dir", d.config.StateDir)
	if d.quick != nil {
		return d.announce(d.quick, server.Connections()[0].Listen)
	}
	return nil
}

func (d *daemon) reload(server *proxy.Server) {
	if d.quick != nil {
		d.log.Warn("nothing to reload, since there is no config file")
		return
	}
	next, err := config.Load(d.file)
	if err == nil {
		err = storeOutOfReach(context.Background(), next)
	}
	if err == nil {
		err = server.Reload(next)
	}
	switch {
	case err != nil:
		d.log.Error("reload failed, so the old config stays in force", "error", err)
	case next.ConsoleURL != d.config.ConsoleURL || next.RequiresTLS(next.ConsoleListen) != d.config.RequiresTLS(next.ConsoleListen):
		d.log.Warn("config reloaded, but the console keeps its address and its use of TLS until a restart", "file", d.file)
	default:
		d.log.Info("config reloaded", "file", d.file)
	}
}
