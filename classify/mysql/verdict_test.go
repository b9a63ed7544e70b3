package mysql_test

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/mysql"
)

func lone(t *testing.T, sql string) classify.Statement {
	t.Helper()
	v := mariadb.Classify(sql, shopEnv)
	require.Nil(t, v.Fault, sql)
	require.Len(t, v.Statements, 1, sql)
	return v.Statements[0]
}

func TestStatementsSpanTheirCommentsAndNoSemicolon(t *testing.T) {
	sql := "/* a */ SELECT ';' ; -- b\n/*! DELETE FROM orders */;; CREATE PROCEDURE p() BEGIN DO 1; END; "
	v := mariadb.Classify(sql, shopEnv)
	var texts []string
	for i := range v.Statements {
		texts = append(texts, v.Text(sql, i))
	}
	assert.Equal(t, []string{"/* a */ SELECT ';' ", " -- b\n/*! DELETE FROM orders */", " CREATE PROCEDURE p() BEGIN DO 1; END"}, texts)
	assert.Equal(t, "CREATE PROCEDURE", v.Verb())
}

func TestWritesNameTheirTablesTargetsFirst(t *testing.T) {
	for sql, want := range map[string][]string{
		"INSERT INTO `notes` SELECT * FROM shop.orders JOIN notes":       {"notes", "shop.orders"},
		"DELETE n FROM orders o JOIN notes n ON 1":                       {"notes", "orders"},
		"WITH a AS (SELECT * FROM notes) UPDATE orders, a SET total = 0": {"orders", "notes"},
		"RENAME TABLE a TO b, c TO d":                                    {"a", "b", "c", "d"},
		"CREATE INDEX i ON orders (id)":                                  {"orders"},
		"EXECUTE writer":                                                 {"orders"},
		"SELECT * FROM orders":                                           nil,
	} {
		assert.Equal(t, want, lone(t, sql).Tables, sql)
	}
}

func TestReasonsNameTheCause(t *testing.T) {
	assert.Contains(t, lone(t, "SELECT add_note(1)").Reason, "calls add_note(), which may write")
	assert.Contains(t, lone(t, "SELECT add_note(1)").Reason, "read_functions")
	assert.Contains(t, lone(t, "SELECT * FROM noting_view").Reason, "reads the view noting_view, which calls add_note()")
	assert.Equal(t, "deletes rows", lone(t, "EXECUTE writer").Reason)
}

func TestControlsCarryTheirOperands(t *testing.T) {
	assert.Equal(t, "START TRANSACTION /*! READ ONLY */, WITH CONSISTENT SNAPSHOT",
		lone(t, "START TRANSACTION /*! READ write */, WITH CONSISTENT SNAPSHOT;").Guarded)
	assert.Equal(t, "ete", lone(t, "ROLLBACK TO `Été`").Name)
	assert.EqualValues(t, 42, lone(t, "KILL QUERY 42").Target)
	assert.Equal(t, 1, lone(t, "KILL ?").TargetParam)
	prepare := lone(t, `PREPARE P FROM 'SELECT ''a\n'', ' "?"`)
	assert.Equal(t, []string{"p", "SELECT 'a\n', ?"}, []string{prepare.Name, prepare.Body})
	assert.Equal(t, 2, mariadb.Classify("SELECT ?, '?', ? /* ? */", shopEnv).Params)
}

func TestSyntaxErrorsHaveAPosition(t *testing.T) {
	v := mariadb.Classify("SELECT 'é',\n 'open", shopEnv)
	assert.Equal(t, &classify.Fault{Cause: classify.Syntax, Message: "syntax error at line 2: a quote is not closed", Position: 14}, v.Fault)
}

func TestOnlyANewerServerMayKnowAnUnknownVerb(t *testing.T) {
	newer := offline(mysql.Server{Version: 110000})
	assert.True(t, newer.Classify("MERGE INTO orders", shopEnv).Unparsed)
	assert.False(t, newer.Classify("SELECT 'a", shopEnv).Unparsed)
	assert.False(t, mysql9.Classify("MERGE INTO orders", shopEnv).Unparsed)
}

func TestCommentsOfDoubtfulVersionAreRefused(t *testing.T) {
	for sql, classifier := range map[string]*mysql.Classifier{
		"SELECT 1 /*!80000 , 2 */":  mysql.New(nil, classify.Vouched{}),
		"SELECT 1 /*M! , 2 */":      mysql.New(nil, classify.Vouched{}),
		"SELECT 1 /*!080000 , 2 */": offline(mysql.Server{Version: 80036}),
		"SELECT 1 /*!99997 , 2 */":  mariadb,
	} {
		assert.Equal(t, []string{"forbidden"}, describe(classifier.Classify(sql, shopEnv)), sql)
	}
}

func TestUnsupportedCharsetRefusesEverything(t *testing.T) {
	assert.Equal(t, []string{"forbidden"}, describe(mariadb.Classify("SELECT 1", classify.Env{Charset: "gbk"})))
}

func TestDefinitionsThatCannotBeFollowedFailClosed(t *testing.T) {
	function := func(name, mode, body string) mysql.Function {
		return mysql.Function{Database: "shop", Name: name, Mode: mode, Definition: "CREATE FUNCTION f() RETURNS int " + body}
	}
	c := mysql.New(&mysql.Catalog{
		Server: mysql.Server{Version: 90600}, Database: "shop", Loadable: []string{"udf", "md5"}, SequenceDefaults: true,
		Views: []mysql.View{
			{Database: "shop", Name: "hidden"}, {Database: "sys", Name: "extra"}, {Database: "sys", Name: "x$session"},
			{Database: "shop", Name: "circle", Definition: "select 1 from `circle`"},
			{Database: "shop", Name: "far", Definition: "select 1 from `other`.`unseen`"},
		},
		Functions: []mysql.Function{
			function("oracle", "ORACLE", "RETURN 1"), function("self", "", "RETURN self()"), function("udf", "", "RETURN 1"),
			function("script", "", "LANGUAGE JAVASCRIPT AS $$ return 1 $$"), function("quoted", "", "LANGUAGE JAVASCRIPT AS 'return 1'"),
			function("plain", "NO_BACKSLASH_ESCAPES", `RETURN 'a\'`), function("ansi", "ANSI", `RETURN "self"()`),
		},
	}, vouched)
	for from, want := range map[string]classify.Kind{
		"* FROM hidden": classify.Unknown, "* FROM sys.extra": classify.Unknown, "* FROM sys.x$session": classify.Read,
		"* FROM circle": classify.Unknown, "* FROM far": classify.Unknown, "DEFAULT(id)": classify.Edit,
		"oracle()": classify.Unknown, "self()": classify.Unknown, "udf()": classify.Unknown, "md5(1)": classify.Read,
		"script()": classify.Unknown, "quoted()": classify.Unknown, "plain()": classify.Read, "ansi()": classify.Unknown,
		"vouched_note()": classify.Read, "other.vouched_note()": classify.Unknown,
	} {
		assert.Equal(t, want, c.Classify("SELECT "+from, shopEnv).Kind, from)
	}
}

func TestPasswordsAreMasked(t *testing.T) {
	for sql, want := range map[string]string{
		"CREATE USER a IDENTIFED BY 'secret'":                                      "CREATE USER a IDENTIFED BY '***'",
		"/*!999999 CREATE USER a IDENTIFIED BY 'secret'*/ SELECT 1":                "/*!999999 CREATE USER a IDENTIFIED BY '***'*/ SELECT 1",
		"EXECUTE IMMEDIATE 'SET PASSWORD = PASSWORD(?)' USING 'secret'":            "EXECUTE IMMEDIATE 'SET PASSWORD = PASSWORD(?)' USING '***'",
		"CREATE USER 'a'@'%' IDENTIFIED BY 'secret', 'b' IDENTIFIED BY \"secret\"": "CREATE USER 'a'@'%' IDENTIFIED BY '***', 'b' IDENTIFIED BY '***'",
		"ALTER USER a IDENTIFIED WITH p BY 'secret' REPLACE 'secret'":              "ALTER USER a IDENTIFIED WITH p BY '***' REPLACE '***'",
		"CREATE USER a IDENTIFIED WITH 'p' AS 0x53":                                "CREATE USER a IDENTIFIED WITH 'p' AS '***'",
		"GRANT ALL ON *.* TO a IDENTIFIED VIA ed25519 USING PASSWORD('secret')":    "GRANT ALL ON *.* TO a IDENTIFIED VIA ed25519 USING PASSWORD('***')",
		"GRANT ALL ON *.* TO a IDENTIFIED BY PASSWORD '*secret'":                   "GRANT ALL ON *.* TO a IDENTIFIED BY PASSWORD '***'",
		"SET PASSWORD FOR 'a'@'%' = 'secret'; SET @a = 'kept'":                     "SET PASSWORD FOR 'a'@'%' = '***'; SET @a = 'kept'",
		"SELECT PASSWORD(CONCAT('sec', 'ret')), 'kept'":                            "SELECT PASSWORD(CONCAT('***', '***')), 'kept'",
		"CHANGE MASTER TO MASTER_USER = 'kept', MASTER_PASSWORD = 'secret'":        "CHANGE MASTER TO MASTER_USER = 'kept', MASTER_PASSWORD = '***'",
		"START REPLICA USER = 'kept' PASSWORD = 'secret'":                          "START REPLICA USER = 'kept' PASSWORD = '***'",
		"ALTER SERVER s OPTIONS (PASSWORD 'secret')":                               "ALTER SERVER s OPTIONS (PASSWORD '***')",
		"CREATE TABLE t (a INT) CONNECTION = 'mysql://a:secret@h/d/t'":             "CREATE TABLE t (a INT) CONNECTION = '***'",
		"UPDATE mysql.user SET authentication_string = 'secret'":                   "UPDATE mysql.user SET authentication_string = '***'",
		"CREATE USER a /*!80000 IDENTIFIED BY 'secret' */":                         "CREATE USER a /*!80000 IDENTIFIED BY '***' */",
		`PREPARE p FROM "CREATE USER a IDENTIFIED BY 'secret'"`:                    "PREPARE p FROM 'CREATE USER a IDENTIFIED BY ''***'''",
		"CREAT USER [a] IDENTIFIED BY 'it's secret'":                               "CREAT USER [a] IDENTIFIED BY '***'",
		"CREATE USER a IDENTIFIED BY 'secret":                                      "CREATE USER a IDENTIFIED BY '***'",
		"CREATE USER a IDENTIFIED BY secret":                                       "CREATE USER a IDENTIFIED BY '***'",
		"CREATE USER 'a IDENTIFIED BY 'secret'":                                    "CREATE USER 'a IDENTIFIED BY '***'",
		"CREATE USER a IDENTIFIED BY RANDOM PASSWORD":                              "",
		"UPDATE customers SET password = 'shown' WHERE id = 1":                     "",
		"DROP TABLE notes": "",
	} {
		assert.Equal(t, want, mariadb.Classify(sql, shopEnv).Masked, sql)
	}
	// Values that are bound to such a text are hidden with it.
	assert.NotEmpty(t, mariadb.Classify("SET PASSWORD = PASSWORD(?)", shopEnv).Masked)
}

func TestPatternsDropValuesCommentsAndSpacing(t *testing.T) {
	for want, texts := range map[string][]string{
		"UPDATE orders SET status = ? WHERE id = ?": {
			"update orders set status='a''b' where id=-1;", "UPDATE /* a */ orders\nSET status = _utf8mb4'a' 'b' WHERE id = ?",
			"UPDATE orders SET status = NULL /*! WHERE id = 0x1F */",
		},
		"INSERT INTO notes (body) VALUES (CONCAT(?, `a b`.c))": {"insert into notes(body)values(CONCAT (N'x',`a b`.c))"},
		"DELETE FROM t WHERE a - ? IS NOT NULL AND sum (a)":    {"DELETE FROM t WHERE a-1 IS NOT NULL AND sum  (a)"},
	} {
		for _, sql := range append(texts, want) {
			assert.Equal(t, want, mariadb.Pattern(sql, shopEnv), sql)
		}
	}
}

func TestOrdinaryStatementsAreCacheable(t *testing.T) {
	for sql, want := range map[string]bool{
		"BEGIN": true, "COMMIT": true, "SELECT c FROM sbtest1 WHERE id=123": true,
		"UPDATE orders SET status = 'a' WHERE id = 1": true, "SHOW TABLES": true,
		"SET autocommit=0": false, "SET sql_mode = ''": false, "SET NAMES 'utf8'": false, "KILL 1": false, "EXECUTE reader": false,
		"SELECT 1; SELECT 2": false, "SELECT * FROM absent": false, "START TRANSACTION READ WRITE": false,
	} {
		assert.Equal(t, want, mariadb.Classify(sql, shopEnv).Cacheable, sql)
	}
}

func TestVerdictsDoNotKeepTheText(t *testing.T) {
	for _, c := range loadCases(t) {
		sql := strings.Clone(c.sql)
		v := mariadb.Classify(sql, shopEnv)
		kept := []string{v.Reason, v.Masked}
		for _, s := range v.Statements {
			kept = append(append(kept, s.Reason, s.Verb, s.Guarded, s.Name, s.Body), slices.Concat(s.Tables, s.Reached)...)
		}
		for _, text := range kept {
			offset := uintptr(unsafe.Pointer(unsafe.StringData(text))) - uintptr(unsafe.Pointer(unsafe.StringData(sql)))
			assert.False(t, text != "" && offset < uintptr(len(sql)), "%q in %q", text, sql)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string {
		return "SELECT " + strings.Repeat("(", depth) + "1" + strings.Repeat(")", depth)
	}
	assert.Equal(t, []string{"read"}, describe(mariadb.Classify(nested(10_000), shopEnv)))
	assert.Equal(t, []string{"too-complex"}, describe(mariadb.Classify(nested(10_001), shopEnv)))
	assert.Equal(t, []string{"too-complex"}, describe(mariadb.Classify(strings.Repeat("DO 1;", 250_001), shopEnv)))
}
