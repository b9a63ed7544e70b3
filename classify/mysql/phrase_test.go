package mysql_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
)

func TestPhrases(t *testing.T) {
	for sql, want := range map[string]classify.Phrases{
		"SELECT 'from', `table` /* FROM */":               0,
		"SELECT 1e0FROM DUAL":                             classify.FromOrTable,
		"SELECT 1 /*!99999 FROM DUAL */":                  classify.FromOrTable,
		"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE":    classify.Isolation,
		"SET TRANSACTION READ ONLY /* isolation */":       0,
		"START TRANSACTION WITH CONSISTENT SNAPSHOT":      classify.Snapshot,
		"EXPLAIN ANALYZE SELECT 1":                        classify.Analyze,
		"CREATE OR /* c */ REPLACE VIEW v AS SELECT 1":    classify.OrReplace,
		"/* c */ XA COMMIT 'a'":                           classify.XACommit,
		"XA ROLLBACK 'a'":                                 classify.XARollback,
		"SET @@session.autocommit = OFF;":                 classify.AutocommitOff,
		"SET autocommit = 0 + 1":                          0,
		"SET autocommit = 1, autocommit = 0":              0,
		"SET autocommit = 0 /*!99999 , autocommit = 1 */": 0,
	} {
		v := mysql9.Classify(sql, shopEnv)
		require.Nil(t, v.Fault, sql)
		assert.Equal(t, want, v.Statements[0].Phrases, sql)
	}
	assert.False(t, mysql9.Classify("SET autocommit = 0", shopEnv).Cacheable)
}

func TestDiagnosticsAreReadByTokens(t *testing.T) {
	show, ok := mysql.ParseShowConditions("-- c\nshow errors limit 1,/* c */2;", shopEnv)
	assert.True(t, ok)
	assert.Equal(t, mysql.ShowConditions{Errors: true, Limit: " LIMIT 1 , 2"}, show)
	_, ok = mysql.ParseShowConditions("SHOW WARNINGS /*!99999 LIMIT 1 */", shopEnv)
	assert.False(t, ok)

	get, ok := mysql.ParseGetDiagnostics("get diagnostics condition 1 @a = mysql_errno # c", shopEnv)
	assert.True(t, ok)
	assert.Equal(t, mysql.GetDiagnostics{Condition: "1", Items: []mysql.DiagnosticsItem{{Variable: "@a", Name: "MYSQL_ERRNO"}}}, get)

	const sql = "SELECT /* ' */ Row_Count( ), 'FOUND_ROWS()', shop.found_rows(), @@SESSION.error_count"
	found := map[string]string{}
	for value := range mysql.SessionValues(sql, shopEnv) {
		found[value.Name] = sql[value.Start:value.End]
	}
	assert.Equal(t, map[string]string{"row_count()": "Row_Count( )", "@@error_count": "@@SESSION.error_count"}, found)
}
