// Package mysqlwire speaks the MySQL protocol between one client and one database session: logins,
// framing and the relay of results. It holds no policy; the gate decides what runs.
//
// The protocol is strictly request and reply, so one goroutine serves a session. Text with several
// statements is sent one statement at a time, on a database session that accepts no more.
package mysqlwire

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/singleflight"

	"writegate/internal/config"
	"writegate/internal/engine"
	"writegate/mysqlwire/dial"
)

// probePause is how long a failed probe answers for the database, so that a flood of clients
// cannot become a flood of logins.
const probePause = 500 * time.Millisecond

type protocol struct {
	upstream config.Upstream

	server      atomic.Pointer[server]
	probes      singleflight.Group
	probeFailed atomic.Pointer[time.Time]

	// aliases maps the id in a live session's greeting to the session.
	aliases sync.Map
	// unattended says that the last edit was permitted without a card, so the next need not wait for a batch.
	unattended atomic.Bool
}

// server is what a greeting must say before the database is dialled.
type server struct {
	version string
	// capabilities holds those of negotiable that the server has.
	capabilities uint32
	// extensions are the capabilities of MariaDB's own that are offered.
	extensions uint32
	collation  byte
	status     uint16
	// isolation and readOnly name the variables that hold a transaction's characteristics.
	isolation, readOnly string
	// mariaDB is how the server behaves, whatever its version says.
	mariaDB bool
}

func (s *server) isMariaDB() bool { return s.mariaDB }

// New returns the protocol for a MySQL or MariaDB upstream.
func New(upstream config.Upstream, _ engine.Catalog) engine.Protocol {
	return &protocol{upstream: upstream}
}

// Serve implements engine.Protocol.
func (p *protocol) Serve(ctx context.Context, conn net.Conn, host engine.Host) {
	for login := p.logIn(ctx, conn, host); login != nil; {
		s := newSession(ctx, p, host, login)
		err := s.serve(ctx)
		// COM_CHANGE_USER ends one session with the login of the next.
		login = s.close(err)
	}
}

// describe gives the server's facts, from the first client's probe until a login finds them changed.
func (p *protocol) describe(ctx context.Context, host engine.Host) (*server, bool) {
	if known := p.server.Load(); known != nil {
		return known, true
	}
	if failed := p.probeFailed.Load(); failed != nil && time.Since(*failed) < probePause {
		return nil, false
	}
	probed, err, _ := p.probes.Do("", func() (any, error) {
		known, err := p.probe(ctx)
		if err != nil {
			host.UpstreamFailed(err)
			p.probeFailed.Store(new(time.Now()))
			return nil, err
		}
		p.server.Store(known)
		return known, nil
	})
	known, _ := probed.(*server)
	return known, err == nil
}

func (p *protocol) probe(ctx context.Context) (*server, error) {
	conn, extensions, err := dialExtended(ctx, p.upstream, 0, func(c *client.Conn) error { return c.SetCapability(mysql.CLIENT_SESSION_TRACK) })
	if err != nil {
		return nil, err
	}
	defer quit(conn)
	if err := conn.SetDeadline(time.Now().Add(engine.MaxLoginTime)); err != nil {
		return nil, err
	}
	known := &server{version: conn.GetServerVersion(), extensions: extensions & extendedMetadata,
		isolation: "transaction_isolation", readOnly: "transaction_read_only"}
	for name, capability := range map[string]uint32{
		"CLIENT_DEPRECATE_EOF": mysql.CLIENT_DEPRECATE_EOF, "CLIENT_SESSION_TRACK": mysql.CLIENT_SESSION_TRACK,
	} {
		if strings.Contains(conn.CapabilityString(), name) {
			known.capabilities |= capability
		}
	}
	if _, err := conn.Execute("DO @@transaction_isolation"); err != nil {
		known.isolation, known.readOnly = "tx_isolation", "tx_read_only"
	}
	result, err := conn.Execute("SELECT COALESCE(MAX(id), 45), 0 /*M! + 1 */ FROM information_schema.collations " +
		"WHERE collation_name = @@collation_server AND id < 256 LIMIT 1")
	if err != nil {
		return nil, err
	}
	flavour, err := result.GetUint(0, 1)
	if err != nil {
		return nil, err
	}
	known.mariaDB = flavour == 1
	id, err := result.GetUint(0, 0)
	known.collation = byte(id)
	known.status = result.Status & greetingStatus
	return known, err
}

// dialExtended logs in to the database with the wanted extensions, and gives those that it offers.
func dialExtended(ctx context.Context, as config.Upstream, wanted uint32, option client.Option) (*client.Conn, uint32, error) {
	var last *extender
	conn, err := dial.ConnectThrough(ctx, as, func(conn net.Conn) net.Conn {
		layer := &extender{Conn: conn, wanted: wanted}
		last = layer
		return layer
	}, option)
	if err != nil {
		return nil, 0, err
	}
	if conn.Conn.Conn == last { // only TLS needs the layer to stay
		conn.Conn.Conn = last.Conn
	}
	return conn, last.offered, nil
}

// quit ends a side connection politely, so that the server counts no aborted client.
func quit(conn *client.Conn) {
	_ = conn.Quit()
	_ = conn.Close()
}
