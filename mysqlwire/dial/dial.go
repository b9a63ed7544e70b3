// Package dial makes the proxy's own login to a MySQL server, and tells servers apart.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"writegate/internal/config"
	"writegate/internal/socket"
)

// errSecureTransportRequired is the server's refusal of plaintext under require_secure_transport.
const errSecureTransportRequired = 3159

// accountRefusals are the errors for a wrong or expired password, and for a locked or blocked account.
var accountRefusals = []uint16{mysql.ER_ACCESS_DENIED_ERROR, 1698, 1862, 3118, 3955, 4150, 4151}

var errNotMySQL = errors.New("the server does not speak MySQL's protocol")

// Connect logs in with utf8mb4, unless an option sets another collation. ctx covers the login only,
// and no deadline is left on the connection. Options may be applied more than once.
func Connect(ctx context.Context, u config.Upstream, options ...client.Option) (*client.Conn, error) {
	return ConnectThrough(ctx, u, func(conn net.Conn) net.Conn { return conn }, options...)
}

// ConnectThrough is Connect with a layer around the socket of each attempt, beneath TLS.
func ConnectThrough(ctx context.Context, u config.Upstream, layer func(net.Conn) net.Conn, options ...client.Option) (conn *client.Conn, err error) {
	err = u.LogIn(ctx, func(ctx context.Context, host config.Upstream) (err error) {
		conn, err = connectTo(ctx, host, layer, options)
		if refusal, ok := errors.AsType[*mysql.MyError](err); ok && slices.Contains(accountRefusals, refusal.Code) {
			return &config.RefusedError{Err: err}
		}
		if err != nil {
			return err
		}
		if err = checkRole(ctx, conn, host); err != nil {
			_ = conn.Quit()
			_ = conn.Close()
			conn = nil
		}
		return err
	})
	return conn, err
}

func checkRole(ctx context.Context, conn *client.Conn, host config.Upstream) error {
	if host.Role == config.AnyRole {
		return nil
	}
	raw := conn.Conn.Conn
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	readOnly, err := ReadOnly(conn)
	if !stop() {
		return ctx.Err()
	}
	return cmp.Or(err, host.Accepts(readOnly))
}

func connectTo(ctx context.Context, u config.Upstream, layer func(net.Conn) net.Conn, options []client.Option) (*client.Conn, error) {
	attempts, err := u.TLSAttempts()
	if err != nil {
		return nil, err
	}
	conn, err := logIn(ctx, u, attempts[0], layer, options)
	if err == nil || len(attempts) == 1 || attempts[0] == nil && !mayWantTLS(err) {
		return conn, err
	}
	if conn, secondErr := logIn(ctx, u, attempts[1], layer, options); secondErr == nil {
		return conn, nil
	} else if errors.Is(secondErr, errClearPassword) || errors.Is(secondErr, errSHA2Exchange) {
		return nil, secondErr
	}
	return nil, err
}

// mayWantTLS includes "access denied", which is all that an account with REQUIRE SSL is told.
func mayWantTLS(err error) bool {
	refusal, ok := errors.AsType[*mysql.MyError](err)
	return ok && (refusal.Code == mysql.ER_ACCESS_DENIED_ERROR || refusal.Code == errSecureTransportRequired)
}

func logIn(ctx context.Context, u config.Upstream, secure *tls.Config, layer func(net.Conn) net.Conn, options []client.Option) (conn *client.Conn, err error) {
	network, address := u.Network()
	raw, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	raw = layer(socket.Wrap(raw))
	// The library heeds ctx only while it dials, and indexes the greeting without checking its length.
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer func() {
		if recover() != nil {
			err = errNotMySQL
		}
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			_ = raw.Close()
			conn, err = nil, fmt.Errorf("cannot log in to %s: %w", u, err)
		}
	}()
	defaults := func(c *client.Conn) error {
		// The library's default collation is unknown to MariaDB, which then falls back to latin1.
		return c.SetCollation("utf8mb4_general_ci")
	}
	login := &checkedLogin{Conn: raw, rule: passwordRuleFor(u, secure), tls: secure}
	if secure != nil {
		// Inside TLS, as on a Unix socket, the server expects a password with no further encryption.
		network = "unix"
	}
	dialed := func(context.Context, string, string) (net.Conn, error) { return login, nil }
	conn, err = client.ConnectWithDialer(ctx, network, address, u.User, u.Password, u.Database, dialed,
		append([]client.Option{defaults}, options...)...)
	if err != nil {
		return nil, cmp.Or(login.failure, err)
	}
	conn.Conn.Conn = login.Conn
	return conn, nil
}
