package dial

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/config"
)

// passwordRule says how a server may ask for the password itself, as opposed to a proof of it.
type passwordRule uint8

const (
	proofsOnly passwordRule = iota
	// sha2Exchange allows the full exchange of caching_sha2_password and sha256_password, which MySQL
	// needs at an account's first login. The password is encrypted, but to whoever answers.
	sha2Exchange
	// anyRequest also allows mysql_clear_password.
	anyRequest
)

// passwordRuleFor gives the rule for one way to connect; a nil config is plaintext.
func passwordRuleFor(u config.Upstream, secure *tls.Config) passwordRule {
	network, _ := u.Network()
	// Without a check of the host name, only a private authority says who the server is.
	verified := secure != nil && (!secure.InsecureSkipVerify || secure.VerifyConnection != nil && secure.RootCAs != nil)
	switch {
	case verified, network == "unix", u.Password == "":
		return anyRequest
	case config.Loopback(u.Host), u.Params[config.SendPasswordParam] == "true":
		return sha2Exchange
	}
	return proofsOnly
}

var (
	errClearPassword = errors.New("the server asks for the password in clear, which is sent only over a Unix socket or verified TLS; " +
		"set sslmode=verify-full, and sslrootcert if its certificate is private")
	errSHA2Exchange = errors.New("the server asks for the password itself, and nothing proves that it is the right server; " +
		"set sslmode=verify-ca with the server's ca.pem as sslrootcert, or " + config.SendPasswordParam + "=true if you trust the network")
)

const (
	packetHeaderSize = 4
	// tlsRequestSize is the part of a login packet that is sent ahead to ask for TLS.
	tlsRequestSize = 32
	maxLoginPacket = 64 << 10
)

// checkedLogin carries a login, and stops it if the server asks for more than the rule allows. The
// library would answer any request. checkedLogin starts TLS in the library's place, so that it can
// read the requests inside.
type checkedLogin struct {
	net.Conn
	rule passwordRule
	tls  *tls.Config

	greeted, done bool
	// extraPackets counts the request for TLS, which the library's sequence numbers leave out.
	extraPackets byte
	// unread is the rest of a packet that has been checked.
	unread []byte
	// failure is why the login was stopped. The library keeps only an error's text.
	failure error
}

func (l *checkedLogin) Read(p []byte) (int, error) {
	if len(l.unread) == 0 {
		if l.done {
			return l.Conn.Read(p)
		}
		packet, err := l.readPacket()
		if err != nil {
			return 0, err
		}
		l.failure = l.check(packet[packetHeaderSize:])
		if l.failure != nil {
			return 0, l.failure
		}
		packet[3] -= l.extraPackets
		l.unread = packet
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

func (l *checkedLogin) readPacket() ([]byte, error) {
	header := make([]byte, packetHeaderSize)
	if _, err := io.ReadFull(l.Conn, header); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header) & 0xffffff
	if size == 0 || size > maxLoginPacket {
		l.failure = errNotMySQL
		return nil, l.failure
	}
	packet := slices.Concat(header, make([]byte, size))
	_, err := io.ReadFull(l.Conn, packet[packetHeaderSize:])
	return packet, err
}

// check looks at a packet of the server's before the library answers it.
func (l *checkedLogin) check(payload []byte) error {
	needs := proofsOnly
	switch {
	case payload[0] == mysql.ERR_HEADER:
	case !l.greeted:
		l.greeted = true
		if l.tls != nil && !offersTLS(payload) {
			return errors.New("the server does not offer TLS")
		}
		if bytes.Contains(payload, []byte(mysql.AUTH_SHA256_PASSWORD)) {
			needs = sha2Exchange
		}
	case payload[0] == mysql.OK_HEADER:
		l.done = true
	case payload[0] == mysql.EOF_HEADER:
		plugin, _, _ := bytes.Cut(payload[1:], []byte{0})
		switch string(plugin) {
		case mysql.AUTH_NATIVE_PASSWORD, mysql.AUTH_CACHING_SHA2_PASSWORD, mysql.AUTH_MARIADB_ED25519:
		case mysql.AUTH_SHA256_PASSWORD:
			needs = sha2Exchange
		case mysql.AUTH_CLEAR_PASSWORD:
			needs = anyRequest
		default:
			return fmt.Errorf("the account's authentication plugin %.64q is not supported", plugin)
		}
	case payload[0] == mysql.MORE_DATE_HEADER && !bytes.Equal(payload[1:], []byte{mysql.CACHE_SHA2_FAST_AUTH}):
		needs = sha2Exchange
	}
	switch {
	case needs <= l.rule:
		return nil
	case needs == anyRequest:
		return errClearPassword
	}
	return errSHA2Exchange
}

func offersTLS(greeting []byte) bool {
	// The connection's id, eight bytes of the nonce and a filler stand between the version and the capabilities.
	const capabilitiesAt = 13
	_, rest, _ := bytes.Cut(greeting, []byte{0})
	return len(rest) >= capabilitiesAt+2 && uint32(binary.LittleEndian.Uint16(rest[capabilitiesAt:]))&mysql.CLIENT_SSL != 0
}

// Write takes one whole packet, as the library writes them.
func (l *checkedLogin) Write(p []byte) (int, error) {
	if l.done || l.tls == nil {
		return l.Conn.Write(p)
	}
	packet := slices.Clone(p)
	if l.extraPackets == 0 {
		capabilities := packet[packetHeaderSize:]
		binary.LittleEndian.PutUint32(capabilities, binary.LittleEndian.Uint32(capabilities)|mysql.CLIENT_SSL)
		l.failure = l.startTLS(packet)
		if l.failure != nil {
			return 0, l.failure
		}
	}
	packet[3] += l.extraPackets
	return l.Conn.Write(packet)
}

func (l *checkedLogin) startTLS(login []byte) error {
	request := append([]byte{tlsRequestSize, 0, 0, login[3]}, login[packetHeaderSize:][:tlsRequestSize]...)
	if _, err := l.Conn.Write(request); err != nil {
		return err
	}
	secure := tls.Client(l.Conn, l.tls)
	l.Conn, l.extraPackets = secure, 1
	return secure.Handshake()
}
