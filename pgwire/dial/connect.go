package dial

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/internal/config"
)

const readOnlyDefault = "default_transaction_read_only"

// Options shape a session.
type Options struct {
	// Settings are a client's defaults for the session, on top of the URL's.
	Settings map[string]string
	// Optional are settings that the session does without if they are refused.
	Optional map[string]string
	// Wrap, if not nil, is a layer around each socket, beneath TLS.
	Wrap func(net.Conn) net.Conn
}

// Session is a database session whose transactions are read-only by default.
type Session struct {
	*pgconn.PgConn
	Identity
	// Restore is nil unless a pooler is in between. A reset then loses the session's defaults, the
	// read-only one included, and these statements put them back.
	Restore []string
	// HasOptional says that the optional settings were taken.
	HasOptional bool
}

// Connect logs in to the first of the upstream's hosts that is of the kind asked for.
func Connect(ctx context.Context, u config.Upstream, options Options) (session *Session, err error) {
	err = u.LogIn(ctx, func(ctx context.Context, host config.Upstream) (err error) {
		session, err = connectTo(ctx, host, options)
		return blame(err, options)
	})
	return session, err
}

// blame tells a refusal of the account, and one of a client's setting, from other failures.
func blame(err error, options Options) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || len(refusal.Code) != 5:
		return err
	// PgBouncer gives every error the same code.
	case refusal.Code[:2] == "28", strings.Contains(refusal.Message, "authentication failed"):
		return &config.RefusedError{Err: err}
	// CheckMyDatabase refuses an account that may not connect.
	case slices.Contains([]string{"22", "42", "55", "0A"}, refusal.Code[:2]) && len(options.Settings) > 0 && refusal.Routine != "CheckMyDatabase":
		return &config.SettingError{Err: err}
	}
	return err
}

func connectTo(ctx context.Context, u config.Upstream, options Options) (*Session, error) {
	login, err := Config(u)
	if err != nil {
		return nil, err
	}
	reuseScramKeys(login)
	if dialSocket := login.DialFunc; options.Wrap != nil {
		login.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialSocket(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return options.Wrap(conn), nil
		}
	}
	settings := login.RuntimeParams
	maps.Copy(settings, options.Settings)
	settings[readOnlyDefault], settings["standard_conforming_strings"] = "on", "on"

	s, bare := &Session{}, u.Logins.Pooled.Load()
	if !bare {
		err = s.startWithSettings(ctx, login, options.Optional, u.Logins)
		bare = refuses(err, "startup parameter") || refuses(err, "command-line option")
	}
	if bare {
		s.PgConn, err = pgconn.ConnectConfig(ctx, withoutSettings(login))
	}
	if err != nil {
		return nil, err
	}
	s.Identity, err = identify(ctx, s.PgConn)
	if err == nil {
		err = u.Accepts(s.Standby)
	}
	// A pooler makes up the process id that it gives at login.
	pooled := s.Backend != s.PID()
	if err == nil && (bare || pooled || s.ParameterStatus(readOnlyDefault) != "on") {
		u.Logins.Pooled.Store(pooled)
		err = s.settleBehindPooler(ctx, login, options.Optional)
	}
	if err != nil {
		s.Leave(ctx)
		return nil, err
	}
	return s, nil
}

func (s *Session) startWithSettings(ctx context.Context, login *pgconn.Config, optional map[string]string, logins *config.Logins) (err error) {
	if logins.OptionalRefused.Load() {
		s.PgConn, err = pgconn.ConnectConfig(ctx, login)
		return err
	}
	full := login.Copy()
	maps.Copy(full.RuntimeParams, optional)
	s.PgConn, err = pgconn.ConnectConfig(ctx, full)
	for name := range optional {
		if refuses(err, name) {
			s.PgConn, err = pgconn.ConnectConfig(ctx, login)
			logins.OptionalRefused.Store(err == nil)
			return err
		}
	}
	s.HasOptional = err == nil
	return err
}

func refuses(err error, what string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.Contains(refusal.Message, what)
}

// Leave ends the session.
func (s *Session) Leave(ctx context.Context) {
	if s.Restore != nil {
		_, _ = s.Conn().Write(DropBackend)
	}
	_ = s.Close(ctx)
}
