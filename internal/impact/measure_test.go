package impact

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
	"writegate/internal/testdb"
)

// lending is a desk's session as an engine lends it. It counts the calls of Read.
type lending struct {
	d     *desk
	reads int
}

func (l *lending) Read(queries ...engine.Query) (tables []*engine.Table, err error) {
	l.reads++
	postgres := l.d.Dialect == classify.Postgres
	if postgres {
		l.d.do("SAVEPOINT lent")
		defer l.d.do("RELEASE lent")
	}
	for _, query := range queries {
		var values []*string
		for _, i := range query.Params {
			values = append(values, l.d.request.Parts[0].Params[i])
		}
		table, _, err := l.d.link.run(context.Background(), query.SQL, values)
		if err != nil {
			l.d.t.Logf("%v: %.2000s", err, query.SQL)
			if postgres {
				l.d.do("ROLLBACK TO lent")
			}
			return nil, err
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// measure runs a write in the open transaction, between the two halves of a measurement.
func (d *desk) measure(known *Known, step Step, sql string, values ...string) (*Measured, int) {
	d.t.Helper()
	session := &lending{d: d}
	m, denial := Measure(d.job(engine.Part{SQL: sql, Params: bound(values...)}), known, step, session)
	require.Nil(d.t, denial)
	_, rows, err := d.link.run(context.Background(), sql, bound(values...))
	require.NoError(d.t, err, sql)
	reply := engine.Reply{Rows: rows}
	if d.Dialect == classify.MySQL {
		id, _, err := d.link.run(context.Background(), "SELECT CAST(LAST_INSERT_ID() AS CHAR)", nil)
		require.NoError(d.t, err)
		reply.InsertID = uint64(*optional(*id.Rows[0][0]))
	}
	measured, denial := m.Finish(reply, session)
	require.Nil(d.t, denial)
	return measured, session.reads
}

func (d *desk) defineFamily() {
	for _, sql := range []string{
		"CREATE TABLE team (id int PRIMARY KEY, code int UNIQUE, name varchar(20))",
		"CREATE TABLE person (id int PRIMARY KEY, team int, boss int, FOREIGN KEY (team) REFERENCES team (id) ON DELETE CASCADE ON UPDATE CASCADE," +
			" FOREIGN KEY (boss) REFERENCES person (id) ON DELETE CASCADE)",
		"CREATE TABLE badge (id int PRIMARY KEY, person int, code int, FOREIGN KEY (person) REFERENCES person (id) ON DELETE SET NULL," +
			" FOREIGN KEY (code) REFERENCES team (code) ON DELETE SET NULL ON UPDATE CASCADE)",
		"CREATE TABLE made (id " + d.pick("serial", "int AUTO_INCREMENT") + " PRIMARY KEY, n int)",
		"INSERT INTO team VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c')",
		"INSERT INTO person VALUES (1, 1, NULL), (2, 1, NULL), (3, 2, 1), (4, 2, 3), (5, 2, NULL)",
		"INSERT INTO badge VALUES (1, 4, 20), (2, 5, 10), (3, 5, 20)",
		"INSERT INTO made (n) VALUES (0)",
	} {
		d.define(sql)
	}
}

func (d *desk) dump(tables ...string) (rows []string) {
	for _, name := range tables {
		table, _, err := d.link.run(context.Background(), "SELECT * FROM "+name+" ORDER BY 1", nil)
		require.NoError(d.t, err)
		for _, row := range table.Rows {
			rows = append(rows, name+" "+spelled(row))
		}
	}
	return rows
}

// replay applies kept changes to a dump.
func replay(t *testing.T, rows []string, kept *capture.Write) []string {
	line := func(table *capture.Table, row capture.Row) string {
		cells := make([]*string, len(row))
		for i, value := range row {
			if value != nil {
				cells[i] = new(string(value))
			}
		}
		return table.Name + " " + spelled(cells)
	}
	for _, table := range kept.Tables {
		for _, change := range table.Changes {
			if change.Before != nil {
				i := slices.Index(rows, line(table, change.Before))
				require.GreaterOrEqual(t, i, 0, line(table, change.Before))
				rows = slices.Delete(rows, i, i+1)
			}
			if change.After != nil {
				rows = append(rows, line(table, change.After))
			}
		}
	}
	return rows
}

func TestKeptRowsAreAllThatChanged(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.defineFamily()
		tables, known := []string{"team", "person", "badge", "made"}, &Known{}
		upsert := d.pick("ON CONFLICT (id) DO UPDATE SET name = 'z'", "ON DUPLICATE KEY UPDATE name = 'z'")
		cases := map[string]int64{
			"DELETE FROM team WHERE id = 1":                                         7,
			"DELETE FROM team WHERE id IN (SELECT team FROM person WHERE boss = 3)": 7,
			"DELETE FROM person WHERE id = 1":                                       4,
			"DELETE FROM team WHERE id = 99":                                        0,
			"UPDATE team SET name = NULL WHERE id > 1":                              2,
			"UPDATE team SET id = id + 10 WHERE id = 2":                             4,
			"UPDATE team SET code = 21 WHERE id = 2":                                3,
			"UPDATE team SET code = 20, name = 'x' WHERE id = 2":                    1,
			"INSERT INTO made (n) VALUES (1)":                                       1,
			"INSERT INTO made (n) SELECT id FROM person":                            5,
			"INSERT INTO made VALUES (DEFAULT, 1), (DEFAULT, 2)":                    2,
			"INSERT INTO team (id) VALUES (4), (5), (6), (7), (8), (9), (5 + 5)":    7,
			"INSERT INTO team (id) SELECT id + 10 FROM team":                        3,
			"INSERT INTO team (id) VALUES (3), (4) " + upsert:                       int64(len(d.pick("xx", "xxx"))),
		}
		if d.Dialect == classify.MySQL {
			cases["DELETE FROM person WHERE id > 3 ORDER BY id LIMIT 1"] = 2
			cases["DELETE p FROM person p JOIN badge b ON b.person = p.id WHERE p.id = 5"] = 3
			cases["REPLACE INTO team VALUES (1, 11, 'new')"] = 8
		}
		for sql, want := range cases {
			for _, keep := range []int64{0, 100} {
				d.do("BEGIN")
				before := d.dump(tables...)
				if card := d.preview(sql); !strings.Contains(sql, "INTO") {
					assert.Equal(t, want, *card.TotalRows, "%s: %s", sql, card.Note)
				}
				measured, _ := d.measure(known, Step{Count: true, Keep: keep}, sql)
				assert.Empty(t, measured.Uncounted, sql)
				assert.Equal(t, want, measured.Rows, "%s: %v", sql, measured.Tables)
				if keep > 0 && assert.Empty(t, measured.Kept.Missing, sql) {
					assert.ElementsMatch(t, d.dump(tables...), replay(t, before, measured.Kept), sql)
				}
				d.do("ROLLBACK")
			}
		}
	})
}

func TestKeptValuesIgnoreTheSessionsSettings(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.define("CREATE TABLE odd (at " + d.pick("timestamptz", "timestamp(3)") + ", name varchar(9), f " + d.pick("real", "float") +
			", b " + d.pick("bytea", "blob") + ", e text, n text, PRIMARY KEY (at, name))")
		d.do(d.pick("SET TimeZone = 'Asia/Tokyo'", "SET time_zone = '+09:00'"), d.pick("SET DateStyle = 'SQL, DMY'", "SET sql_select_limit = 1"),
			d.pick("SET extra_float_digits = -3", "DO 0"),
			"INSERT INTO odd VALUES ('2020-02-01 09:00:00.125', 'é''s', 16777215, "+d.pick(`'\x00ff'`, "X'00ff'")+", '', NULL)", "BEGIN")
		measured, _ := d.measure(&Known{}, Step{Keep: 10}, "UPDATE odd SET n = "+d.pick("$1", "?")+" WHERE at = "+d.pick("'01/02/2020 09:00:00.125'", "'2020-02-01 09:00:00.125'"), "x")
		require.Empty(t, measured.Kept.Missing)
		change := measured.Kept.Tables[0].Changes[0]
		assert.Equal(t, capture.Row{
			[]byte(d.pick("2020-02-01 00:00:00.125+00", "2020-02-01 00:00:00.125000")), []byte("é's"), []byte(d.pick("1.6777215e+07", "16777215")),
			[]byte(d.pick(`\x00ff`, "\x00\xff")), {}, nil,
		}, change.Before)
		assert.Equal(t, "x", string(change.After[5]))
		assert.Contains(t, d.dump("odd")[0], d.pick("01/02/2020 09:00:00.125", "2020-02-01 09:00:00.125"))
	})
}

func TestMeasurementSaysWhyItKeepsNothing(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.defineFamily()
		d.define("CREATE TABLE bare (n int)")
		for sql, why := range map[string]string{
			"INSERT INTO bare VALUES (1)":   "no primary key",
			"DELETE FROM team WHERE id = 1": "more than 2 rows",
			"UPDATE team SET name = 'x'":    "more than 2 rows",
		} {
			d.do("BEGIN")
			measured, _ := d.measure(&Known{}, Step{Count: true, Keep: 2}, sql)
			assert.Contains(t, measured.Kept.Missing, why, sql)
			assert.Empty(t, measured.Uncounted, sql)
			d.do("ROLLBACK")
		}
	})
}

func TestKnownTablesSaveReadsAndNoticeAChange(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.defineFamily()
		known := &Known{}
		run := func() (*Measured, int) {
			d.do("BEGIN")
			defer d.do("ROLLBACK")
			return d.measure(known, Step{Count: true, Keep: 10}, "DELETE FROM made WHERE id = 1")
		}
		run()
		if _, reads := run(); d.Dialect == classify.Postgres { // on MySQL, any other test's DDL makes it ask again
			assert.Equal(t, 2, reads)
		}
		d.Exec(t, "CREATE TABLE later (id int PRIMARY KEY, made int, FOREIGN KEY (made) REFERENCES made (id) ON DELETE CASCADE)")
		d.Exec(t, "INSERT INTO later VALUES (1, 1)")
		d.Exec(t, "ALTER TABLE made ADD extra int")
		measured, _ := run()
		assert.Equal(t, []activity.TableRows{{Table: "made", Rows: 1}}, slices.DeleteFunc(measured.Tables, func(t activity.TableRows) bool { return t.Table == "later" }))
		assert.EqualValues(t, 2, measured.Rows)
		assert.Len(t, measured.Kept.Tables[0].Columns, 3)
	})
}

func TestPostgresFindsRowsWithRandomKeys(t *testing.T) {
	each(t, func(t *testing.T, d *desk) {
		d.define("CREATE TABLE tagged (id " + d.pick("uuid DEFAULT gen_random_uuid()", "char(36) DEFAULT (uuid())") + " PRIMARY KEY, n int)")
		d.do("INSERT INTO tagged (n) VALUES (1)", "BEGIN", "INSERT INTO tagged (n) VALUES (2)")
		measured, _ := d.measure(&Known{}, Step{Keep: 10}, "INSERT INTO tagged (n) VALUES (3), (4)")
		if d.Dialect == classify.MySQL {
			assert.Equal(t, string(errNewKeys), measured.Kept.Missing)
			return
		}
		require.Empty(t, measured.Kept.Missing)
		var made []string
		for _, change := range measured.Kept.Tables[0].Changes {
			made = append(made, string(change.After[1]))
		}
		assert.ElementsMatch(t, []string{"3", "4"}, made)
	})
}

func TestPostgresKeepsOneSpellingUnderEachSetting(t *testing.T) {
	d := newDesk(t, testdb.New(t, classify.Postgres), false)
	d.define("CREATE TABLE odd (id int PRIMARY KEY, at timestamptz, span interval, f float8, b bytea, price money)")
	d.do(`INSERT INTO odd VALUES (1, '2020-02-01 00:00+00', '-1 day 2 hours', 0.1::float8 + 0.2::float8, '\x00ff', -1234.5)`)
	want := capture.Row{[]byte("1"), []byte("2020-02-01 00:00:00+00"), []byte("-1 days +02:00:00"), []byte("0.30000000000000004"),
		[]byte(`\x00ff`), []byte("-$1,234.50")}
	for _, setting := range []string{"TimeZone = 'UTC'", "TimeZone = 'Etc/GMT+3'", "DateStyle = 'ISO, DMY'", "DateStyle = German",
		"IntervalStyle = postgres_verbose", "extra_float_digits = 0", "bytea_output = escape"} {
		d.do("BEGIN", "SET LOCAL "+setting)
		measured, _ := d.measure(&Known{}, Step{Keep: 10}, "DELETE FROM odd")
		assert.Equal(t, want, measured.Kept.Tables[0].Changes[0].Before, setting)
		d.do("ROLLBACK")
	}
}

func TestPostgresKeepsNoRowsThatItCannotLock(t *testing.T) {
	d := newDesk(t, testdb.New(t, classify.Postgres), false)
	d.defineFamily()
	role := d.Name + "_remover"
	d.do("BEGIN", "CREATE ROLE "+role, "GRANT SELECT, INSERT, DELETE ON made TO "+role, "SET LOCAL ROLE "+role)
	const remove, why = "DELETE FROM made", "needs the UPDATE privilege on made"
	assert.Contains(t, d.preview(remove).Unkept, why)
	measured, _ := d.measure(&Known{}, Step{Count: true, Keep: 10}, remove)
	assert.Contains(t, measured.Kept.Missing, why)
	assert.EqualValues(t, 1, measured.Rows)

	measured, _ = d.measure(&Known{}, Step{Keep: 10}, "INSERT INTO made VALUES (7, 7)")
	assert.Empty(t, measured.Kept.Missing)
	d.do("ROLLBACK")
}

func TestPostgresWithoutStatisticsCountsNoWriteThatRunsCode(t *testing.T) {
	d := newDesk(t, testdb.New(t, classify.Postgres), false)
	d.defineFamily()
	d.define("CREATE FUNCTION wipe() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM orders; RETURN NULL; END'")
	d.define("CREATE TRIGGER wipe AFTER INSERT OR UPDATE ON badge EXECUTE FUNCTION wipe()")
	d.define("CREATE TABLE noted (id int, n int DEFAULT vouched_note('x'))")
	d.define("CREATE TABLE ruled (made int REFERENCES made ON DELETE CASCADE)")
	d.define("CREATE RULE wipe AS ON DELETE TO ruled DO ALSO DELETE FROM orders")
	for sql, uncounted := range map[string]obstacle{
		"INSERT INTO badge VALUES (9, 1, 10)": errCodeUncounted,
		"INSERT INTO noted VALUES (1)":        errCodeUncounted,
		"DELETE FROM made":                    errCodeUncounted,
		"DELETE FROM team WHERE id = 1":       errCodeUncounted, // its cascade updates badge
		"INSERT INTO made VALUES (7, 7)":      "",
		"UPDATE team SET name = 'x'":          "",
	} {
		d.do("BEGIN", "SET LOCAL track_counts = off")
		measured, _ := d.measure(&Known{}, Step{Count: true}, sql)
		assert.EqualValues(t, uncounted, measured.Uncounted, sql)
		d.do("ROLLBACK")
	}
}

func TestPostgresCountsAWriteToPgClassAsAnyOther(t *testing.T) {
	d := newDesk(t, testdb.New(t, classify.Postgres), false)
	d.do("BEGIN", "CREATE TABLE fresh (id int)")
	measured, _ := d.measure(&Known{}, Step{Count: true}, "UPDATE pg_class SET reltuples = 9 WHERE relname = 'fresh'")
	assert.Empty(t, measured.Uncounted)
	assert.EqualValues(t, 1, measured.Rows)
	d.do("ROLLBACK")
}
