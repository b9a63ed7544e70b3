package mysqlwire

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/pingcap/tidb/pkg/parser/charset"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/dial"
	"writegate/mysqlwire/guard"
)

// mirrored are the capabilities that the database session has just when the client does.
var mirrored = []uint32{
	mysql.CLIENT_FOUND_ROWS, mysql.CLIENT_IGNORE_SPACE, mysql.CLIENT_LOCAL_FILES, mysql.CLIENT_MULTI_RESULTS,
	mysql.CLIENT_PS_MULTI_RESULTS, mysql.CLIENT_SESSION_TRACK,
}

// open starts the gate's session, dials the database, sets the guard, and completes the client's login.
func (s *session) open(ctx context.Context) error {
	s.work.Lock()
	defer s.work.Unlock()
	s.borrow()
	defer s.giveBack()
	defer context.AfterFunc(ctx, func() { s.end(engine.Deny(engine.Terminated, "the proxy is shutting down")) })()

	session, denial := s.host.Open(s.login.Agent, s)
	if denial != nil {
		return denial
	}
	s.gate = session
	s.guard = guard.New(ownStatements{s}, s.gate.Tx)
	if err := s.dial(); err != nil {
		return &lostError{err}
	}
	slow := time.AfterFunc(engine.MaxLoginTime, func() { s.end(engine.ErrUpstream) })
	defer slow.Stop()
	if err := s.configure(); err != nil {
		return err
	}
	return s.welcome()
}

// welcome completes the client's login, and keeps the server's status for later greetings.
func (s *session) welcome() error {
	if status := s.guard.Status() & greetingStatus; status != s.login.server.status {
		changed := *s.login.server
		changed.status = status
		s.protocol.server.CompareAndSwap(s.login.server, &changed)
	}
	s.toClient.Packet(codec.OKPayload(s.guard.Status()))
	return s.answer()
}

func (s *session) dial() error {
	conn, extensions, err := dialExtended(s.ctx, s.gate.Upstream, s.login.Extensions, s.mirror)
	if err != nil {
		return err
	}
	// Dropping the library's connection frees its buffers.
	s.mu.Lock()
	s.upstream = conn.Conn.Conn
	s.mu.Unlock()
	s.fromServer.Conn, s.toServer.Conn = s.upstream, s.upstream
	s.id.Store(conn.GetConnectionID())
	s.protocol.aliases.Store(uint64(s.login.alias), s)
	if version := conn.GetServerVersion(); version != s.login.server.version || s.login.Extensions&^extensions != 0 {
		s.protocol.server.Store(nil)
		return fmt.Errorf("the server changed from %s to %s during a login", s.login.server.version, version)
	}
	s.gate.SetBackend(uint64(conn.GetConnectionID()))
	return s.ctx.Err()
}

// mirror makes the database session's capabilities and collation the client's.
func (s *session) mirror(c *client.Conn) error {
	c.BufferSize = clientBufferSize
	c.SetAttributes(map[string]string{"program_name": "writegate", "agent": s.login.Agent})
	c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
	if !s.login.Can(mysql.CLIENT_DEPRECATE_EOF) {
		c.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)
	}
	for _, capability := range mirrored {
		if !s.login.Can(capability) {
			continue
		}
		if err := c.SetCapability(capability); err != nil {
			return err
		}
	}
	// As a server does, the proxy takes a collation that it does not know for the default.
	for _, id := range []int{int(s.login.Collation), int(s.login.server.collation)} {
		if collation, err := charset.GetCollationByID(id); err == nil {
			return c.SetCollation(collation.Name)
		}
	}
	return nil
}

// configure guards a new or reset database session and learns its settings and its server.
func (s *session) configure() error {
	s.forgetStatements()
	s.left = diagnostics{}
	if err := s.guard.Reset(); err != nil {
		return err
	}
	if s.login.Can(mysql.CLIENT_INTERACTIVE) {
		if err := s.must("SET SESSION wait_timeout = @@interactive_timeout"); err != nil {
			return err
		}
	}
	found, err := s.readSettings(dial.ServerIdentity, dial.RunningServer)
	if err != nil {
		return err
	}
	if found.readOnly != "1" {
		return errors.New("the second guard failed: the server accepts SET SESSION TRANSACTION READ ONLY, but the session did not become read-only")
	}
	if found.autocommit == "0" && s.guard.Status()&mysql.SERVER_STATUS_AUTOCOMMIT != 0 {
		if err := s.guard.CorrectAutocommit(); err != nil {
			return err
		}
	}
	s.guard.SetSerializable(found.isolation == "SERIALIZABLE")
	server, running := found.more[0], found.more[1]
	if s.backend.Swap(&backend{id: s.id.Load(), server: server, seen: time.Now()}) == nil {
		s.gate.Connected(running, s.upstream)
	}
	if err := s.adopt(found); err != nil {
		return &endError{engine.Deny(engine.Unsupported, "the session is refused: %v", err)}
	}
	s.left = diagnostics{disturbed: true}
	return nil
}

// reset serves COM_RESET_CONNECTION, which also switches the guard off.
func (s *session) reset() error {
	x := exchange{mute: true}
	if err := s.roundTrip(&x, mysql.COM_RESET_CONNECTION, nil); err != nil {
		return err
	}
	if x.Failure != nil {
		return x.Failure
	}
	if err := s.configure(); err != nil {
		return err
	}
	s.toClient.Packet(codec.OKPayload(s.guard.Status()))
	return nil
}
