package proxy

import (
	"context"
	"io"
	"log/slog"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/audit"
	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/internal/store/sqlite"
)

type brokenProtocol struct{}

func (brokenProtocol) Serve(context.Context, net.Conn, engine.Host) { panic("serve") }

func TestPanicBeforeALoginEndsOnlyThatClient(t *testing.T) {
	starter, err := config.NewStarter("postgres://owner:secret@127.0.0.1:1/shop")
	require.NoError(t, err)
	starter.StateDir = t.TempDir()
	cfg, err := starter.Config()
	require.NoError(t, err)
	parts := Parts{Log: slog.New(slog.DiscardHandler), Engines: map[classify.Dialect]func(config.Upstream, engine.Catalog) engine.Protocol{
		classify.Postgres: func(config.Upstream, engine.Catalog) engine.Protocol { return brokenProtocol{} },
	}}
	parts.Trail, err = audit.Open(cfg.StateDir, parts.Log)
	require.NoError(t, err)
	defer parts.Trail.Close()
	parts.Store, err = sqlite.Open(t.Context(), cfg.StateDir, parts.Trail.Chain, parts.Log)
	require.NoError(t, err)
	defer parts.Store.Close()
	server, err := New(cfg, parts)
	require.NoError(t, err)
	defer server.Close()

	inner, client := net.Pipe()
	server.newHost(server.state.Load().connections[0], inner).serve()
	_, err = client.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
	assert.Zero(t, server.pendingLogins.waiting.Len())
}
