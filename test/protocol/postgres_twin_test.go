package protocol

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

var twinRequests = flag.Int("twin.requests", 1500, "requests that each PostgreSQL twin test sends")

var (
	twinReads = []string{
		"SELECT count(*), max(body) FROM notes", "SELECT id FROM orders ORDER BY id", "SELECT 1/0", "SELECT 'é', nope FROM notes", "",
		"SHOW work_mem", "SET work_mem = '5MB'", "RESET work_mem", "SELECT set_config('work_mem', '6MB', true)",
		"COPY (SELECT 1) TO STDOUT",
	}
	twinControls = []string{"BEGIN", "BEGIN", "COMMIT", "COMMIT", "ROLLBACK", "ROLLBACK"}
	twinMarks    = []string{"SAVEPOINT a", "RELEASE a", "ROLLBACK TO a", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN"}
	twinWrites   = []string{
		"INSERT INTO notes (id, body) SELECT count(*) + 1, 'n' || count(*) FROM notes RETURNING body",
		"UPDATE orders SET total = total + 1 WHERE id < 4 RETURNING total",
		"INSERT INTO customers VALUES (1, 'twice')",
		"DELETE FROM notes WHERE id = (SELECT max(id) FROM notes)",
	}
)

// twinScript makes requests, each ending in one Sync or Query.
type twinScript struct {
	*rand.Rand
	statements []string
	// spoiled says that the unnamed statement must not be used again: it may have
	// outlived a Query that the proxy answered itself.
	spoiled bool
}

func (s *twinScript) pick(from ...string) string { return from[s.IntN(len(from))] }

func (s *twinScript) request() (messages pgMessages) {
	if s.spoiled {
		messages = pgMessages{&pgproto3.Close{ObjectType: 'S'}}
	}
	s.spoiled = true
	switch s.IntN(10) {
	case 0:
		return pgMessages{&pgproto3.Query{String: s.pick(twinMarks...)}}
	case 1:
		return pgBatch(s.pick(twinMarks...))
	case 2, 3, 4:
		texts := make([]string, 1+s.IntN(4))
		for i := range texts {
			texts[i] = s.pick(s.statements...)
		}
		return pgMessages{&pgproto3.Query{String: strings.Join(texts, "; ")}}
	}
	s.spoiled = false
	for range 1 + s.IntN(4) {
		name, portal := s.pick("", "", "s", "t"), s.pick("", "", "p")
		if name != "" && s.IntN(3) > 0 {
			messages = append(messages, &pgproto3.Close{ObjectType: 'S', Name: name})
		}
		if s.IntN(5) > 0 {
			messages = append(messages, &pgproto3.Parse{Name: name, Query: s.pick(s.statements...)})
		}
		if s.IntN(4) == 0 {
			messages = append(messages, &pgproto3.Describe{ObjectType: 'S', Name: name})
		}
		if s.IntN(6) == 0 {
			continue
		}
		messages = append(messages, &pgproto3.Close{ObjectType: 'P', Name: portal},
			&pgproto3.Bind{PreparedStatement: name, DestinationPortal: portal}, &pgproto3.Execute{Portal: portal, MaxRows: uint32(s.IntN(2) * 100)})
	}
	return append(messages, &pgproto3.Sync{})
}

// A session through the proxy gets the replies, and leaves the data, that a direct one does.
func TestPostgresTwin(t *testing.T) {
	reads := slices.Concat(twinReads, twinControls, twinMarks)
	for name, story := range map[string]struct {
		statements []string
		flags      []string
		options    []lab.Option
	}{
		"locked reads":     {statements: reads},
		"lifted reads":     {statements: reads, flags: []string{"--mode", "supervised"}},
		"permitted writes": {statements: append(append(twinWrites, twinWrites...), reads...), flags: []string{"--mode", "full-access"}},
		"bounded writes": {statements: append(append(twinWrites, twinWrites...), reads...), flags: []string{"--mode", "full-access"},
			options: []lab.Option{lab.Set("approvals.max_rows", 1000)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, twin := lab.Start(t, classify.Postgres, story.options...), testdb.New(t, classify.Postgres)
			if story.flags != nil {
				p.Unlock(t, story.flags...)
			}
			proxied, direct := pgDial(t, p.URL(lab.Agent)), pgDial(t, twin.URL)
			script := twinScript{Rand: rand.New(rand.NewPCG(1, uint64(len(name)))), statements: story.statements}
			var history []string
			failed := false
			for sent := 0; sent < *twinRequests; {
				var burst pgMessages
				n := 1 + script.IntN(3)
				for range n {
					burst = append(burst, script.request()...)
				}
				for _, message := range burst {
					history = append(history, fmt.Sprintf("%T%+v", message, message))
				}
				direct.send(t, burst...)
				proxied.send(t, burst...)
				for range n {
					want := direct.until(t, "Ready")
					history = append(history, fmt.Sprint("  -> ", want))
					history = history[max(0, len(history)-60):]
					got := proxied.until(t, "Ready")
					// A failed transaction refuses a write before the server can say that its statement is gone.
					if i := slices.Index(got, "Error 25P02"); failed && i >= 0 && slices.Index(want, "Error 26000") == i {
						got[i] = want[i]
					}
					require.Equal(t, want, got, "%s\nlast errors: %q", strings.Join(history, "\n"), proxied.errors[max(0, len(proxied.errors)-2):])
					failed = slices.Contains(want, "Ready E")
				}
				sent += n
			}
			require.Equal(t, direct.query(t, "COMMIT"), proxied.query(t, "COMMIT"))
			const data = "SELECT (SELECT sum(total) FROM orders) || coalesce(string_agg(body, ',' ORDER BY id), '') FROM notes"
			require.Equal(t, twin.Value(t, data), p.DB.Value(t, data))
		})
	}
}
