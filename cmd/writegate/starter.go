package main

import (
	"cmp"
	"net"
	"net/url"

	"github.com/spf13/pflag"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/operator/render"
)

// starterFlags describe a proxy of one connection, for `init` and `serve --upstream`. What is left
// empty keeps its default.
type starterFlags config.Starter

func (f *starterFlags) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&f.Upstream, "upstream", "", "the database's `URL`: postgres://... or mysql://...")
	flags.StringVar(&f.Connection, "name", "", "the connection's `NAME` (default: the database's)")
	flags.StringVar(&f.Listen, "listen", "", "the `ADDRESS` for agents (default 127.0.0.1:6543, or 127.0.0.1:6033 for MySQL)")
	flags.StringVar(&f.ConsoleListen, "console-listen", "", "the console's `ADDRESS` (default 127.0.0.1:7878)")
	flags.StringVar(&f.MetricsListen, "metrics-listen", "", "the `ADDRESS` for metrics (default 127.0.0.1:9478)")
	flags.StringVar(&f.StateDir, "state-dir", "", "the `DIRECTORY` for locks, the log and the control socket")
	flags.StringVar(&f.Agent, "agent", "", "the agent's `NAME` (default agent)")
	flags.StringVar(&f.Operator, "operator", "", "the operator's `NAME` (default operator)")
	return flags
}

// over gives the defaults with the flags applied.
func (f *starterFlags) over(s config.Starter) config.Starter {
	s.Connection = cmp.Or(f.Connection, s.Connection)
	s.Listen = cmp.Or(f.Listen, s.Listen)
	s.ConsoleListen = cmp.Or(f.ConsoleListen, s.ConsoleListen)
	s.MetricsListen = cmp.Or(f.MetricsListen, s.MetricsListen)
	s.StateDir = cmp.Or(f.StateDir, s.StateDir)
	s.Agent = cmp.Or(f.Agent, s.Agent)
	s.Operator = cmp.Or(f.Operator, s.Operator)
	return s
}

// agentDSN is what an agent on this machine connects with.
func agentDSN(s config.Starter, cfg *config.Config, listen string) string {
	upstream := cfg.Connections[s.Connection].Upstream
	dsn := url.URL{Scheme: string(upstream.Dialect), User: url.UserPassword(s.Agent, s.Password), Host: listen, Path: "/" + upstream.Database}
	if host, port, _ := net.SplitHostPort(listen); host == "" || net.ParseIP(host).IsUnspecified() {
		dsn.Host = net.JoinHostPort("127.0.0.1", port)
	}
	if cfg.RequiresTLS(listen) && upstream.Dialect == classify.Postgres {
		dsn.RawQuery = "sslmode=require"
	}
	return dsn.String()
}

// copyable is a labelled line that is never wrapped, so that it can be copied whole.
func (a *app) copyable(label, text string) string {
	return render.Terminal{Color: a.terminal().Color}.Row(&render.Columns{16}, []render.Cell{{Text: label}, {Text: text, Tone: render.Strong}})
}
