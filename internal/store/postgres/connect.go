package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"writegate/internal/config"
	"writegate/pgwire/dial"
)

// schema holds all of the store's tables.
const schema = "writegate"

//go:embed migrations/*.sql
var migrations embed.FS

var errNewer = errors.New("the store was set up by a newer writegate")

var sessionSettings = map[string]string{
	"application_name": "writegate store", "search_path": schema, "client_encoding": "UTF8",
	"synchronous_commit": "on", "default_transaction_isolation": "read committed",
	// A frozen proxy gives up its row locks before its lease runs out.
	"idle_in_transaction_session_timeout": "4s",
}

// logIn tries the store's hosts until one that takes writes lets attempt in.
func logIn(ctx context.Context, u config.Upstream, attempt func(context.Context, *pgx.ConnConfig) error) error {
	return u.LogIn(ctx, func(ctx context.Context, host config.Upstream) error {
		login, err := dial.Config(host)
		if err != nil {
			return err
		}
		maps.Copy(login.RuntimeParams, sessionSettings)
		login.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
		whole, err := pgx.ParseConfig("sslmode=disable") // only pgx's own defaults are kept
		if err != nil {
			return err
		}
		whole.Config = *login
		return attempt(ctx, whole)
	})
}

type connector struct{ upstream config.Upstream }

func (c connector) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

func (c connector) Connect(ctx context.Context) (conn driver.Conn, err error) {
	err = logIn(ctx, c.upstream, func(ctx context.Context, login *pgx.ConnConfig) (err error) {
		conn, err = stdlib.GetConnector(*login).Connect(ctx)
		return err
	})
	return conn, err
}

func openPool(u config.Upstream, size int) *sql.DB {
	db := sql.OpenDB(connector{u})
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	return db
}

// migrate brings the tables up to date. Proxies that start together take turns.
func migrate(ctx context.Context, db *sql.DB) error {
	const exists = "SELECT to_regnamespace('" + schema + "') IS NOT NULL"
	var made bool
	if err := db.QueryRowContext(ctx, exists).Scan(&made); err != nil {
		return err
	}
	if !made {
		if _, err := db.ExecContext(ctx, "SELECT pg_advisory_xact_lock(0, 0); CREATE SCHEMA IF NOT EXISTS "+schema); err != nil {
			return err
		}
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	turns, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithSessionLocker(turns))
	if err != nil {
		return err
	}
	current, latest, err := provider.GetVersions(ctx)
	switch {
	case err == nil && current > latest:
		return fmt.Errorf("%w: it has version %d, and this one reads %d", errNewer, current, latest)
	case err != nil || current < latest:
		_, err = provider.Up(ctx)
	}
	return err
}

// SameServer reports whether two addresses are found to lead to one running server.
func SameServer(ctx context.Context, a, b config.Upstream) bool {
	started := func(u config.Upstream) string {
		u.Logins = config.NewLogins(func() {})
		session, err := dial.Connect(ctx, u, dial.Options{})
		if err != nil {
			return ""
		}
		defer session.Leave(ctx)
		_, start, _ := strings.Cut(session.Server, "/")
		return start
	}
	start := started(a)
	return start != "" && start == started(b)
}

// Inspect says why a store could not be used, if it could not. It changes nothing.
func Inspect(ctx context.Context, upstream config.Upstream) (err error) {
	db := openPool(upstream, 1)
	defer func() { err = errors.Join(err, db.Close()) }()
	var mayCreate bool
	err = db.QueryRowContext(ctx, `SELECT coalesce(has_schema_privilege(to_regnamespace($1), 'CREATE'),
		has_database_privilege(current_database(), 'CREATE'))`, schema).Scan(&mayCreate)
	if err == nil && !mayCreate {
		return errors.New("the account may not create the store's tables; make it the owner of the database")
	}
	return err
}
