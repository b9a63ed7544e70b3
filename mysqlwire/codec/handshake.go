package codec

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/engine"
)

const (
	nonceSize = 20
	// TlsRequestSize is the size of the fixed start of a handshake response, which alone asks for TLS.
	TlsRequestSize = 32
)

var errOldClient = engine.Deny(engine.BadProtocol, "the client must speak protocol 4.1 or later")

// Credentials are what a client sends to log in, or to change user.
type Credentials struct {
	// Extensions are the capabilities of MariaDB's own.
	Capabilities, Extensions uint32
	Collation                uint16
	Agent, Database, Plugin  string
	Proof                    []byte
	// ConnectorJ marks MySQL Connector/J, by its connection attributes.
	ConnectorJ bool
}

// NewNonce is printable, because some clients read it as text.
func NewNonce() []byte { return []byte(rand.Text()[:nonceSize]) }

// Greeting is a server's first packet.
type Greeting struct {
	Version, Plugin string
	// Extensions are the capabilities of MariaDB's own.
	ID, Capabilities, Extensions uint32
	Collation                    byte
	Status                       uint16
	Nonce                        []byte
}

// Payload lays the greeting out.
func (g *Greeting) Payload() []byte {
	capabilities := g.Capabilities
	if g.Extensions != 0 {
		capabilities &^= mysql.CLIENT_LONG_PASSWORD
	}
	p := append([]byte{mysql.ClassicProtocolVersion}, g.Version+"\x00"...)
	p = binary.LittleEndian.AppendUint32(p, g.ID)
	p = append(append(p, g.Nonce[:8]...), 0)
	p = binary.LittleEndian.AppendUint16(p, uint16(capabilities))
	p = binary.LittleEndian.AppendUint16(append(p, g.Collation), g.Status)
	p = binary.LittleEndian.AppendUint16(p, uint16(capabilities>>16))
	p = append(append(p, nonceSize+1), make([]byte, 6)...)
	p = binary.LittleEndian.AppendUint32(p, g.Extensions)
	p = append(append(p, g.Nonce[8:]...), 0)
	return append(p, g.Plugin+"\x00"...)
}

// SwitchPayload is an AuthSwitchRequest.
func SwitchPayload(plugin string, nonce []byte) []byte {
	return slices.Concat([]byte{mysql.EOF_HEADER}, []byte(plugin+"\x00"), nonce, []byte{0})
}

// AsksForTLS reports whether a payload is an SSLRequest.
func AsksForTLS(payload []byte) bool {
	return len(payload) == TlsRequestSize && binary.LittleEndian.Uint32(payload)&mysql.CLIENT_SSL != 0
}

// ParseLogin reads a handshake response. Clients lay it out by the capabilities that they send.
func ParseLogin(payload []byte) (Credentials, *engine.Denial) {
	f := Fields{Rest: payload}
	c := Credentials{Capabilities: uint32(f.Uint(4))}
	if !f.Short && (!c.Can(mysql.CLIENT_PROTOCOL_41) || !c.Can(mysql.CLIENT_SECURE_CONNECTION)) {
		return c, errOldClient
	}
	f.Bytes(4)
	c.Collation = uint16(f.Uint(1))
	f.Bytes(19)
	if extensions := uint32(f.Uint(4)); !c.Can(mysql.CLIENT_LONG_PASSWORD) {
		c.Extensions = extensions
	}
	c.Agent = f.Terminated()
	if c.Can(mysql.CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) {
		c.Proof = f.Counted()
	} else {
		c.Proof = f.Bytes(f.Uint(1))
	}
	if c.Can(mysql.CLIENT_CONNECT_WITH_DB) {
		c.Database = f.Terminated()
	}
	c.readPlugin(&f)
	c.ConnectorJ = bytes.Contains(f.Rest, []byte("MySQL Connector/J"))
	if f.Short {
		return c, ErrMalformed
	}
	return c, nil
}

// ParseChangeUser reads the body of COM_CHANGE_USER, for a session that logged in with c.
func ParseChangeUser(body []byte, c Credentials) (Credentials, *engine.Denial) {
	f := Fields{Rest: body}
	c.Agent = f.Terminated()
	c.Proof = f.Bytes(f.Uint(1))
	c.Database = f.Terminated()
	if len(f.Rest) >= 2 {
		c.Collation = uint16(f.Uint(2))
	}
	c.readPlugin(&f)
	if f.Short {
		return c, ErrMalformed
	}
	return c, nil
}

func (c *Credentials) readPlugin(f *Fields) {
	c.Plugin = mysql.AUTH_NATIVE_PASSWORD
	if c.Can(mysql.CLIENT_PLUGIN_AUTH) && len(f.Rest) > 0 {
		c.Plugin = f.Terminated()
	}
}

// Can reports whether the client has a capability.
func (c *Credentials) Can(capability uint32) bool { return c.Capabilities&capability != 0 }

// PluginKnown reports whether Proves can check the client's plugin.
func (c *Credentials) PluginKnown() bool {
	return c.Plugin == mysql.AUTH_NATIVE_PASSWORD || c.Plugin == mysql.AUTH_CACHING_SHA2_PASSWORD
}

// Proves checks the proof against a password. The proxy has the password itself, so
// caching_sha2_password needs no cache, and never the RSA exchange or the password in clear.
func (c *Credentials) Proves(password string, nonce []byte) bool {
	matches := func(want []byte) bool { return len(want) > 0 && subtle.ConstantTimeCompare(want, c.Proof) == 1 }
	if c.Plugin == mysql.AUTH_NATIVE_PASSWORD {
		return matches(mysql.CalcNativePassword(nonce, []byte(password)))
	}
	// After a switch of plugins PyMySQL takes the nonce's terminator for part of it.
	return matches(mysql.CalcCachingSha2Password(nonce, []byte(password))) ||
		matches(mysql.CalcCachingSha2Password(slices.Concat(nonce, []byte{0}), []byte(password)))
}
