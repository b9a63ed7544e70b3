package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/classify/postgres"
	"writegate/internal/testdb"
)

func TestStatementSpans(t *testing.T) {
	const sql = " ;SELECT ';' ; /* next */ CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b);; DELETE FROM orders -- end"
	v := offline(17).Classify(sql, env)
	var texts []string
	for i := range v.Statements {
		texts = append(texts, v.Text(sql, i))
	}
	assert.Equal(t, []string{"SELECT ';' ", "/* next */ CREATE RULE r AS ON INSERT TO t DO (NOTIFY a; NOTIFY b)", "DELETE FROM orders -- end"}, texts)
	assert.Equal(t, "CREATE RULE", v.Verb())
}

func TestUnparsed(t *testing.T) {
	const (
		newTable  = "CREATE TABLE t (a int GENERATED ALWAYS AS (1) VIRTUAL)"
		returning = " RETURNING WITH (OLD AS o) o.*"
	)
	for sql, want := range map[string]classify.Kind{
		newTable:                         classify.Unknown,
		newTable + ";":                   classify.Unknown,
		"DELETE FROM orders" + returning: classify.Unknown,
		"SELEC 1":                        classify.Unknown,

		newTable + "; SELECT 1":       classify.Admin,
		"SELECT 1; " + newTable:       classify.Admin,
		newTable + "; DROP ROLE r":    classify.Admin,
		"SELEC (1; SELECT 2":          classify.Admin,
		"GRANT EVERYTHING somehow":    classify.Admin,
		"ALTER ROLE r NEWLY 1":        classify.Admin,
		"CREATE OR REPLACE FUNCTION!": classify.Admin,
		"COPY orders ONTO 'file'":     classify.Admin,

		"DELETE FROM pg_class" + returning:                                      classify.Admin,
		"DELETE FROM orders WHERE pg_reload_conf()" + returning:                 classify.Admin,
		`DELETE FROM orders WHERE U&"\0070g_reload_conf"()` + returning:         classify.Admin,
		"ALTER TABLE t ADD CHECK (a) NOT ENFORCED, NO FORCE ROW LEVEL SECURITY": classify.Admin,
		"CREATE SCHEMA s " + newTable + " GRANT ALL ON t TO PUBLIC":             classify.Admin,
	} {
		v := offline(18).Classify(sql, env)
		if assert.True(t, v.Unparsed, sql) && assert.Len(t, v.Statements, 1, sql) {
			assert.Equal(t, []classify.Kind{want, want}, []classify.Kind{v.Kind, v.Statements[0].Kind}, sql)
			assert.Equal(t, classify.Syntax, v.Fault.Cause, sql)
		}
		assert.False(t, offline(17).Classify(sql, env).Unparsed, sql)
	}
	// These stay syntax errors in every mode.
	for _, sql := range []string{
		"BEGIN; " + newTable, "SET transaction_read_only NEWLY off", "COMMIT NEWLY", newTable + "; SELECT 'open",
		"UPDATE pg_settings SET setting = 'off'" + returning,
		"DELETE FROM orders WHERE set_config('transaction_read_only', NULL, true) = ''" + returning,
	} {
		v := offline(18).Classify(sql, env)
		assert.False(t, v.Unparsed, sql)
		assert.NotNil(t, v.Fault, sql)
	}
	assert.True(t, offline(18).Classify("SET client_encoding = LATIN1; "+newTable, env).Statements[0].Is(classify.Relexes))
}

func TestCheckSetting(t *testing.T) {
	for setting, want := range map[string]string{
		"DateStyle=ISO": "read", "client_encoding='utf-8'": "read", "default_transaction_read_only=on": "read",
		"app.vouched=1": "read", "app.tenant=1": "unknown", "role=a": "admin", "session_preload_libraries=a": "admin",
		"default_transaction_read_only=of": "forbidden", "client_encoding=BIG5": "forbidden",
		"standard_conforming_strings=0": "forbidden",
	} {
		name, value, _ := strings.Cut(setting, "=")
		kind, _, fault := postgres.CheckSetting(name, value, vouched)
		got := kind.String()
		if fault != nil {
			got = causeNames[fault.Cause]
		}
		assert.Equal(t, want, got, setting)
	}
}

func TestStoredPasswordsCloseTheirCatalogs(t *testing.T) {
	db := testdb.Private(t, classify.Postgres, testdb.Options{})
	closing := []string{
		"SHOW ALL", "TABLE pg_settings", "SELECT current_setting(name) FROM pg_settings", "SELECT * FROM pg_show_all_settings()",
		"SELECT setting FROM pg_settings WHERE name = 'jit' OR true",
		"SELECT subsynccommit, subconninfo FROM pg_subscription WHERE subdbid > 0",
		"SELECT option_name, option_value FROM pg_user_mappings, pg_options_to_table(umoptions)",
		"TABLE pg_stats", "SELECT histogram_bounds FROM pg_stats WHERE tablename = 'pg_authid'",
		"SELECT s::text FROM pg_stats s WHERE tablename = 'orders' OR true",
	}
	open := []string{
		"SHOW work_mem", "SELECT name FROM pg_settings", "SELECT setting, current_setting(name) FROM pg_settings WHERE name = 'jit'",
		"SELECT subname FROM pg_subscription", "SELECT srvname FROM pg_user_mappings", "SELECT null_frac, avg_width FROM pg_stats",
		"SELECT * FROM pg_stats s WHERE schemaname = 'public' AND s.tablename = 'orders'",
	}
	before := classifierOf(t, db)
	for _, sql := range []string{
		"CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w",
		"CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (password 'a')",
		"CREATE SUBSCRIPTION s CONNECTION 'password=a' PUBLICATION p WITH (connect = false)",
		"CREATE ROLE second PASSWORD 'a'; ANALYZE pg_authid",
		"ALTER SYSTEM SET primary_conninfo = 'password=a'",
	} {
		db.Exec(t, sql)
	}
	db.Server.Stop()
	require.NoError(t, db.Server.Start())
	after := classifierOf(t, db)
	for _, sql := range closing {
		assert.Equal(t, classify.Read, before.Classify(sql, env).Kind, sql)
		assert.Equal(t, classify.Admin, after.Classify(sql, env).Kind, sql)
	}
	for _, sql := range open {
		assert.Equal(t, classify.Read, after.Classify(sql, env).Kind, sql)
	}
}

func TestMasking(t *testing.T) {
	for _, c := range [][2]string{
		{"CREATE ROLE r LOGIN PASSWORD 'hunter2' VALID UNTIL '2030-01-01'", "CREATE ROLE r LOGIN PASSWORD '***' VALID UNTIL '2030-01-01'"},
		{"alter user r encrypted password /* c */ E'hunter\\'2'", "alter user r encrypted password /* c */ '***'"},
		{"ALTER ROLE r PASSWORD $x$hunter2$x$; SELECT 'kept'", "ALTER ROLE r PASSWORD '***'; SELECT 'kept'"},
		{"ALTER ROLE r PASSWORD 'hunter'\n'2'", "ALTER ROLE r PASSWORD '***'"},
		{"ALTER ROLE r PASWORD 'hunter2'", "ALTER ROLE r PASWORD '***'"},
		{"ALTER ROLE r PASSWORD hunter2", "ALTER ROLE r PASSWORD '***'"},
		{`ALTER ROLE r PASSWORD "hunter2"`, "ALTER ROLE r PASSWORD '***'"},
		{"ALTER ROLE r PASSWORD 'hunter2", "ALTER ROLE r PASSWORD '***'"},
		{"CREATE USER r IDENTIFIED BY 'hunter2'", "CREATE USER r IDENTIFIED BY '***'"},
		{`CREATE USER MAPPING FOR r SERVER s OPTIONS (user 'u', "password" 'hunter2')`, `CREATE USER MAPPING FOR r SERVER s OPTIONS (user 'u', "password" '***')`},
		{"CREATE SUBSCRIPTION s CONNECTION 'host=h password=''hunter2 x''' PUBLICATION p", "CREATE SUBSCRIPTION s CONNECTION 'host=h password=***' PUBLICATION p"},
		{"ALTER SYSTEM SET primary_conninfo = 'postgres://u:hunter2@h/d'", "ALTER SYSTEM SET primary_conninfo = 'postgres://u:***@h/d'"},
		{"SELECT dblink_connect('password=hunter2')", "SELECT dblink_connect('password=***')"},
		{"SELECT add_login(password => 'hunter2')", "SELECT add_login(password => '***')"},
		{"DO $$ BEGIN CREATE ROLE r PASSWORD 'hunter2'; DROP TABLE t; END $$", "DO $$ BEGIN CREATE ROLE r PASSWORD '***'; DROP TABLE t; END $$"},
		{"DO $$ BEGIN EXECUTE 'ALTER ROLE r PASSWORD ''hunter2'''; END $$", "DO $$ BEGIN EXECUTE 'ALTER ROLE r PASSWORD ''***'''; END $$"},
		{"DO $$ BEGIN EXECUTE format('ALTER ROLE r PASSWORD %L', 'hunter2'); END $$", "DO $$ BEGIN EXECUTE format('ALTER ROLE r PASSWORD %L', '***'); END $$"},
		{"DO $$ BEGIN pwd := 'hunter2'; END $$", "DO $$ BEGIN pwd := '***'; END $$"},
		// The text comes back whole to say that its bound values are secret.
		{"SELECT dblink_connect($1)", "SELECT dblink_connect($1)"},
		{"SELECT 'password', password FROM orders", ""},
		{"ALTER ROLE r PASSWORD NULL", ""},
		{"UPDATE orders SET status = 'password=1' WHERE id = 1", ""},
	} {
		for _, major := range []int{15, 18} {
			v := offline(major).Classify(c[0], env)
			assert.Equal(t, c[1], v.Masked)
			assert.NotContains(t, v.Reason, "hunter")
			assert.False(t, v.Cacheable && v.Masked != "", c[0])
			if v.Fault != nil {
				assert.NotContains(t, v.Fault.Message, "hunter")
			}
		}
	}
}

func TestPattern(t *testing.T) {
	classifier := offline(17)
	for want, texts := range map[string][]string{
		"UPDATE orders SET status = $1 WHERE id = $2": {
			"update Orders set status='paid' where id=-7;", "/* why */ UPDATE orders\nSET status = $2 WHERE id = $1 -- end",
			"UPDATE orders SET status = NULL WHERE id = 1.5e3", "UPDATE orders SET status = $$a$$ WHERE id = E'\\''",
		},
		`INSERT INTO "Notes" (a, b) VALUES ($1, lower($2::text))`: {`insert into "Notes"(a,b)values(true,LOWER ('x' :: text))`},
		"UPDATE t SET a = a - $1 WHERE b IS NOT NULL":             {"UPDATE t SET a=a-1 WHERE b IS NOT NULL"},
		"DELETE FROM t WHERE a IS TRUE AND b IN ($1, $2)":         {"DELETE FROM t WHERE a IS true AND b IN (1,2)"},
	} {
		for _, sql := range append(texts, want) {
			assert.Equal(t, want, classifier.Pattern(sql, env), sql)
		}
	}
	// What changes the rows that a statement reaches changes its pattern.
	seen := map[string]bool{}
	for _, rest := range []string{"t", `"T"`, "s.t", "t WHERE a = 1", "t WHERE a = b", "t WHERE a >= 1", "t WHERE a = 1 OR true",
		"t WHERE a = '1' --\nOR b", "t WHERE a IS NULL", "t WHERE a IS TRUE", `U&"t!" UESCAPE '!'`, `U&"t!" UESCAPE '#'`} {
		pattern := classifier.Pattern("DELETE FROM "+rest, env)
		assert.False(t, seen[pattern], pattern)
		seen[pattern] = true
	}
}

// A read-only transaction does not reach through postgres_fdw, so only the classifier can stop this write.
func TestForeignTablesNeedVouching(t *testing.T) {
	db := testdb.New(t, classify.Postgres)
	db.Exec(t, fmt.Sprintf(`CREATE EXTENSION postgres_fdw;
		CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '127.0.0.1', port '%d', dbname '%s');
		CREATE USER MAPPING FOR CURRENT_USER SERVER itself OPTIONS (user '%s', password '%s');
		CREATE TABLE parent (n int);
		CREATE FOREIGN TABLE far () INHERITS (parent) SERVER itself OPTIONS (table_name 'noting_view')`,
		db.Server.Port, db.Name, testdb.User, testdb.Password))
	db.Exec(t, "BEGIN READ ONLY; TABLE parent; COMMIT")
	require.Equal(t, "1", db.Value(t, "SELECT count(*) FROM notes"))

	wary, trusting := classifierOf(t, db), classifierVouching(t, db, classify.Vouched{Functions: []string{"postgres_fdw_handler"}})
	for _, sql := range []string{"TABLE far", "TABLE parent"} {
		v := wary.Classify(sql, env)
		assert.Equal(t, classify.Unknown, v.Kind, sql)
		assert.Contains(t, v.Reason, "postgres_fdw_handler")
		assert.Equal(t, classify.Read, trusting.Classify(sql, env).Kind, sql)
	}
}
