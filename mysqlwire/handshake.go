package mysqlwire

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
)

const (
	// offered are the capabilities of every greeting. Compression and query attributes are left out,
	// since they change how packets are laid out.
	offered = mysql.CLIENT_LONG_PASSWORD | mysql.CLIENT_FOUND_ROWS | mysql.CLIENT_LONG_FLAG |
		mysql.CLIENT_CONNECT_WITH_DB | mysql.CLIENT_LOCAL_FILES | mysql.CLIENT_IGNORE_SPACE |
		mysql.CLIENT_PROTOCOL_41 | mysql.CLIENT_INTERACTIVE | mysql.CLIENT_TRANSACTIONS |
		mysql.CLIENT_SECURE_CONNECTION | mysql.CLIENT_MULTI_STATEMENTS | mysql.CLIENT_MULTI_RESULTS |
		mysql.CLIENT_PS_MULTI_RESULTS | mysql.CLIENT_PLUGIN_AUTH | mysql.CLIENT_CONNECT_ATTRS |
		mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA

	greetingStatus = mysql.SERVER_STATUS_AUTOCOMMIT | mysql.SERVER_STATUS_NO_BACKSLASH_ESCAPED

	nonceSize = 20
	// tlsRequestSize is the size of the fixed start of a handshake response, which alone asks for TLS.
	tlsRequestSize = 32
)

var errOldClient = engine.Deny(engine.BadProtocol, "the client must speak protocol 4.1 or later")

// credentials are what a client sends to log in, or to change user.
type credentials struct {
	// extensions are the capabilities of MariaDB's own.
	capabilities, extensions uint32
	collation                uint16
	agent, database, plugin  string
	proof                    []byte
	// connectorJ marks MySQL Connector/J, by its connection attributes.
	connectorJ bool
}

// plugin is the one that the server's own clients are sure to have.
func (s *server) plugin() string {
	if strings.HasPrefix(s.version, "5.") || s.isMariaDB() {
		return mysql.AUTH_NATIVE_PASSWORD
	}
	return mysql.AUTH_CACHING_SHA2_PASSWORD
}

// newNonce is printable, because some clients read it as text.
func newNonce() []byte { return []byte(rand.Text()[:nonceSize]) }

func greetingPayload(s *server, id, capabilities uint32, nonce []byte) []byte {
	if s.extensions != 0 {
		capabilities &^= mysql.CLIENT_LONG_PASSWORD
	}
	p := append([]byte{mysql.ClassicProtocolVersion}, s.version+"\x00"...)
	p = binary.LittleEndian.AppendUint32(p, id)
	p = append(append(p, nonce[:8]...), 0)
	p = binary.LittleEndian.AppendUint16(p, uint16(capabilities))
	p = binary.LittleEndian.AppendUint16(append(p, s.collation), s.status)
	p = binary.LittleEndian.AppendUint16(p, uint16(capabilities>>16))
	p = append(append(p, nonceSize+1), make([]byte, 6)...)
	p = binary.LittleEndian.AppendUint32(p, s.extensions)
	p = append(append(p, nonce[8:]...), 0)
	return append(p, s.plugin()+"\x00"...)
}

func switchPayload(plugin string, nonce []byte) []byte {
	return slices.Concat([]byte{mysql.EOF_HEADER}, []byte(plugin+"\x00"), nonce, []byte{0})
}

func asksForTLS(payload []byte) bool {
	return len(payload) == tlsRequestSize && binary.LittleEndian.Uint32(payload)&mysql.CLIENT_SSL != 0
}

// parseLogin reads a handshake response. Clients lay it out by the capabilities that they send.
func parseLogin(payload []byte) (credentials, *engine.Denial) {
	f := fields{rest: payload}
	c := credentials{capabilities: uint32(f.uint(4))}
	if !f.short && (!c.can(mysql.CLIENT_PROTOCOL_41) || !c.can(mysql.CLIENT_SECURE_CONNECTION)) {
		return c, errOldClient
	}
	f.bytes(4)
	c.collation = uint16(f.uint(1))
	f.bytes(19)
	if extensions := uint32(f.uint(4)); !c.can(mysql.CLIENT_LONG_PASSWORD) {
		c.extensions = extensions
	}
	c.agent = f.terminated()
	if c.can(mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
		c.proof = f.counted()
	} else {
		c.proof = f.bytes(f.uint(1))
	}
	if c.can(mysql.CLIENT_CONNECT_WITH_DB) {
		c.database = f.terminated()
	}
	c.readPlugin(&f)
	c.connectorJ = bytes.Contains(f.rest, []byte("MySQL Connector/J"))
	if f.short {
		return c, errMalformed
	}
	return c, nil
}

// parseChangeUser reads the body of COM_CHANGE_USER, for a session that logged in with c.
func parseChangeUser(body []byte, c credentials) (credentials, *engine.Denial) {
	f := fields{rest: body}
	c.agent = f.terminated()
	c.proof = f.bytes(f.uint(1))
	c.database = f.terminated()
	if len(f.rest) >= 2 {
		c.collation = uint16(f.uint(2))
	}
	c.readPlugin(&f)
	if f.short {
		return c, errMalformed
	}
	return c, nil
}

func (c *credentials) readPlugin(f *fields) {
	c.plugin = mysql.AUTH_NATIVE_PASSWORD
	if c.can(mysql.CLIENT_PLUGIN_AUTH) && len(f.rest) > 0 {
		c.plugin = f.terminated()
	}
}

func (c *credentials) can(capability uint32) bool { return c.capabilities&capability != 0 }

func (c *credentials) pluginKnown() bool {
	return c.plugin == mysql.AUTH_NATIVE_PASSWORD || c.plugin == mysql.AUTH_CACHING_SHA2_PASSWORD
}

// proves checks the proof against a password. The proxy has the password itself, so
// caching_sha2_password needs no cache, and never the RSA exchange or the password in clear.
func (c *credentials) proves(password string, nonce []byte) bool {
	matches := func(want []byte) bool { return len(want) > 0 && subtle.ConstantTimeCompare(want, c.proof) == 1 }
	if c.plugin == mysql.AUTH_NATIVE_PASSWORD {
		return matches(mysql.CalcNativePassword(nonce, []byte(password)))
	}
	// After a switch of plugins PyMySQL takes the nonce's terminator for part of it.
	return matches(mysql.CalcCachingSha2Password(nonce, []byte(password))) ||
		matches(mysql.CalcCachingSha2Password(slices.Concat(nonce, []byte{0}), []byte(password)))
}
