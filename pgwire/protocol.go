// Package pgwire speaks the PostgreSQL protocol to agents and to the database: login, framing and
// relay. It knows bytes and their order; what may run is the gate's to say.
//
// A session has two goroutines. One gathers the client's messages into batches. A batch of plain
// reads is forwarded as it came; any other is stepped through, with the guard's statements between
// the client's. The other, the pump, carries the server's replies back. They share a queue of the
// replies owed, each marked with what the client is to see of it.
package pgwire

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync"
	"time"

	"writegate/internal/config"
	"writegate/internal/engine"
)

// Protocol serves the PostgreSQL clients of one connection.
type Protocol struct {
	upstream config.Upstream
	catalog  engine.Catalog
	// saltKey makes each name's SCRAM salt, whether or not it is an agent's.
	saltKey     string
	credentials sync.Map // agent → *credential
	cancellable sync.Map // cancel key → *session
}

// New makes the protocol for one upstream.
func New(upstream config.Upstream, catalog engine.Catalog) engine.Protocol {
	return &Protocol{upstream: upstream, catalog: catalog, saltKey: rand.Text()}
}

// Serve implements engine.Protocol.
func (p *Protocol) Serve(ctx context.Context, client net.Conn, host engine.Host) {
	l := &login{protocol: p, host: host, conn: client}
	err := l.runInTime(ctx)
	if err == nil {
		err = p.serveSession(context.WithoutCancel(ctx), l)
	}
	if denial, ok := errors.AsType[*engine.Denial](err); ok {
		_ = client.SetWriteDeadline(time.Now().Add(engine.FarewellTime))
		_, _ = l.conn.Write(appendDenial(nil, "FATAL", denial, nil))
	}
}

// runInTime logs the client in, unless ctx or the time for a login ends first.
func (l *login) runInTime(ctx context.Context) error {
	client := l.conn
	_ = client.SetDeadline(time.Now().Add(engine.MaxLoginTime))
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	if err := l.run(); err != nil {
		return err
	}
	_ = client.SetDeadline(time.Time{})
	return nil
}

// serveSession returns an error only if the client has not yet been told that it is logged in.
func (p *Protocol) serveSession(ctx context.Context, l *login) error {
	s := newSession(ctx, p, l)
	defer s.close()

	var denial *engine.Denial
	s.gate, denial = l.host.Open(l.agent, s)
	if denial != nil {
		return denial
	}
	if err := s.dial(l); err != nil {
		return err
	}
	s.setGuard(l)
	cancelKey := s.welcome(l)
	defer p.cancellable.Delete(cancelKey)
	s.relay()
	return nil
}
