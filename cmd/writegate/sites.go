package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"writegate/internal/config"
	"writegate/internal/operator/console"
	"writegate/internal/operator/control"
	"writegate/proxy"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// drainTimeout is how long answers under way get to finish at shutdown.
	drainTimeout = 2 * time.Second
)

// sites are the proxy's HTTP servers: the control socket, metrics and the console.
type sites struct {
	log     *slog.Logger
	servers []*http.Server
	// ctx is every request's parent. Cancelling it ends the event streams.
	ctx    context.Context
	cancel context.CancelFunc
}

func newSites(log *slog.Logger) *sites {
	ctx, cancel := context.WithCancel(context.Background())
	return &sites{log: log, ctx: ctx, cancel: cancel}
}

// open needs the server to hold the state directory's lock, since it replaces a stale socket.
func (s *sites) open(cfg *config.Config, server *proxy.Server) error {
	listener, err := control.Listen(cfg.StateDir)
	if err != nil {
		return err
	}
	s.serve("control", control.SocketPath(cfg.StateDir), listener, control.Handler(server))

	if cfg.MetricsListen != "" {
		if listener, err = net.Listen("tcp", cfg.MetricsListen); err != nil {
			return fmt.Errorf("metrics_listen: %w", err)
		}
		s.serve("metrics", "http://"+listener.Addr().String()+"/metrics", listener, server.Metrics())
	}
	if cfg.ConsoleListen != "" {
		if listener, err = net.Listen("tcp", cfg.ConsoleListen); err != nil {
			return fmt.Errorf("console_listen: %w", err)
		}
		scheme := "http://"
		if cfg.RequiresTLS(cfg.ConsoleListen) {
			scheme, listener = "https://", tls.NewListener(listener, server.Certificate())
		}
		options := console.Options{Listen: cfg.ConsoleListen, URL: cfg.ConsoleURL, Log: s.log}
		options.Logins = server.Logins()
		s.serve("console", scheme+listener.Addr().String(), listener, console.Handler(server, options))
	}
	return nil
}

func (s *sites) serve(name, address string, listener net.Listener, handler http.Handler) {
	log := s.log.With("site", name)
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		BaseContext:       func(net.Listener) context.Context { return s.ctx },
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.servers = append(s.servers, server)
	log.Info("serving", "address", address)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped serving", "error", err)
		}
	}()
}

func (s *sites) close() {
	s.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	for _, server := range s.servers {
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}
