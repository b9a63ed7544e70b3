package dial

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/internal/config"
)

const askedPassword = "the-upstream-password"

// asking is a server's side of a login: the plugin in its greeting, and its reply to the client's answer.
type asking struct{ plugin, request string }

var (
	asksInClear    = asking{"mysql_native_password", "\xfemysql_clear_password\x00"}
	asksInFull     = asking{"caching_sha2_password", "\x01\x04"}
	asksForSHA256  = asking{"mysql_native_password", "\xfesha256_password\x0001234567890123456789\x00"}
	greetsInSHA256 = asking{"sha256_password", "\x00\x00\x00\x02\x00\x00\x00"}
)

// serve plays the login, and gives all that the client sent.
func (a asking) serve(conn net.Conn, secure *tls.Config) (heard []byte) {
	defer conn.Close()
	var seq byte
	send := func(payload string) {
		_, _ = conn.Write(slices.Concat([]byte{byte(len(payload)), 0, 0, seq}, []byte(payload)))
	}
	receive := func() {
		header := make([]byte, packetHeaderSize)
		_, _ = io.ReadFull(conn, header)
		payload := make([]byte, int(header[0])|int(header[1])<<8)
		_, _ = io.ReadFull(conn, payload)
		heard, seq = append(heard, payload...), header[3]+1
	}
	send("\x0a9.6.0\x00\x01\x00\x00\x0001234567\x00\xff\xff\x2d\x02\x00\x0f\x00\x15" + string(make([]byte, 10)) + "890123456789\x00" + a.plugin + "\x00")
	if receive(); secure != nil && len(heard) == tlsRequestSize {
		conn = tls.Server(conn, secure)
		receive()
	}
	send(a.request)
	receive()
	return heard
}

func TestMySQLPasswordGoesOnlyToATrustedServer(t *testing.T) {
	web := httptest.NewTLSServer(nil)
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	verified, unverified := &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}, &tls.Config{InsecureSkipVerify: true}

	for name, c := range map[string]struct {
		asking
		client *tls.Config
		want   error
	}{
		"clear, no TLS":         {asksInClear, nil, errClearPassword},
		"clear, unverified TLS": {asksInClear, unverified, errClearPassword},
		"clear, verified TLS":   {asksInClear, verified, nil},
		"full, on loopback":     {asksInFull, unverified, nil},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		heard := make(chan []byte, 1)
		go func() {
			defer listener.Close()
			if conn, err := listener.Accept(); err == nil {
				heard <- c.serve(conn, &tls.Config{Certificates: web.TLS.Certificates})
			}
		}()
		u, err := config.ParseUpstream("mysql://u:" + askedPassword + "@" + listener.Addr().String() + "/shop")
		require.NoError(t, err)
		_, err = logIn(t.Context(), u, c.client, func(conn net.Conn) net.Conn { return conn }, nil)
		if c.want == nil {
			assert.Contains(t, string(<-heard), askedPassword, name)
		} else {
			assert.ErrorIs(t, err, c.want, name)
			assert.NotContains(t, string(<-heard), askedPassword, name)
		}
	}
}

func TestMySQLLoginStopsAtEveryRequestForThePassword(t *testing.T) {
	for _, a := range []asking{asksInFull, asksForSHA256, greetsInSHA256} {
		near, far := net.Pipe()
		go a.serve(far, nil)
		login := &checkedLogin{Conn: near, rule: proofsOnly}
		_, err := login.Read(make([]byte, 1024))
		if err == nil {
			_, err = login.Write([]byte{1, 0, 0, 1, 0})
			require.NoError(t, err)
			_, err = login.Read(make([]byte, 1024))
		}
		assert.ErrorIs(t, err, errSHA2Exchange, a.request)
		near.Close()
	}
}

func TestMySQLPasswordRules(t *testing.T) {
	for place, want := range map[string]passwordRule{
		"db.internal/shop":                 anyRequest,
		"/shop?socket=/run/mysql.sock":     anyRequest,
		"127.0.0.1/shop":                   sha2Exchange,
		"db.internal/shop?sslmode=require": proofsOnly,
		"db.internal/shop?sslmode=disable": proofsOnly,
		"db.internal/shop?sslmode=disable&allowPublicKeyRetrieval=true": sha2Exchange,
	} {
		u, err := config.ParseUpstream("mysql://u:p@" + place)
		require.NoError(t, err)
		attempts, err := u.TLSAttempts()
		require.NoError(t, err)
		assert.Equal(t, want, passwordRuleFor(u, attempts[0]), place)
	}
}
