package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"writegate/classify"
	"writegate/internal/operator/control"
	"writegate/internal/testdb"
	"writegate/locks"
	"writegate/test/lab"
)

// tablesAtOnce keeps a transaction that makes tables within PostgreSQL's room for locks.
const tablesAtOnce = 500

// site is a durable server with many tables, and a writegate in front of it.
type site struct {
	rig
	size            *size
	binary          string
	direct, proxied *path
	operator        *control.Client
	// durableWrite is the time of a direct write of one row, in milliseconds.
	durableWrite float64
	// serial differs for each step.
	serial int
}

// site gives the one site that runs at a time, so that none has the idle work of another in its figures.
func (b *bench) site(ctx context.Context, dialect classify.Dialect, size *size) (_ *site, err error) {
	if s := b.current; s != nil && s.db.Dialect == dialect && s.size == size {
		return s, nil
	}
	b.closeSite()
	s := &site{size: size, binary: b.binary}
	b.current = s
	defer func() {
		if err != nil {
			b.closeSite()
		}
	}()
	server, err := testdb.NewServer(dialect, testdb.Options{Args: lab.Pick(dialect,
		[]string{"--fsync=on", "--full_page_writes=on"}, []string{"--innodb-flush-log-at-trx-commit=1"})})
	if err != nil {
		return nil, err
	}
	s.cleanup = append(s.cleanup, server.Close)
	if s.db, err = server.Create("shop"); err != nil {
		return nil, err
	}
	s.cleanup = append(s.cleanup, func() { s.db.SQL.Close() })
	if err := s.fill(ctx); err != nil {
		return nil, err
	}
	proxy, err := lab.Prepare(b.binary, s.db)
	if err != nil {
		return nil, err
	}
	s.cleanup = append(s.cleanup, proxy.Close)
	if err := proxy.Launch(); err != nil {
		return nil, err
	}
	s.direct = &path{name: "direct", addr: server.Addr, user: testdb.User, password: testdb.Password, db: s.db}
	s.proxied = &path{name: "writegate", addr: proxy.Addr, user: lab.Agent, password: lab.Password, db: s.db, proxy: proxy.Process}
	s.operator = control.NewClient(proxy.Socket, lab.Token)

	// A session that stays keeps the catalog loaded, as any other agent would.
	resident, err := s.connect(ctx, s.proxied)
	if err != nil {
		return nil, err
	}
	s.cleanup = append(s.cleanup, func() { _ = resident.close() })
	if err := resident.run(ctx, lab.CountNotes); err != nil {
		return nil, err
	}
	times, err := s.repeat(ctx, s.direct, statement(writeOneRow))
	s.durableWrite = typical(times)
	return s, err
}

func (b *bench) closeSite() {
	if b.current != nil {
		b.current.close()
		b.current = nil
	}
}

// fill makes the tables, without waiting for the disk.
func (s *site) fill(ctx context.Context) error {
	dialect := s.db.Dialect
	scripts := []string{
		"CREATE TABLE counters (id int PRIMARY KEY, n bigint NOT NULL); INSERT INTO counters VALUES (1, 0), (2, 0)",
		"CREATE FUNCTION bump() RETURNS int " + lab.Pick(dialect,
			"LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'UPDATE counters SET n = n + 1 WHERE id = ' || 2; RETURN 1; END $$",
			"DETERMINISTIC BEGIN UPDATE counters SET n = n + 1 WHERE id = 2; RETURN 1; END"),
		"CREATE PROCEDURE call_bump() " + lab.Pick(dialect, "LANGUAGE sql AS 'SELECT bump()'", "DO bump()"),
		lab.Pick(dialect, "SELECT 1", "SET GLOBAL innodb_flush_log_at_trx_commit = 0, GLOBAL innodb_file_per_table = 0"),
	}
	for first := 0; first < s.size.tables; first += tablesAtOnce {
		var script strings.Builder
		for n := first; n < first+tablesAtOnce; n++ {
			fmt.Fprintf(&script, "CREATE TABLE filler_%d (id int, n int);", n)
		}
		scripts = append(scripts, script.String())
	}
	scripts = append(scripts, lab.Pick(dialect, []string{"ANALYZE pg_class, pg_type, pg_attribute, pg_depend", "CHECKPOINT"},
		[]string{"SET GLOBAL innodb_flush_log_at_trx_commit = 1, GLOBAL innodb_file_per_table = 1"})...)
	for _, script := range scripts {
		if _, err := s.db.SQL.ExecContext(ctx, script); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) setMode(ctx context.Context, mode locks.Mode) error {
	_, err := s.operator.Lock(ctx, lab.Connection)
	if err == nil && mode != "" {
		_, err = s.operator.Unlock(ctx, lab.Connection, mode, time.Hour)
	}
	return err
}

// agent is one session on a path.
type agent struct {
	site *site
	path *path
	pool *sql.DB
	conn *sql.Conn
	// tools is the agent's MCP server, once a task has started it.
	tools *toolServer
}

func (s *site) connect(ctx context.Context, p *path) (*agent, error) {
	// With this mode pgx sends each statement in one round trip, as it does a cached one.
	pool, err := testdb.Open(p.url() + lab.Pick(p.db.Dialect, "&default_query_exec_mode=exec", ""))
	if err != nil {
		return nil, err
	}
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &agent{site: s, path: p, pool: pool, conn: conn}, nil
}

func (a *agent) close() error { return errors.Join(a.tools.close(), a.conn.Close(), a.pool.Close()) }

func (a *agent) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := a.conn.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%.80s: %w", statement, err)
		}
	}
	return nil
}
