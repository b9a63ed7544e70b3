package config

import (
	"crypto/tls"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUpstreamPasswords(t *testing.T) {
	for typed, want := range map[string]string{
		"p@ss": "p@ss", "p#ss": "p#ss", "p$ss": "p$ss", "p:s/s?": "p:s/s?", "12#@3": "12#@3", "a+b c": "a+b c",
		"p%40s%25": "p@s%", "Zm9v/YmFy+cQ==": "Zm9v/YmFy+cQ==", "": "",
	} {
		u, err := ParseUpstream("postgres://gate:" + typed + "@db.internal:5433/shop?sslmode=require")
		require.NoError(t, err, typed)
		assert.Equal(t, want, u.Password)
		assert.Equal(t, "postgres://gate@db.internal:5433/shop", u.String())
	}
}

func TestUpstreamAddresses(t *testing.T) {
	for url, want := range map[string][3]string{
		"POSTGRESQL://u@[::1]":                    {"tcp", "[::1]:5432", "allow"},
		" mariadb://u@localhost/d/ ":              {"tcp", "localhost:3306", "allow"},
		"mysql://u@server:p@10.0.0.1/d":           {"tcp", "10.0.0.1:3306", "verify-full"},
		"postgres://u@h/d?sslmode=disable":        {"tcp", "h:5432", "disable"},
		"postgres://u@/d?host=/run/postgresql":    {"unix", "/run/postgresql/.s.PGSQL.5432", "disable"},
		"mysql://u@/d?socket=/run/mysqld/my.sock": {"unix", "/run/mysqld/my.sock", "disable"},
	} {
		u, err := ParseUpstream(url)
		require.NoError(t, err, url)
		network, address := u.Network()
		assert.Equal(t, want, [3]string{network, address, u.SSLMode()})
	}
}

func TestBadUpstreamsKeepThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"host=h password=hunter2":                        "must start with",
		"postgres://u:hunter2/d":                         "needs a user",
		"postgres://:hunter2@h/d":                        "needs a user",
		"postgres://u:hunter2%@h/d":                      "write it as %25",
		"postgres://u:hunter2@h:port/d":                  "a host, an optional port",
		"postgres://u:hunter2@h:70000/d":                 "port must be",
		"postgres://u:hunter2@a,/d":                      "needs a host",
		"postgres://u:hunter2@/d":                        "needs a host",
		"postgres://u:hunter2@h/d?application_name=a@b":  "write @ as %40",
		"postgres://u:hunter2@h/d?sslmod=disable":        "unknown parameter sslmod;",
		"postgres://u@h/d?password=hunter2":              "unknown parameter password;",
		"postgres://u:hunter2@h/d?sslmode=on":            "sslmode must be",
		"postgres://u@h/d?sslmode=require&sslmode=allow": "sslmode must have one value",
		"postgres://u:hunter2@h/d?sslrootcert=/no/such":  "cannot read sslrootcert",
		"postgres://u:hunter2@h/d?sslcert=c.pem":         "both sslcert and sslkey",
		"postgres://u:hunter2@h/d?connect_timeout=5s":    "number of seconds",
		"mysql://u:hunter2@tcp(h:3306)/d":                "a host",
		"mysql://u:hunter2@h":                            "needs a database",
		"mysql://u:hunter2@h/d?application_name=a":       "unknown parameter application_name;",
	} {
		_, err := ParseUpstream(url)
		if assert.ErrorContains(t, err, want, url) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestUpstreamCertificatesAreVerified(t *testing.T) {
	server, stranger := &Config{StateDir: t.TempDir(), ConsoleURL: "https://db.example.com"}, &Config{StateDir: t.TempDir()}
	pair, err := server.Certificate()
	require.NoError(t, err)
	_, err = stranger.Certificate()
	require.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}})
	require.NoError(t, err)
	serve(t, listener, func(conn net.Conn) { _, _ = conn.Write([]byte("hello")) })

	right, wrong := "sslrootcert="+filepath.Join(server.StateDir, CertFile), "sslrootcert="+filepath.Join(stranger.StateDir, CertFile)
	for place, accepted := range map[string]bool{
		"db.example.com/d":                                false,
		"db.example.com/d?" + right:                       true,
		"db.example.com/d?" + wrong:                       false,
		"other.example.com/d?" + right:                    false,
		"other.example.com/d?sslmode=verify-ca&" + right:  true,
		"other.example.com/d?sslmode=verify-ca&" + wrong:  false,
		"db.example.com/d?sslmode=require":                true,
		"db.example.com/d?sslmode=require&" + wrong:       false,
		"localhost/d?" + wrong:                            false,
		"db.example.com/d?sslrootcert=" + systemRoots:     false,
		"db.example.com/d?sslmode=verify-full&" + right:   true,
		"else.example.com/d?sslmode=verify-full&" + right: false,
	} {
		u, err := ParseUpstream("mysql://u@" + place)
		require.NoError(t, err)
		attempts, err := u.TLSAttempts()
		require.NoError(t, err)
		require.Len(t, attempts, 1, "no fallback to plaintext")
		conn, err := tls.Dial("tcp", listener.Addr().String(), attempts[0])
		if assert.Equal(t, accepted, err == nil, "%s: %v", place, err) && accepted {
			_ = conn.Close()
		}
	}
}

func serve(t *testing.T, listener net.Listener, handle func(net.Conn)) {
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			handle(conn)
			_ = conn.Close()
		}
	}()
}
