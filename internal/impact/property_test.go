package impact

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/testdb"
)

var (
	cases = flag.Int("cases", 150, "writes that the property test generates for each kind of session")
	seed  = flag.Uint64("seed", 1, "the property test's seed")
)

// field is a column of the generated table, with values that it may hold and others to assign.
type field struct {
	name, postgres, mysql string
	held, assigned        []string
}

var fields = []field{
	{"n", "smallint", "tinyint", []string{"0", "1", "2", "127"}, []string{"t.n + 0.4", "t.n + 0.5", "2.5e0", "'2'", "t.n * 2", "t.id % 3", "-t.n", "t.d"}},
	{"d", "numeric(5,2)", "decimal(5,2)", []string{"0", "0.01", "1.50", "2"}, []string{"t.d * 1.1", "t.d / 3", "1.504", "1.495e0", "'2.0'", "t.n"}},
	{"f", "float8", "double", []string{"0", "0.1", "2"}, []string{"t.f * 1", "t.f + 1e-20", "0.1e0", "t.d"}},
	{"s", "varchar(4)", "varchar(4)", []string{"'a'", "'A'", "'a '", "'é'", "'e'", "'2'", "'abcd'"}, []string{"lower(t.s)", "2", "'abcd  '", "t.c", "concat(t.s, '')", "'abcde'"}},
	{"c", "char(3)", "char(3) CHARACTER SET latin1", []string{"'a'", "'A'", "'é'", "''"}, []string{"'a '", "upper(t.c)", "' '"}},
	{"b", "text", "text", []string{"'a'", "'b'", "''"}, []string{"t.s", "t.b", "concat(t.n)", "(SELECT max(label) FROM kin WHERE kin.t_id = t.id)"}},
	{"e", "text", "enum('a','b','2')", []string{"'a'", "'b'", "'2'"}, []string{"'A'", "2", "'1'", "'b '", "t.e"}},
	{"at", "timestamp(0)", "datetime", []string{"'2020-01-01'", "'2020-01-01 00:00:01'"}, []string{"'2020-01-01 00:00:00.6'", "'2020-1-1'", "now()", "t.at"}},
	{"day", "date", "date", []string{"'2020-01-01'", "'2020-01-02'"}, []string{"t.at", "'2020-01-01 10:00:00'", "'20200102'"}},
	{"bin", "bytea", "binary(2)", []string{"'a'", "'ab'"}, []string{"t.bin"}},
	{"j", "jsonb", "json", []string{`'{"a": 1}'`, "'[]'"}, []string{`'{"a":1}'`, `'{"a": 1.0}'`, "t.j"}},
	{"flag", "boolean", "bit(1)", []string{"TRUE", "FALSE"}, []string{"t.n > 1", "t.flag"}},
}

// generator makes writes to t, which has a key, and kin, whose rows refer to it and repeat.
type generator struct {
	*rand.Rand
	*desk
	values []string
}

func (g *generator) one(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) maybe(sql string) string { return g.one(sql, "", "") }

func (g *generator) held(f field) string { return g.one(append(slices.Clip(f.held), "NULL")...) }

// number is a small number, which may be bound.
func (g *generator) number(limit int) string {
	n := fmt.Sprint(g.IntN(limit))
	if g.IntN(3) > 0 {
		return n
	}
	g.values = append(g.values, n)
	return g.pick(fmt.Sprintf("$%d::int", len(g.values)), "?")
}

func (g *generator) create() {
	var columns, rows, kin []string
	for _, f := range fields {
		columns = append(columns, f.name+" "+g.pick(f.postgres, f.mysql))
	}
	for id := range 24 {
		row := []string{fmt.Sprint(id)}
		for _, f := range fields {
			row = append(row, g.held(f))
		}
		rows = append(rows, "("+strings.Join(row, ", ")+", DEFAULT)")
		kin = append(kin, fmt.Sprintf("(%d, %s)", g.IntN(12), g.one("'a'", "'b'", "NULL")))
	}
	g.define(fmt.Sprintf(`CREATE TABLE t (id int PRIMARY KEY, %s, touched timestamp(6) NULL %s);
		CREATE TABLE kin (id %s PRIMARY KEY, t_id int, label varchar(4), FOREIGN KEY (t_id) REFERENCES t (id) ON DELETE CASCADE);
		INSERT INTO t VALUES %s; INSERT INTO kin (t_id, label) VALUES %s`,
		strings.Join(columns, ", "), g.pick("", "ON UPDATE CURRENT_TIMESTAMP(6)"), g.pick("serial", "int AUTO_INCREMENT"),
		strings.Join(rows, ", "), strings.Join(kin, ", ")))
}

func (g *generator) condition(depth int) string {
	switch choice := g.IntN(12); {
	case choice < 3 && depth > 0:
		return g.maybe("NOT ") + "(" + g.condition(depth-1) + g.one(" AND ", " OR ") + g.condition(depth-1) + ")"
	case choice < 7:
		return "t.id " + g.one("<", ">=", "<>", "% 4 =") + " " + g.number(20)
	case choice < 10:
		f := fields[g.IntN(7)]
		return "t." + f.name + g.one(" IS NULL", " = "+g.held(f), " > "+g.held(f))
	}
	return g.one(
		"t.id IN (SELECT t_id FROM kin WHERE label = 'a')", "NOT EXISTS (SELECT 1 FROM kin WHERE t_id = t.id)",
		"t.n < (SELECT avg(n) FROM (SELECT DISTINCT n FROM t) o)", "t.id IN (SELECT id FROM paid_orders)",
		"t.id <= with_tax(5)", g.pick("random()", "rand()")+" < 0.5", "t.id = add_note('x')")
}

func (g *generator) assignments() string {
	var sets []string
	for _, i := range g.Perm(len(fields))[:1+g.IntN(2)*g.IntN(3)] {
		f := fields[i]
		value := g.one(g.held(f), g.one(f.assigned...))
		switch g.IntN(25) {
		case 0:
			value = "DEFAULT"
		case 1, 2:
			f, value = fields[0], g.number(3)
		case 3:
			f, value = fields[1], g.pick("nextval('ticket_seq')", "add_note('x')")
		}
		sets = append(sets, g.pick("", "t.")+f.name+" = "+value)
	}
	return strings.Join(sets, ", ")
}

func (g *generator) where() string {
	if g.IntN(10) == 0 {
		return ""
	}
	return " WHERE " + g.condition(2)
}

func (g *generator) limit() string {
	if g.Dialect == classify.Postgres || g.IntN(3) > 0 {
		return ""
	}
	return g.one("", " ORDER BY id DESC", " ORDER BY n", " ORDER BY s, id") + fmt.Sprint(" LIMIT ", g.IntN(9))
}

func (g *generator) write() string {
	g.values = nil
	postgres := g.Dialect == classify.Postgres
	on := g.one("k.t_id = t.id", "k.t_id = t.id AND k.label = 'a'", "k.label = t.b")
	joined := g.one("t JOIN kin k ON ", "kin k LEFT JOIN t ON ", "t LEFT JOIN kin k ON ") + on
	switch choice := g.IntN(20); {
	case choice < 9:
		return "UPDATE t SET " + g.assignments() + g.where() + g.limit()
	case choice < 12 && postgres:
		return "UPDATE t SET " + g.one("b = k.label", "n = 1") + " FROM kin k WHERE " + on + " AND " + g.condition(1)
	case choice < 12:
		return "UPDATE " + joined + " SET " + g.one("t.b = k.label", "n = 1", "t.s = 'a'", "label = t.s", "k.label = 'a'") + g.where()
	case choice < 14:
		return "DELETE FROM t" + g.where() + g.limit()
	case choice < 16 && postgres:
		return g.one("DELETE FROM t USING kin k", "WITH k AS (TABLE kin) DELETE FROM t USING k", "DELETE FROM kin k USING t") +
			" WHERE " + on + " AND " + g.condition(1)
	case choice < 16:
		return "DELETE " + g.one("t", "k", "k", "t, k") + " FROM " + joined + g.where()
	case choice < 18:
		return "INSERT INTO kin (t_id, label) SELECT " + g.maybe("DISTINCT ") + g.one("t.id", "1") + ", t.s FROM " +
			g.one("t", "t JOIN kin k ON "+on) + g.where() + g.maybe(" UNION SELECT 1, 'a'") + g.maybe(" LIMIT 7")
	}
	var rows []string
	for i := range 1 + g.IntN(8) {
		rows = append(rows, fmt.Sprintf("(%d, %s)", 22+g.IntN(2)*100+i, g.number(3)))
	}
	return "INSERT INTO t (id, n) VALUES " + strings.Join(rows, ", ") +
		g.maybe(g.pick(g.one(" ON CONFLICT DO NOTHING", " ON CONFLICT (id) DO UPDATE SET n = 1"), " ON DUPLICATE KEY UPDATE n = 1"))
}

func (g *generator) rows(sql string) [][]string {
	result, _, err := g.link.run(g.t.Context(), sql, nil)
	require.NoError(g.t, err, sql)
	return texts(result)
}

// state is the data and the sequences, as the session sees them.
func (g *generator) state() (state [][][]string) {
	for _, sql := range []string{
		"SELECT * FROM t ORDER BY id", "SELECT * FROM kin ORDER BY id", "SELECT * FROM notes ORDER BY id",
		g.pick("SELECT sequencename, last_value FROM pg_sequences ORDER BY 1", "SHOW CREATE TABLE kin"),
		g.pick("SELECT 1", "SHOW CREATE TABLE notes"),
	} {
		state = append(state, g.rows(sql))
	}
	return state
}

// checkSample holds the sample of a lone table's UPDATE or DELETE to the rows that the write left.
func (g *generator) checkSample(sql string, sample *activity.Sample) {
	if sample == nil || !strings.HasPrefix(sql, "UPDATE t SET") && !strings.HasPrefix(sql, "DELETE FROM t") ||
		strings.Contains(sql, "kin k") || strings.Contains(sql, "now()") || strings.Contains(sql, "LIMIT") {
		return
	}
	for _, row := range sample.Rows {
		if row.After == nil {
			assert.Empty(g.t, g.rows("SELECT id FROM t WHERE id = "+*row.Before[0]), sql)
		}
		for i, cell := range row.After {
			name := sample.Columns[i]
			if cell != nil && strings.HasPrefix(*cell, "(not evaluated") || slices.Contains([]string{"e", "bin", "flag"}, name) {
				continue
			}
			stored := g.rows(fmt.Sprintf("SELECT coalesce(%s, 'NULL') FROM t WHERE id = %s",
				g.pick(name+"::text", "CONCAT("+name+")"), *row.Before[0]))
			if name == "j" && cell != nil { // MySQL may keep a document that equals the new one
				assert.JSONEq(g.t, stored[0][0], *cell, sql)
				continue
			}
			assert.Equal(g.t, stored[0][0], spelled([]*string{cell}), "%s of row %s after %s %v", name, *row.Before[0], sql, g.values)
		}
	}
}

func TestExactCountsAreWhatWritesThenDo(t *testing.T) {
	for _, session := range []struct {
		name, setting string
		dialect       classify.Dialect
		changed       bool
	}{
		{"postgres", "SELECT 1", classify.Postgres, false},
		{"mysql matched", "SELECT 1", classify.MySQL, false},
		{"mysql changed", "SELECT 1", classify.MySQL, true},
		{"mysql changed, not strict", "SET sql_mode = ''", classify.MySQL, true},
	} {
		t.Run(session.name, func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(*seed, uint64(len(session.name)))), desk: newDesk(t, testdb.New(t, session.dialect), session.changed)}
			g.create()
			g.do(session.setting)
			var ran, exact int
			for range *cases {
				if g.IntN(3) == 0 {
					g.do("BEGIN", "SELECT * FROM t", fmt.Sprint("UPDATE t SET n = 1, s = 'a' WHERE id % 5 = ", g.IntN(5)))
				}
				sql := g.write()
				before := g.state()
				impact := g.previewAll(engine.Part{SQL: sql, Params: bound(g.values...)})[0]
				require.Equal(t, before, g.state(), "the preview of %s", sql)
				// A write that fails has no count to compare.
				_ = g.try(sql, bound(g.values...), func(rows int64) {
					if ran++; impact.Exact {
						exact++
						assert.Equal(t, rows, *impact.Rows, "%s %v", sql, g.values)
						g.checkSample(sql, impact.Sample)
					} else {
						assert.NotEmpty(t, impact.Note, sql)
					}
					assert.NotRegexp(t, "error|not counted|not found", impact.Note, "%s %v", sql, g.values)
				})
				g.do("ROLLBACK")
				g.sent = nil
			}
			t.Logf("%d writes, %d ran, %d exact", *cases, ran, exact)
			assert.Greater(t, ran, *cases*2/3)
			assert.Greater(t, exact, ran*3/5)
		})
	}
}

func TestExactCountsInABatchAreWhatItsWritesThenDo(t *testing.T) {
	for _, dialect := range testdb.Dialects {
		t.Run(string(dialect), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0)), desk: newDesk(t, testdb.New(t, dialect), false)}
			g.create()
			var later int
			for range *cases / 3 {
				parts := make([]engine.Part, 3)
				for i := range parts {
					g.values = nil
					if parts[i].SQL = "UPDATE t SET " + g.assignments() + g.where(); g.IntN(4) == 0 {
						parts[i].SQL = g.write()
					}
					parts[i].Params = bound(g.values...)
				}
				impacts := g.previewAll(parts...)
				g.do("BEGIN")
				for i, part := range parts {
					_, rows, err := g.link.run(t.Context(), part.SQL, part.Params)
					if err != nil {
						break
					}
					if impacts[i].Exact {
						later += min(i, 1)
						assert.Equal(t, rows, *impacts[i].Rows, "statement %d of\n%s\n%s\n%s", i, parts[0].SQL, parts[1].SQL, parts[2].SQL)
					}
				}
				g.do("ROLLBACK")
			}
			t.Logf("%d exact counts after an earlier write", later)
			assert.Greater(t, later, *cases/15)
		})
	}
}
