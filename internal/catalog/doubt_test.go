package catalog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"writegate/classify"
	"writegate/internal/testdb"
)

func TestALoadThatSettlesADoubtIsNotRationed(t *testing.T) {
	c := newUntimed(t, testdb.New(t, classify.Postgres))
	c.limiter = rate.NewLimiter(0, 0)
	require.Error(t, c.Refresh(t.Context()))
	c.Doubt(time.Now())
	require.NoError(t, c.Settle(t.Context()))
	require.False(t, c.InDoubt())
}

func TestACallThatDefinedNothingTakesNoLoad(t *testing.T) {
	testdb.Needs(t, "mysql")
	// The counts are the whole server's, so no other test may use it.
	server, err := testdb.NewServer(classify.MySQL, testdb.Options{})
	require.NoError(t, err)
	t.Cleanup(server.Close)
	db, err := server.Create("shop")
	require.NoError(t, err)
	defer db.SQL.Close()
	db.Exec(t, "CREATE VIEW changing AS SELECT 'x' AS n")
	db.Exec(t, "CREATE PROCEDURE run(body text) BEGIN SET @body = body; PREPARE p FROM @body; EXECUTE p; END")
	c := newUntimed(t, db)
	call := func(body string) {
		began := time.Now()
		db.Exec(t, "CALL run(\""+body+"\")")
		c.Doubt(began)
	}
	takesLoad := func() bool {
		before := c.ended.Load()
		require.True(t, c.InDoubt())
		require.NoError(t, c.Settle(t.Context()))
		require.False(t, c.InDoubt())
		return c.ended.Load() != before
	}
	const harmless = "INSERT INTO notes (body) VALUES ('x')"

	call(harmless)
	require.False(t, takesLoad())

	call("CREATE OR REPLACE VIEW changing AS SELECT vouched_note('x') AS n")
	call(harmless)
	require.True(t, takesLoad())
	require.Equal(t, classify.Unknown, c.Current().Classify("SELECT * FROM changing", c.env).Kind)

	// A load may count a statement that has begun and has not yet taken effect.
	began := time.Now()
	db.Exec(t, "DROP VIEW changing")
	require.NoError(t, c.Refresh(t.Context()))
	c.Doubt(began)
	require.True(t, takesLoad())

	call(harmless)
	require.False(t, takesLoad())
}
