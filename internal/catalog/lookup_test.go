package catalog

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/config"
	"writegate/internal/testdb"
)

// untimed is a cache that loads only when it is asked to.
type untimed struct {
	*Cache
	t   *testing.T
	env classify.Env
}

func newUntimed(t *testing.T, db *testdb.DB) untimed {
	upstream, err := config.ParseUpstream(db.URL)
	require.NoError(t, err)
	c := New(upstream, classify.Vouched{}, slog.New(slog.DiscardHandler))
	t.Cleanup(c.loader.close)
	require.NoError(t, c.Refresh(t.Context()))
	return untimed{c, t, classify.Env{Database: db.Name, Charset: "utf8mb4"}}
}

// complete judges a text that names something new, and reports whether that took a load.
func (u untimed) complete(sql string) (verdict *classify.Verdict, loaded bool) {
	judge := func(env classify.Env) *classify.Verdict { return u.Current().Classify(sql, env) }
	before := u.ended.Load()
	require.True(u.t, judge(u.env).Missing, sql)
	require.NoError(u.t, u.Complete(u.t.Context(), u.env, judge))
	return judge(u.env), u.ended.Load() != before
}

func TestOnlyANameWithCodeBehindItTakesALoad(t *testing.T) {
	for _, dialect := range testdb.Dialects {
		t.Run(string(dialect), func(t *testing.T) {
			db := testdb.New(t, dialect)
			c := newUntimed(t, db)
			for sql, kind := range map[string]classify.Kind{"SELECT * FROM ordrs": classify.Read, "SELECT mistyped(1)": classify.Unknown} {
				verdict, loaded := c.complete(sql)
				require.False(t, loaded, sql)
				require.True(t, verdict.Missing, sql)
				require.Equal(t, kind, verdict.Kind, sql)
			}

			db.Exec(t, "CREATE TABLE fresh (id int PRIMARY KEY)")
			verdict, loaded := c.complete("INSERT INTO fresh VALUES (1)")
			require.False(t, loaded)
			require.False(t, verdict.Missing)
			require.True(t, verdict.Statements[0].Storage.RollsBack())

			db.Exec(t, "CREATE VIEW writing AS SELECT vouched_note('x') AS n")
			verdict, loaded = c.complete("SELECT * FROM writing")
			require.True(t, loaded)
			require.Equal(t, classify.Unknown, verdict.Kind)
		})
	}
}

func TestATableOverAWritingDomainIsNotPlain(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, "CREATE DOMAIN noisy AS text CHECK (vouched_note(VALUE) IS NOT NULL)")
	c := newUntimed(t, db)
	db.Exec(t, "CREATE TABLE tagged (tags noisy[])")
	verdict, _ := c.complete("SELECT * FROM tagged WHERE tags = '{a}'")
	require.Equal(t, classify.Unknown, verdict.Kind)
}

func TestAReshapedTableThatCannotRollBackIsSeenAtOnce(t *testing.T) {
	db := testdb.New(t, classify.MySQL)
	db.Exec(t, "CREATE TABLE heap (id int)")
	c := newUntimed(t, db)
	const alter = "ALTER TABLE heap ENGINE = MyISAM"
	statement := c.Current().Classify(alter, c.env).Statements[0]
	db.Exec(t, alter)
	require.NoError(t, c.RefreshNames(t.Context(), statement.Reshaped))
	require.False(t, c.Current().Classify("INSERT INTO heap VALUES (1)", c.env).Statements[0].Storage.RollsBack())
}

func TestWhichStatementsOnlyReshapeTables(t *testing.T) {
	for _, dialect := range testdb.Dialects {
		db := testdb.New(t, dialect)
		db.Exec(t, "CREATE VIEW seen AS SELECT 1 AS n")
		c := newUntimed(t, db)
		for sql, tables := range map[string][]string{
			"CREATE TABLE a (id int)":                    {"a"},
			"ALTER TABLE notes ADD COLUMN n int":         {"notes"},
			"DROP TABLE a, b":                            {"a", "b"},
			"ALTER TABLE notes RENAME TO a":              nil,
			"CREATE TABLE seen (id int)":                 nil,
			"CREATE VIEW a AS SELECT 1":                  nil,
			"DROP VIEW seen":                             nil,
			"CREATE TABLE a AS SELECT vouched_note('x')": nil,
		} {
			statement := c.Current().Classify(sql, c.env).Statements[0]
			require.Equal(t, tables != nil, statement.Is(classify.OnlyReshapes), "%s: %s", dialect, sql)
			for i, table := range tables {
				require.Equal(t, table, statement.Reshaped[i].Name, "%s: %s", dialect, sql)
			}
		}
	}
}
