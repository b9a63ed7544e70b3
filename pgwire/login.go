package pgwire

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"github.com/jackc/pgx/v5/pgproto3"

	"writegate/internal/engine"
	"writegate/pgwire/codec"
)

// What a client's first packet may start with, in place of a protocol version.
const (
	cancelRequest = 80877102
	sslRequest    = 80877103
	gssRequest    = 80877104
)

const (
	tlsHandshakeRecord = 0x16
	alpnName           = "postgresql"
)

var (
	errCancelServed = errors.New("the client only came to cancel")
	errBadStartup   = engine.Deny(engine.BadProtocol, "the startup packet is malformed; this port speaks the PostgreSQL protocol")
	errLongLogin    = engine.Deny(engine.BadProtocol, "the login is malformed, or longer than %d KB", engine.MaxLoginBytes>>10)
)

// login is a client that has not yet proved who it is. It is read without a buffer, so that no
// byte sent before TLS can pass for one sent under it.
type login struct {
	protocol *Protocol
	host     engine.Host
	conn     net.Conn
	// certificate is the proxy's own, once TLS is up.
	certificate *tls.Certificate
	read        int

	version uint32
	agent   string
	startup startup
	// greeting is what the client is owed, and is sent with the next message.
	greeting []byte
}

func (l *login) run() error {
	packet, err := l.negotiate()
	if err != nil {
		return err
	}
	if _, required := l.host.TLS(); required && l.certificate == nil {
		return engine.ErrNeedsTLS
	}
	l.startup, err = parseStartup(packet)
	if err != nil {
		return err
	}
	l.agent = l.startup.user
	if newest := uint32(pgproto3.ProtocolVersion32); l.version > newest || len(l.startup.extensions) > 0 {
		l.version = min(l.version, newest)
		l.greeting = encode(l.greeting, &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: l.version, UnrecognizedOptions: l.startup.extensions})
	}
	if err := l.authenticate(); err != nil {
		return err
	}
	l.greeting = encode(l.greeting, &pgproto3.AuthenticationOk{})
	return l.startup.check(l.protocol.upstream.Database, l.protocol.catalog.Vouched())
}

// negotiate settles encryption and gives the body of the startup packet, after its version.
func (l *login) negotiate() ([]byte, error) {
	for asked := map[uint32]bool{}; ; {
		var length [4]byte
		if _, err := io.ReadFull(l.conn, length[:]); err != nil {
			return nil, err
		}
		if length[0] == tlsHandshakeRecord && l.certificate == nil && len(asked) == 0 {
			asked[sslRequest] = true
			if err := l.secure(&replayed{l.conn, io.MultiReader(bytes.NewReader(length[:]), l.conn)}, true); err != nil {
				return nil, err
			}
			continue
		}
		packet, err := l.body(length[:])
		if err != nil {
			return nil, err
		}
		if len(packet) < 4 {
			return nil, errBadStartup
		}
		code := binary.BigEndian.Uint32(packet)
		switch {
		case code == cancelRequest:
			if !l.protocol.Cancel(packet[4:]) {
				l.host.PassOnCancel(packet[4:])
			}
			return nil, errCancelServed
		case code == sslRequest && !asked[code]:
			_, err = l.conn.Write([]byte{'S'})
			if err == nil {
				err = l.secure(l.conn, false)
			}
		case code == gssRequest && !asked[code]:
			_, err = l.conn.Write([]byte{'N'})
		case code>>16 == 3:
			l.version = code
			return packet[4:], nil
		default:
			err = engine.Deny(engine.Unsupported, "protocol %d.%d is not supported; use 3.0 or 3.2", code>>16, code&0xffff)
		}
		asked[code] = true
		if err != nil {
			return nil, err
		}
	}
}

// secure runs the TLS handshake. A client that starts with it must name the protocol, as the
// server requires.
func (l *login) secure(conn net.Conn, direct bool) error {
	base, _ := l.host.TLS()
	config := base.Clone()
	config.NextProtos, config.SessionTicketsDisabled = []string{alpnName}, true
	secured := tls.Server(conn, config)
	if err := secured.Handshake(); err != nil {
		return err
	}
	l.conn, l.certificate = secured, &config.Certificates[0]
	if direct && secured.ConnectionState().NegotiatedProtocol != alpnName {
		return engine.Deny(engine.BadProtocol, "direct TLS needs the ALPN protocol %q", alpnName)
	}
	return nil
}

// body reads what follows a length, within the limit on a whole login.
func (l *login) body(length []byte) ([]byte, error) {
	n := int64(binary.BigEndian.Uint32(length)) - 4
	if n < 0 || n > int64(engine.MaxLoginBytes-l.read) {
		return nil, errLongLogin
	}
	l.read += int(n)
	body := make([]byte, n)
	_, err := io.ReadFull(l.conn, body)
	return body, err
}

// ask sends a step of authentication and reads the client's answer.
func (l *login) ask(question pgproto3.BackendMessage) ([]byte, error) {
	if _, err := l.conn.Write(encode(l.greeting, question)); err != nil {
		return nil, err
	}
	l.greeting = nil
	var head [codec.HeaderBytes]byte
	if _, err := io.ReadFull(l.conn, head[:]); err != nil {
		return nil, err
	}
	if head[0] != codec.MsgPassword {
		return nil, engine.Deny(engine.BadProtocol, "the client did not answer the request for a SCRAM-SHA-256 password")
	}
	return l.body(head[1:])
}

// encode frames a message of the proxy's own, which is never large enough to fail.
func encode(dst []byte, message pgproto3.Message) []byte {
	dst, _ = message.Encode(dst)
	return dst
}

// replayed is a connection whose first bytes were read to see what it is.
type replayed struct {
	net.Conn
	from io.Reader
}

func (r *replayed) Read(b []byte) (int, error) { return r.from.Read(b) }
