package mysqlwire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
	"writegate/mysqlwire/codec"
	"writegate/mysqlwire/guard"
)

// The greeting goes out before the database is dialled, so its id is the proxy's own. These ids lie
// far above a server's, and below 2^31 for clients that read them as signed.
const (
	firstAlias = 2_000_000_000
	aliasCount = 140_000_000
)

// aliasLanes is how many proxies in a row give ids that cannot meet, so that a KILL finds its session on any of them.
const aliasLanes = 140

var aliasesGiven atomic.Uint64

func newAlias(proxy uint64) uint32 {
	if proxy == 0 {
		return firstAlias + uint32(aliasesGiven.Add(1)%aliasCount)
	}
	const lane = aliasCount / aliasLanes
	return firstAlias + uint32(proxy%aliasLanes*lane+aliasesGiven.Add(1)%lane)
}

var errLoginTooLarge = engine.Deny(engine.TooLarge, "a login is limited to %d KB", engine.MaxLoginBytes>>10)

// login is a client that has proved its password, and waits for the last packet of the handshake.
type login struct {
	codec.Credentials
	dialogue
	server *server
	alias  uint32
	// nonce is the last one that the client was sent.
	nonce []byte
}

// dialogue exchanges a login's packets. It never reads ahead, since TLS or a command may follow.
type dialogue struct {
	conn net.Conn
	seq  byte
}

func (d *dialogue) send(payload []byte) error {
	w := codec.Writer{Conn: d.conn, Seq: d.seq}
	w.Packet(payload)
	d.seq++
	return w.Flush()
}

func (d *dialogue) receive() ([]byte, error) {
	var header [codec.HeaderSize]byte
	if _, err := io.ReadFull(d.conn, header[:]); err != nil {
		return nil, err
	}
	d.seq = header[3] + 1
	if codec.PayloadSize(header[:]) > engine.MaxLoginBytes {
		return nil, errLoginTooLarge
	}
	payload := make([]byte, codec.PayloadSize(header[:]))
	_, err := io.ReadFull(d.conn, payload)
	return payload, err
}

// refuse tells the client of a denial. Other errors mean that it has gone.
func (d *dialogue) refuse(err error) {
	if failure, ok := guard.Failure(err); ok {
		_ = d.conn.SetWriteDeadline(time.Now().Add(engine.FarewellTime))
		_ = d.send(codec.ErrorPayload(failure))
	}
}

// logIn greets a client and checks its password. It gives nil for a client that has failed.
func (p *protocol) logIn(ctx context.Context, conn net.Conn, host engine.Host) *login {
	_ = conn.SetDeadline(time.Now().Add(engine.MaxLoginTime))
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(longAgo) })
	l := &login{dialogue: dialogue{conn: conn}, alias: newAlias(host.ProxyNumber())}
	err := p.handshake(ctx, l, host)
	if !stop() {
		return nil
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		l.refuse(err)
		return nil
	}
	return l
}

func (p *protocol) handshake(ctx context.Context, l *login, host engine.Host) error {
	var reached bool
	l.server, reached = p.describe(ctx, host)
	if !reached {
		// Before the handshake an error has no SQLSTATE.
		payload := codec.ErrorPayload(&mysql.MyError{Code: engine.ErrUpstream.Code.MySQL})[:3]
		return errors.Join(io.EOF, l.send(append(payload, engine.ErrUpstream.Error()...)))
	}
	capabilities := offered | l.server.capabilities
	tlsConfig, tlsRequired := host.TLS()
	if tlsConfig != nil {
		capabilities |= mysql.CLIENT_SSL
	}
	l.nonce = codec.NewNonce()
	if err := l.send(greetingPayload(l.server, l.alias, capabilities, l.nonce)); err != nil {
		return err
	}
	payload, err := l.receive()
	if err != nil {
		return err
	}
	if tlsConfig != nil && codec.AsksForTLS(payload) {
		secure := tls.Server(l.conn, tlsConfig)
		if err := secure.HandshakeContext(ctx); err != nil {
			return err
		}
		l.conn = secure
		payload, err = l.receive()
		if err != nil {
			return err
		}
	} else if tlsRequired {
		return engine.ErrNeedsTLS
	}

	var denial *engine.Denial
	l.Credentials, denial = codec.ParseLogin(payload)
	if denial != nil {
		return denial
	}
	l.Capabilities &= capabilities
	l.Extensions &= l.server.extensions
	if l.PluginKnown() && len(l.Proof) > 0 {
		return p.authenticate(l, host)
	}
	return p.challenge(l, host)
}

// challenge asks for a proof against a fresh nonce, with the client's own plugin if it will do. A
// client without plugins cannot be asked, so the proof that it has sent stands.
func (p *protocol) challenge(l *login, host engine.Host) (err error) {
	if !l.PluginKnown() {
		l.Plugin = l.server.plugin()
	}
	if l.Can(mysql.CLIENT_PLUGIN_AUTH) {
		l.nonce = codec.NewNonce()
		if err := l.send(codec.SwitchPayload(l.Plugin, l.nonce)); err != nil {
			return err
		}
		l.Proof, err = l.receive()
		if err != nil {
			return err
		}
	}
	return p.authenticate(l, host)
}

func (p *protocol) authenticate(l *login, host engine.Host) error {
	password, known := host.Password(l.Agent)
	if !l.Proves(password, l.nonce) || !known {
		host.LoginFailed(l.Agent)
		return engine.Deny(engine.BadLogin, "access denied for %q: wrong agent or password", l.Agent)
	}
	// The proof is a slice of the whole login packet, which an idle session need not keep.
	l.Proof = nil
	if l.Database != "" && l.Database != p.upstream.Database {
		return engine.Deny(engine.WrongDatabase, "this connection serves the database %q, not %q", p.upstream.Database, l.Database)
	}
	if l.Plugin == mysql.AUTH_CACHING_SHA2_PASSWORD {
		return l.send([]byte{mysql.MORE_DATE_HEADER, mysql.CACHE_SHA2_FAST_AUTH})
	}
	return nil
}

// userChanged ends a session, whose client goes on with a new one.
type userChanged struct{ next *login }

func (*userChanged) Error() string { return "the client changed user" }

// changeUser serves COM_CHANGE_USER as a new login, so that one agent's session leaves nothing to another's.
func (s *session) changeUser(body []byte) error {
	next := *s.login
	var denial *engine.Denial
	next.Credentials, denial = codec.ParseChangeUser(body, next.Credentials)
	if denial != nil {
		return denial
	}
	defer time.AfterFunc(engine.MaxLoginTime, func() { s.End(engine.Deny(engine.BadLogin, "the login took too long")) }).Stop()
	next.seq = s.toClient.Seq
	err := s.protocol.challenge(&next, s.host)
	s.toClient.Seq = next.seq
	if err != nil {
		return &endError{err}
	}
	return &userChanged{&next}
}
