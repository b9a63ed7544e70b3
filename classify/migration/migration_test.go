package migration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/migration"
	"writegate/classify/mysql"
	"writegate/classify/postgres"
)

var classifiers = map[classify.Dialect]classify.Classifier{
	classify.Postgres: postgres.New(nil, classify.Vouched{}), classify.MySQL: mysql.New(nil, classify.Vouched{}),
}

func read(t *testing.T, dialect classify.Dialect, sql string) migration.Statement {
	t.Helper()
	classifier, env := classifiers[dialect], classify.Env{Database: "shop", Charset: "utf8mb4"}
	verdict := classifier.Classify(sql, env)
	require.Len(t, verdict.Statements, 1, sql)
	return migration.Statement{Statement: &verdict.Statements[0], Dialect: dialect, SQL: sql, Tokens: classifier.Tokens(sql, env)}
}

func TestSpelling(t *testing.T) {
	for _, test := range []struct {
		dialect classify.Dialect
		a, b    string
		same    bool
	}{
		{classify.Postgres, "DROP TABLE t", "/* why */ drop\n table T ; -- done", true},
		{classify.Postgres, `DROP TABLE "T"`, `DROP TABLE "t"`, false},
		{classify.Postgres, "DELETE FROM t WHERE a = 'x'", "DELETE FROM t WHERE a = 'X'", false},
		{classify.Postgres, "DELETE FROM t WHERE a = 1", "DELETE FROM t WHERE a = '1'", false},
		{classify.MySQL, "CREATE TABLE t(a int)", "create table t (a INT);", true},
		{classify.MySQL, "DROP TABLE t", "DROP TABLE T", false},
		{classify.MySQL, "RENAME TABLE a TO b", "RENAME TABLE a TO B", false},
		{classify.MySQL, "DROP DATABASE d", "drop database d", true},
		{classify.MySQL, "DROP DATABASE d", "DROP DATABASE D", false},
		{classify.MySQL, "UPDATE t SET a = now()", "UPDATE t SET a = now ()", false},
		{classify.MySQL, "DELETE FROM t WHERE a = 1", "DELETE FROM t WHERE a = 1 /*! OR 1 */", false},
	} {
		same := assert.ObjectsAreEqual(read(t, test.dialect, test.a).Spelling(), read(t, test.dialect, test.b).Spelling())
		assert.Equal(t, test.same, same, "%s | %s", test.a, test.b)
	}
}

func TestMovesNames(t *testing.T) {
	for sql, moves := range map[string]bool{
		"SET search_path = other": true, "SET LOCAL SCHEMA 'other'": true, "RESET ALL": true, "SET ROLE other": true,
		"SELECT pg_catalog.set_config('search_path', '', false)": true, "SET lock_timeout = '1s'": false, "SET CONSTRAINTS ALL IMMEDIATE": false,
	} {
		assert.Equal(t, moves, read(t, classify.Postgres, sql).MovesNames(), sql)
	}
	assert.True(t, read(t, classify.MySQL, "USE other").MovesNames())
}

func TestSpellingAllowsForIgnoreSpace(t *testing.T) {
	builtIn, stored := read(t, classify.MySQL, "UPDATE t SET a = now()"), read(t, classify.MySQL, "UPDATE t SET a = now ()")
	spaced := stored
	spaced.Mode = mysql.IgnoreSpace
	assert.Equal(t, builtIn.Spelling(), spaced.Spelling())
	assert.NotEqual(t, stored.Spelling(), spaced.Spelling())
	assert.True(t, migration.SameGrammar(0, mysql.IgnoreSpace))
	assert.False(t, migration.SameGrammar(mysql.ANSIQuotes, mysql.IgnoreSpace))
}
