package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"writegate/classify"
	"writegate/internal/testdb"
)

var (
	// queryText finds the queries of a regression file. What it takes wrongly fails directly, and is not counted.
	queryText = regexp.MustCompile(`(?ims)^((?:select|with|values|table)\b.*?);[ \t]*(?:--[^\n]*)?$`)
	// particulars are the parts of a refusal that name an object or a request.
	particulars = regexp.MustCompile(`[\w."$]+\(\)|"[^"]*"|\b(view|table|type|domain|operator|setting) [^ ,;]+`)
)

// countRefusals runs the regression files directly. On the database that they leave, it takes their queries
// that succeed in a read-only transaction, and counts those that a locked connection refuses, by cause.
func countRefusals(ctx context.Context, s *settings) error {
	g, err := newRegress(ctx, s)
	if err != nil {
		return err
	}
	server, err := testdb.NewServer(classify.Postgres, testdb.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	names := slices.Concat(g.groups...)
	db, err := g.runOn(ctx, server, route{jobs: s.jobs}, names, func(string, result) error { return nil })
	if err != nil {
		return err
	}
	proxy, at, err := startLocked(s.binary, db)
	if err != nil {
		return err
	}
	defer proxy.Close()

	count := refusalCount{causes: map[string]int{}}
	for _, name := range names {
		if !s.cases.MatchString(name) {
			continue
		}
		if err := count.addFile(ctx, g.file(name), directEndpoint(db), at); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	list := filepath.Join(s.diffs, "refusals.txt")
	fmt.Printf("%d queries succeed directly in a read-only transaction. A locked connection refuses %d, listed in %s.\n",
		count.reads, count.refused, list)
	byCount := func(a, b string) int { return cmp.Or(count.causes[b]-count.causes[a], cmp.Compare(a, b)) }
	for _, cause := range slices.SortedFunc(maps.Keys(count.causes), byCount) {
		fmt.Printf("%6d  %s\n", count.causes[cause], cause)
	}
	return writeFile(list, count.list)
}

type refusalCount struct {
	reads, refused int
	causes         map[string]int
	list           []byte
}

func (c *refusalCount) addFile(ctx context.Context, file string, directAt, lockedAt endpoint) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	direct, locked := &reader{at: directAt}, &reader{at: lockedAt}
	defer direct.close()
	defer locked.close()
	for _, match := range queryText.FindAllStringSubmatch(string(text), -1) {
		query := match[1]
		failure, err := direct.try(ctx, query)
		if err != nil {
			return err
		}
		if failure != nil {
			continue
		}
		c.reads++
		if failure, err = locked.try(ctx, query); err != nil {
			return err
		}
		if failure != nil && strings.HasPrefix(failure.Message, "writegate:") {
			c.refused++
			c.causes[particulars.ReplaceAllString(failure.Message, "${1}…")]++
			c.list = fmt.Appendf(c.list, "-- %s: %s\n%s;\n\n", filepath.Base(file), failure.Message, query)
		}
	}
	return nil
}

// reader is a session that logs in again if a query has ended it.
type reader struct {
	at   endpoint
	conn *pgconn.PgConn
}

// try runs a query in a read-only transaction of its own. failure is the error that answered it, if any.
func (r *reader) try(ctx context.Context, query string) (failure *pgconn.PgError, err error) {
	if r.conn == nil || r.conn.IsClosed() {
		if r.conn, err = pgconn.Connect(ctx, r.at.postgresURL()+"&statement_timeout=5s"); err != nil {
			return nil, err
		}
	}
	if err := r.conn.Exec(ctx, "BEGIN READ ONLY").Close(); err != nil {
		return nil, err
	}
	// The extended protocol takes only one statement, so the text cannot leave the transaction.
	_, err = r.conn.ExecParams(ctx, query, nil, nil, nil, nil).Close()
	failure, answered := errors.AsType[*pgconn.PgError](err)
	if err != nil && !answered {
		return nil, err
	}
	if r.conn.IsClosed() {
		return failure, nil
	}
	return failure, r.conn.Exec(ctx, "ROLLBACK").Close()
}

func (r *reader) close() {
	if r.conn != nil {
		r.conn.Close(context.Background())
	}
}
