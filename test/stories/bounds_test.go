package stories

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// boundCard waits until the one pending card has all its numbers.
func boundCard(t *testing.T, p *lab.Proxy) (card activity.Entry) {
	t.Helper()
	lab.Until(t, "the count to end", func() bool {
		card = p.Card(t)
		return !card.Counting
	})
	return card
}

// boundAsks requires a call to make a card, and rejects it.
func boundAsks(t *testing.T, p *lab.Proxy, call *lab.Call) {
	t.Helper()
	p.Reject(t, p.Card(t).ID)
	call.Denied(t, engine.Rejected)
}

func TestBoundOfAModeCostsOneCard(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		impactAddNotes(t, p, 1500)
		p.Unlock(t, "--mode", "auto-accept-edits")
		const sweep = "DELETE FROM notes WHERE body = 'old'"
		assert.Regexp(t, `1500 rows.*1000`, p.Connect(t).Go(sweep).Denied(t, engine.Rejected))
		boundAsks(t, p, p.Connect(t).Go(sweep))

		write := p.Connect(t).Go(sweep + " /* again */")
		card := boundCard(t, p)
		assert.Contains(t, strings.Join(card.Warnings, " "), "1,500 rows")
		assert.Contains(t, p.Run(t, "approve", card.ID), "rolled back if it touches more than 1,650 rows")
		assert.EqualValues(t, 1500, write.Succeeds(t))
		assert.Zero(t, p.Connect(t).Exec(t, sweep), "it runs by the mode again")
	})
}

func TestBoundOfAWrongNumberIsTheMeasuredOneNextTime(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		impactAddNotes(t, p, 200)
		p.Unlock(t)
		send := func() *lab.Call {
			return lab.Connect(t, lab.WithQuery(p.URL(lab.Agent), lab.Pick(dialect, "default_query_exec_mode=simple_protocol", "multiStatements=true"))).
				Go("UPDATE customers SET name = 'old' WHERE id = 1; DELETE FROM notes WHERE body IN (SELECT name FROM customers)")
		}
		write := send()
		p.Approve(t, boundCard(t, p).ID)
		assert.Contains(t, write.Denied(t, engine.Rejected), "200 rows")
		p.DB.Exec(t, "UPDATE customers SET name = 'new' WHERE id = 1")

		write = send()
		card := boundCard(t, p)
		assert.EqualValues(t, 221, *card.MaxRows)
		assert.EqualValues(t, 200, *card.Statements[1].Impact.Rows)
		p.Approve(t, card.ID)
		write.Succeeds(t)
		assert.Empty(t, p.Notes(t))
	})
}

func TestBoundThatHasGrownNeedsAnotherLook(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect, lab.Set("approvals.max_rows", 2))
		p.Unlock(t)
		write := p.Connect(t).Go("DELETE FROM orders WHERE id > 0")
		card := boundCard(t, p)
		assert.Contains(t, p.Fails(t, "approve", card.ID, "--revision", "1"), "more than 11 rows")
		p.Approve(t, card.ID, "--revision", fmt.Sprint(card.Revision))
		assert.EqualValues(t, 10, write.Succeeds(t))
	})
}

func TestBoundOfAnEditIsItsPreviewsOrTheOriginals(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		s := p.Connect(t)
		const edit = "DELETE FROM orders"
		write := s.Go("DELETE FROM orders WHERE id = 1")
		p.Approve(t, boundCard(t, p).ID, "--sql", edit)
		assert.Regexp(t, `10 rows.*of 1\b`, write.Denied(t, engine.Rejected))

		write = s.Go("DELETE FROM orders WHERE id = 1")
		card := boundCard(t, p)
		assert.EqualValues(t, 1, *card.MaxRows, "what the edit touched does not widen the original")
		assert.Contains(t, p.Fails(t, "show", card.ID, "--sql", "DELET"), "cannot run")
		shown := p.Run(t, "show", card.ID, "--sql", edit)
		assert.Contains(t, shown, "11 rows")
		assert.Contains(t, shown, "no WHERE")
		p.Approve(t, card.ID, "--sql", edit)
		assert.EqualValues(t, 10, write.Succeeds(t))
		entry := p.Entry(t, edit)
		assert.EqualValues(t, 10, *entry.Statements[0].Impact.Rows)
		assert.EqualValues(t, 11, *entry.MaxRows)
	})
}

func TestBoundCanBeLifted(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		s := p.Connect(t)
		write := s.Go("DELETE FROM notes WHERE body = 'old'")
		card := boundCard(t, p)
		impactAddNotes(t, p, 1200)
		assert.Contains(t, p.Run(t, "approve", card.ID, "--max-rows", "unlimited", "--always"), "no bound")
		assert.EqualValues(t, 1200, write.Succeeds(t))
		impactAddNotes(t, p, 1200)
		assert.EqualValues(t, 1200, s.Exec(t, "DELETE FROM notes WHERE body = 'old'"))
	})
}

func TestRuleKeepsItsBoundAndItsTypes(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t)
		s := p.Connect(t)
		const rename = "UPDATE customers SET name = 'x' WHERE email >= "
		write := s.Go(rename + "'zz'")
		printed := p.Run(t, "approve", boundCard(t, p).ID, "--always")
		assert.Contains(t, printed, "WHERE email >= ")
		assert.Contains(t, printed, "values: string, string; at most 0 rows")
		write.Succeeds(t)

		s.Exec(t, rename+"'zzz'")
		s.Exec(t, rename+"$1", "zzz")
		boundAsks(t, p, s.Go(rename+"0"))
		if dialect == classify.MySQL {
			boundAsks(t, p, s.Go(rename+"$1", 0))
		}

		s.Go(rename+"'a'").Denied(t, engine.Rejected)
		write = s.Go(rename + "'a'")
		p.Approve(t, boundCard(t, p).ID, "--always")
		rows := write.Succeeds(t)
		assert.Equal(t, 1, strings.Count(p.Run(t, "allow", "list"), "at most"), "the rule takes the new bound")
		p.DB.Exec(t, "UPDATE customers SET name = 'y'")
		assert.Equal(t, rows, s.Exec(t, rename+"'A'"))
	})
}

func TestRuleCoversOneSequence(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, "CREATE SEQUENCE a; CREATE SEQUENCE b")
	p := lab.StartOn(t, db)
	p.Unlock(t)
	s := p.Connect(t)
	p.ApproveCall(t, s.Go("SELECT setval('a', 1)"), "--always")
	s.Exec(t, "SELECT setval('a', 7)")
	s.Exec(t, "SELECT setval($1, $2)", "a", 8)
	boundAsks(t, p, s.Go("SELECT setval('b', 1)"))
	boundAsks(t, p, s.Go("SELECT setval($1, $2)", "b", 1))
}

func TestRuleWithoutABoundHasTheConfigs(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		access := fmt.Sprintf(`{"version": 1, "connections": {"shop": {"locked": false, "mode": "supervised",
			"always_allow": {"supervised": [{"agent": %q, "statement": "DELETE FROM notes WHERE body = %s"}]}}}}`, lab.Agent, lab.Pick(dialect, "$1", "?"))
		require.NoError(t, os.WriteFile(filepath.Join(p.StateDir, "access.json"), []byte(access), 0o600))
		s := p.Connect(t)
		impactAddNotes(t, p, 1000)
		assert.EqualValues(t, 1000, s.Exec(t, "DELETE FROM notes WHERE body = 'old'"))
		impactAddNotes(t, p, 1001)
		s.Go("DELETE FROM notes WHERE body = $1", "old").Denied(t, engine.Rejected)
	})
}

func TestWritesThatNeedNoBoundRunByTheMode(t *testing.T) {
	t.Parallel()
	p := lab.Start(t, classify.Postgres)
	p.Unlock(t, "--mode", "auto-accept-edits")
	conn, err := pgx.Connect(t.Context(), p.URL(lab.Agent))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	for _, sql := range []string{"SELECT * FROM orders FOR UPDATE", "SELECT nextval(pg_get_serial_sequence('notes', 'id'))"} {
		_, err = conn.Exec(t.Context(), sql)
		require.NoError(t, err)
	}
	tag, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader(strings.Repeat("x\n", 3000)), "COPY notes (body) FROM STDIN")
	require.NoError(t, err)
	assert.EqualValues(t, 3000, tag.RowsAffected())
	assert.Contains(t, p.Entry(t, "COPY").Bound, "bulk load")
}
