package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

var idleTable = &table{
	title: "Idle sessions",
	note: "A fresh writegate's resident memory before and after the sessions log in and run one query each. " +
		"PostgreSQL's end of them is scripted; MySQL's is the real server.",
	columns: []string{"Sessions", "MB: before / after", "KB a session", "CPU while idle, % of a core"},
}

func idleScenarios() (all []scenario) {
	for _, dialect := range testdb.Dialects {
		all = append(all, scenario{string(dialect) + "/idle", idleTable, func(ctx context.Context, b *bench) ([][]string, error) {
			r, err := b.rig(ctx, dialect)
			if err != nil {
				return nil, err
			}
			upstream := r.db.URL
			if dialect == classify.Postgres {
				script, err := startScriptedPostgres(ctx, r.db)
				if err != nil {
					return nil, err
				}
				defer script.Close()
				upstream = testdb.URL(dialect, testdb.User, testdb.Password, script.Addr().String(), r.db.Name) + "?sslmode=disable"
			}
			p, stop, err := b.startWritegate(r.db,
				lab.Set("connections.shop.upstream", upstream), lab.Set("connections.shop.max_sessions", b.idleCount+1))
			if err != nil {
				return nil, err
			}
			defer stop()
			return b.idle(ctx, p)
		}})
	}
	return all
}

func (b *bench) idle(ctx context.Context, p *path) ([][]string, error) {
	pool, err := testdb.Open(p.url() + lab.Pick(p.db.Dialect, "&default_query_exec_mode=simple_protocol&application_name="+scriptedName, ""))
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	// The first session is not counted: it makes the proxy load what all sessions share.
	var before float64
	for i := range b.idleCount + 1 {
		session, err := pool.Conn(ctx)
		if err != nil {
			return nil, fmt.Errorf("session %d: %w", i, err)
		}
		defer session.Close()
		if _, err := session.ExecContext(ctx, "SELECT 1"); err != nil {
			return nil, err
		}
		if i == 0 {
			if _, before, err = p.usage(); err != nil {
				return nil, err
			}
		}
	}
	cpu, err := p.cpuFor(func() error {
		time.Sleep(time.Duration(b.seconds) * time.Second)
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	_, after, err := p.usage()
	return [][]string{{
		strconv.Itoa(b.idleCount), fmt.Sprintf("%.0f / %.0f", before/1e6, after/1e6),
		fmt.Sprintf("%.0f", (after-before)/1e3/float64(b.idleCount)), fmt.Sprintf("%.1f", 100*cpu/float64(b.seconds)),
	}}, err
}
