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
)

// cause is a kind of refusal, known by words of its message.
type cause struct {
	words, name string
	// harmful says that such a query does more than read, although a read-only transaction allows it.
	harmful bool
}

// causes are tried in order. Any other refusal counts as that of a harmless query.
var causes = []cause{
	{"runs dynamic SQL", "A PL/pgSQL function runs dynamic SQL", false},
	{"is written in the language", "A function is written in C or another language", false},
	{"runs a query that the proxy cannot see", "A built-in runs a query that the proxy cannot see", false},
	{"passwords", "Reads a catalog that holds passwords", true},
	{"the server's files", "Uses the server's files", true},
	{"rewrites part of an index", "Changes an index, a large object or statistics", true},
	{"changes a large object", "Changes an index, a large object or statistics", true},
	{"changes the system's tables or statistics", "Changes an index, a large object or statistics", true},
	{"takes a lock", "Takes locks, or signals other sessions", true},
	{"sends a notification", "Takes locks, or signals other sessions", true},
	{"acts on another session", "Takes locks, or signals other sessions", true},
}

func causeOf(message string) cause {
	for _, c := range causes {
		if strings.Contains(message, c.words) {
			return cause{name: c.name, harmful: c.harmful}
		}
	}
	return cause{name: "Another cause"}
}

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

	count := refusalCount{causes: map[cause]int{}}
	for _, name := range names {
		if !s.cases.MatchString(name) {
			continue
		}
		if err := count.addFile(ctx, g.file(name), directEndpoint(db), at); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	list := filepath.Join(s.diffs, "refusals.txt")
	count.print()
	fmt.Println("The refused queries are listed in", list)
	return writeFile(list, count.list)
}

type refusalCount struct {
	// queries counts those that succeed directly.
	queries int
	causes  map[cause]int
	list    []byte
}

func (c *refusalCount) print() {
	harmless, refused := c.queries, 0
	for cause, n := range c.causes {
		if cause.harmful {
			harmless -= n
		} else {
			refused += n
		}
	}
	share := func(n int) float64 { return 100 * float64(n) / float64(max(harmless, 1)) }
	fmt.Printf("%d queries succeed directly in a read-only transaction, and %d of them are harmless.\n", c.queries, harmless)
	fmt.Printf("A locked connection refuses %d of the harmless ones (%.2f%%).\n", refused, share(refused))
	byCount := func(a, b cause) int { return cmp.Or(c.causes[b]-c.causes[a], cmp.Compare(a.name, b.name)) }
	for _, cause := range slices.SortedFunc(maps.Keys(c.causes), byCount) {
		if n := c.causes[cause]; cause.harmful {
			fmt.Printf("%6d  not harmless  %s\n", n, cause.name)
		} else {
			fmt.Printf("%6d  %11.2f%%  %s\n", n, share(n), cause.name)
		}
	}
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
		c.queries++
		if failure, err = locked.try(ctx, query); err != nil {
			return err
		}
		if failure != nil && strings.HasPrefix(failure.Message, "writegate:") {
			c.causes[causeOf(failure.Message)]++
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
