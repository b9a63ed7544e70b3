package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/testdb"
	"writegate/test/lab"
)

// valueKind is a column's type, with values that are hard to carry.
type valueKind struct {
	sqlType string
	values  []string
}

var postgresKinds = []valueKind{
	{"float8", []string{"0.1", "1e308", "'NaN'", "'-0'", "5e-324", "0.30000000000000004"}},
	{"real", []string{"0.1", "3.4028235e38", "'-Infinity'", "16777217"}},
	{"numeric", []string{"1.0", "1.00", "'NaN'", "123456789012345678901234567890.123"}},
	{"text", []string{"''", "'NULL'", "'it''s'", `E'a\\b\n'`, "'ünï 😀'", "' x '"}},
	{"char(4)", []string{"''", "'a'", "'a b'"}},
	{"bytea", []string{`'\x'`, `'\x00ff27'`, `'\x5c'`}},
	{"timestamptz", []string{"'2024-10-27 01:30:00.123456+00'", "'infinity'", "'0044-03-15 12:00+00 BC'", "'1890-01-02 00:00+00'"}},
	{"date", []string{"'2024-02-03'", "'0001-01-01'"}},
	{"interval", []string{"'-1 day +2 hours'", "'1 mon'", "'30 days'"}},
	{"json", []string{`'{"b": 1,  "a": 2}'`, "'null'", `'"x"'`}},
	{"jsonb", []string{`'{"a": [1.10]}'`, "'null'"}},
	{"int[]", []string{"'{}'", "'{{1,NULL},{3,4}}'", "'[0:1]={1,2}'"}},
	{"bit varying(8)", []string{"B''", "B'010'"}},
	{"boolean", []string{"true", "false"}},
	{"money", []string{"1.05", "-20"}},
	{"inet", []string{"'192.0.2.1'", "'192.0.2.0/24'"}},
	{"point", []string{"'(0.1,2)'", "'(1e100,-3)'"}},
	{"mood", []string{"'sad'", "''"}},
	{"pair", []string{"ROW(NULL, NULL)", "ROW(1, 'a,\"b')"}},
}

var mysqlKinds = []valueKind{
	{"double", []string{"0.1", "1.7976931348623157e308", "5e-324", "0.30000000000000004"}},
	{"float", []string{"0.1", "3.402823e38", "16777217", "1.2345678"}},
	{"decimal(40,10)", []string{"1.5", "-123456789012345678901234567890.0000000001"}},
	{"bigint unsigned", []string{"0", "18446744073709551615"}},
	{"varchar(20) CHARACTER SET utf8mb4", []string{"''", "'NULL'", "'it''s'", `'a\\b\0'`, "'ünï 😀'", "'x '", "'X'"}},
	{"text CHARACTER SET latin1", []string{"''", "'é€'"}},
	{"blob", []string{"X''", "X'00ff27'", "X'5c'"}},
	{"binary(3)", []string{"X'00'", "X'ff20'"}},
	{"timestamp(6) NULL", []string{"'2024-10-27 01:30:00.123456'", "'1999-01-01 00:00:00'"}},
	{"timestamp(6) NULL ON UPDATE CURRENT_TIMESTAMP(6)", []string{"'2024-10-27 01:30:00'"}},
	{"datetime(3)", []string{"'1000-01-01 00:00:00.001'", "'9999-12-31 23:59:59'"}},
	{"time(1)", []string{"'-838:59:58.5'", "'00:00:00'"}},
	{"year", []string{"0", "2155"}},
	{"bit(64)", []string{"b'0'", "X'ffffffffffffffff'", "b'110001'"}},
	{"enum('2','1','')", []string{"'1'", "'2'", "''"}},
	{"set('a','b')", []string{"''", "'a,b'"}},
	{"json", []string{`'{"b": 1.0,  "a": [1e30, "é"]}'`, "'null'", `'"x"'`}},
	{"geometry", []string{"POINT(0.1, 2)", "ST_GeomFromText('LINESTRING(0 0, 1 1)')"}},
}

// undoFamily is a random pair of tables: parents, and children that refer to them and to each other.
type undoFamily struct {
	*rand.Rand
	dialect       classify.Dialect
	parent, child string
	kinds         []valueKind
	composite     bool
	// fresh is above every key so far.
	fresh int
}

func (f *undoFamily) one(choices ...string) string { return choices[f.IntN(len(choices))] }

func (f *undoFamily) value(column int) string {
	return f.one(append([]string{"NULL"}, f.kinds[column].values...)...)
}

func (f *undoFamily) insert(ids ...int) string {
	columns := "id, part, n"
	for i := range f.kinds {
		columns += fmt.Sprintf(", c%d", i)
	}
	var rows []string
	for _, id := range ids {
		row := fmt.Sprintf("%d, 'k', %d", id, f.IntN(100))
		for i := range f.kinds {
			row += ", " + f.value(i)
		}
		rows = append(rows, "("+row+")")
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", f.parent, columns, strings.Join(rows, ", "))
}

func (f *undoFamily) key() string {
	if f.composite {
		return "id, part"
	}
	return "id"
}

func (f *undoFamily) define(t *testing.T, db *testdb.DB) {
	columns := "id int, part varchar(5), n int, twice int GENERATED ALWAYS AS (n * 2) STORED"
	for i, kind := range f.kinds {
		columns += fmt.Sprintf(", c%d %s", i, kind.sqlType)
	}
	create := fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", f.parent, columns, f.key())
	if f.dialect == classify.Postgres && f.IntN(3) == 0 {
		create += fmt.Sprintf(" PARTITION BY RANGE (id); CREATE TABLE %[1]s_low PARTITION OF %[1]s FOR VALUES FROM (0) TO (5);"+
			"CREATE TABLE %[1]s_high PARTITION OF %[1]s DEFAULT", f.parent)
	}
	db.Exec(t, create)
	db.Exec(t, fmt.Sprintf(`CREATE TABLE %[1]s (serial_id int %[2]s PRIMARY KEY, id int, part varchar(5), boss int,
		FOREIGN KEY (%[3]s) REFERENCES %[4]s (%[3]s) ON DELETE %[5]s ON UPDATE CASCADE,
		FOREIGN KEY (boss) REFERENCES %[1]s (serial_id) ON DELETE %[6]s)`, f.child, lab.Pick(f.dialect, "GENERATED ALWAYS AS IDENTITY", "AUTO_INCREMENT"),
		f.key(), f.parent, f.one("CASCADE", "SET NULL"), f.one("CASCADE", "SET NULL")))
	db.Exec(t, f.insert(1, 2, 3, 4, 5, 6, 7, 8))
	for range 10 {
		db.Exec(t, fmt.Sprintf("INSERT INTO %s (id, part) VALUES (%d, 'k')", f.child, 1+f.IntN(8)))
	}
	for id := 1; id < 8; id++ {
		db.Exec(t, fmt.Sprintf("UPDATE %s SET boss = %d WHERE serial_id = %d", f.child, id+1+f.IntN(3), id))
	}
}

// write gives a statement. The first of a transaction changes the parent with some id.
func (f *undoFamily) write(first bool, id int) string {
	f.fresh += 100
	where, column := fmt.Sprintf(" WHERE id BETWEEN %d AND %d", id, id+f.IntN(3)), f.IntN(len(f.kinds))
	writes := []string{
		fmt.Sprintf("UPDATE %s SET n = n + 1, c%d = %s", f.parent, column, f.value(column)) + where,
		fmt.Sprintf("UPDATE %s SET id = id + %d", f.parent, f.fresh) + where,
		"DELETE FROM " + f.parent + where,
		f.insert(id, f.fresh) + lab.Pick(f.dialect, " ON CONFLICT ("+f.key()+") DO UPDATE SET n = -1", " ON DUPLICATE KEY UPDATE n = -1"),
		f.insert(f.fresh, f.fresh+1),
		fmt.Sprintf("INSERT INTO %s (id, part) SELECT id, part FROM %s", f.child, f.parent) + where,
		"DELETE FROM " + f.child + where,
	}
	if first {
		writes = writes[:4]
	}
	return f.one(writes...)
}

// dump reads both tables, in forms that lose nothing and share no code with the proxy's.
func (f *undoFamily) dump(t *testing.T, db *testdb.DB) []string {
	parent, child := "SELECT CAST(t AS text) FROM "+f.parent+" t", "SELECT CAST(t AS text) FROM "+f.child+" t"
	if f.dialect == classify.MySQL {
		cells := "id, part, n, twice"
		for i, kind := range f.kinds {
			cell := fmt.Sprint("c", i)
			if kind.sqlType == "float" {
				cell = "CAST(" + cell + " AS DOUBLE)"
			}
			cells += ", IFNULL(HEX(CAST(" + cell + " AS BINARY)), '-')"
		}
		parent, child = "SELECT CONCAT_WS('|', "+cells+") FROM "+f.parent, "SELECT JSON_ARRAY(serial_id, id, part, boss) FROM "+f.child
	}
	return slices.Sorted(slices.Values(append(db.Column(t, parent), db.Column(t, child)...)))
}

func TestUndoGivesBackIdenticalTables(t *testing.T) {
	lab.Each(t, func(t *testing.T, dialect classify.Dialect) {
		p := lab.Start(t, dialect)
		p.Unlock(t, "--mode", "full-access")
		agent := p.Connect(t)
		for _, sql := range lab.Pick(dialect, []string{
			"CREATE TYPE mood AS ENUM ('sad', '')", "CREATE TYPE pair AS (a int, b text)", "SET TimeZone = 'Asia/Kathmandu'",
			"SET DateStyle = 'SQL, DMY'", "SET extra_float_digits = -3", "SET bytea_output = escape", "SET IntervalStyle = sql_standard",
		}, []string{"SET time_zone = '+05:45'"}) {
			agent.Exec(t, sql)
		}
		for seed := range uint64(6) {
			f := &undoFamily{Rand: rand.New(rand.NewPCG(seed, 1)), dialect: dialect, parent: fmt.Sprint("parent", seed), child: fmt.Sprint("child", seed)}
			f.composite, f.kinds = f.IntN(2) == 0, slices.Clone(lab.Pick(dialect, postgresKinds, mysqlKinds))
			f.Shuffle(len(f.kinds), func(i, j int) { f.kinds[i], f.kinds[j] = f.kinds[j], f.kinds[i] })
			f.kinds = f.kinds[:8]
			f.define(t, p.DB)
			undoAndRedo(t, p, agent, f)
		}
	})
}

func undoAndRedo(t *testing.T, p *lab.Proxy, agent *lab.Session, f *undoFamily) {
	before, id := f.dump(t, p.DB), 1+f.IntN(8)
	writes := []string{f.write(true, id)}
	for range f.IntN(4) {
		writes = append(writes, f.write(false, 1+f.IntN(8)))
	}
	t.Log(strings.Join(writes, ";\n"))
	for _, sql := range slices.Concat([]string{"BEGIN"}, writes, []string{"COMMIT"}) {
		agent.Exec(t, sql)
	}
	write := p.AwaitOutcome(t, writes[len(writes)-1], activity.Committed).ID
	after := f.dump(t, p.DB)
	require.NotEqual(t, before, after)

	undo := p.Undo(t, write, "--transaction")
	require.Equal(t, before, f.dump(t, p.DB))
	redo := p.Undo(t, undo)
	require.Equal(t, after, f.dump(t, p.DB))

	// The application changes the first write's row, or takes the key that it gave up.
	card := p.AskUndo(t, redo)
	if p.DB.Value(t, fmt.Sprintf("SELECT count(*) FROM %s WHERE id = %d", f.parent, id)) == "0" {
		p.DB.Exec(t, f.insert(id))
	}
	p.DB.Exec(t, fmt.Sprintf("UPDATE %s SET n = 1000 WHERE id = %d", f.parent, id))
	changed := f.dump(t, p.DB)
	assert.Contains(t, p.Fails(t, "approve", card.ID), "changed since")
	require.Equal(t, changed, f.dump(t, p.DB))
}
