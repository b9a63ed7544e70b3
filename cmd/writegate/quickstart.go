package main

import (
	"errors"
	"fmt"
	"net"

	"writegate/internal/config"
	"writegate/internal/operator/control"
)

// quickStart is a proxy that `serve --upstream` sets up without a config file.
type quickStart struct {
	config.Starter
	config *config.Config
	// discoverable says that the other commands find its socket with no flags.
	discoverable bool
}

func newQuickStart(flags *starterFlags) (*quickStart, error) {
	upstream, err := config.ParseUpstream(flags.Upstream)
	if err != nil {
		return nil, fmt.Errorf("--upstream or DATABASE_URL: %w", err)
	}
	defaults, err := config.NewStarter(flags.Upstream)
	if err != nil {
		return nil, err
	}
	if flags.StateDir == "" {
		if defaults.StateDir, err = userStateDir(upstream); err != nil {
			return nil, err
		}
	}
	avoidTaken(&defaults.Listen, &defaults.ConsoleListen, &defaults.MetricsListen)
	quick := &quickStart{Starter: flags.over(defaults), discoverable: flags.StateDir == ""}
	quick.config, err = quick.Config()
	return quick, err
}

// avoidTaken moves each address whose port is taken to a free port.
func avoidTaken(addresses ...*string) {
	for _, address := range addresses {
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			host, _, _ := net.SplitHostPort(*address)
			listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
		}
		if err == nil {
			// Each stays open until all are chosen, so that no two are the same.
			defer listener.Close()
			*address = listener.Addr().String()
		}
	}
}

// relock undoes a lock left lifted by an earlier run. The same address may lead to another database
// by now, as a tunnel's does, and the agent and the operator are new in any case.
func (q *quickStart) relock(backend control.Backend) error {
	for _, connection := range backend.Connections() {
		if !connection.Locked {
			return backend.Lock("", "")
		}
	}
	return nil
}

// announce prints the secrets, which exist nowhere else, and what to do with them.
func (a *app) announce(q *quickStart, listen string) error {
	lines := []string{"", a.copyable("Agent's DSN", agentDSN(q.Starter, q.config, listen)), a.copyable("Operator's token", q.Token)}
	if link := q.config.ConsoleLink(); link != "" {
		lines = append(lines, a.copyable("Console", link))
	}
	lines = append(lines, "", "To allow writes, use the console, or in another terminal:", "")
	if !q.discoverable {
		lines = append(lines, fmt.Sprintf("  export WRITEGATE_SOCKET=%q", control.SocketPath(q.config.StateDir)))
	}
	lines = append(lines, "  export WRITEGATE_TOKEN="+q.Token, "  writegate unlock "+q.Connection, "  writegate watch", "")
	return errors.Join(
		a.printf("%s is locked: reads pass to %s, and writes are refused.", q.Connection, q.config.Connections[q.Connection].Upstream),
		a.print(lines...),
	)
}
