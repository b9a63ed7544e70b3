package stories

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

func TestActivityIsSearchedAndPaged(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		db := testdb.New(t, dialect)
		db.Exec(t, "CREATE VIEW people AS SELECT id, name FROM customers")
		db.Exec(t, "CREATE VIEW folk AS SELECT id, name FROM people")
		p := lab.StartOn(t, db)
		agent := p.Connect(t)
		const (
			join    = "SELECT count(*) FROM orders o JOIN customers c ON c.id = o.customer_id"
			refused = "DELETE FROM notes WHERE id = 0"
			viewed  = "UPDATE folk SET name = 'Zed' WHERE id = 1"
		)
		agent.Query(t, join)
		agent.Go(refused).Denied(t, engine.Locked)
		p.Unlock(t)
		p.ApproveCall(t, agent.Go(viewed))

		assert.Equal(t, []string{join, viewed}, listedSQL(t, p, "--table", "Customers"))
		assert.Equal(t, []string{join}, listedSQL(t, p, "--table", "orders"))
		assert.Equal(t, []string{refused, viewed}, listedSQL(t, p, "--writes"))
		assert.Equal(t, []string{viewed}, listedSQL(t, p, "--decided-by", lab.Operator))
		assert.Equal(t, []string{join}, listedSQL(t, p, "--text", "join CUSTOMERS"))
		assert.Contains(t, p.Fails(t, "activity", "--key", "1"), "give the table too")

		first, err := p.Command(t, "activity", "--writes", "--limit", "1").CombinedOutput()
		require.NoError(t, err)
		cursor := regexp.MustCompile(`is cut .* --before (\S+),`).FindSubmatch(first)
		require.NotNil(t, cursor, "%s", first)
		last, err := p.Command(t, "activity", "--writes", "--limit", "1", "--before", string(cursor[1])).CombinedOutput()
		require.NoError(t, err)
		assert.Contains(t, string(last), refused)
		assert.NotContains(t, string(last), "is cut")
	})
}

func TestBatchIsNamedByWhatItDoes(t *testing.T) {
	t.Parallel()
	const (
		batch = "BEGIN; UPDATE customers SET name = 'Zed' WHERE id = 1; DELETE FROM orders WHERE id = 2; COMMIT"
		title = "DELETE orders; UPDATE customers"
	)
	p := lab.Start(t, classify.Postgres)
	agent := p.Connect(t)
	p.Unlock(t)
	call := agent.Go(batch)
	assert.Contains(t, p.Run(t, "reject", p.Card(t).ID), "4 statements ("+title+")")
	call.Denied(t, engine.Rejected)
	p.Unlock(t, "--mode", "full-access")
	p.Connect(t).Exec(t, batch)
	assert.Contains(t, p.Run(t, "activity", "--decided-by", "mode:full-access"), "[4 statements] "+title)
}
