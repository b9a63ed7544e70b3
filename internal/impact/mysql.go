package impact

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type mysqlDialect struct {
	p *preview
	// session is nil until it has been read.
	session *mysqlSession
	latest  latestRows
	// monitor is a session like latest that has taken the monitor's role.
	monitor latestRows
	// staysInSession says that no more descriptions are read on the latest session.
	staysInSession bool
	// keys is every foreign key that the account can see, once it has been read.
	keys [][]string
	// code has the answers to lookupCode.
	code map[string][][]string
}

var mysqlWords = vocabulary{
	volatile: []string{
		"rand(", "rand()", "uuid()", "uuid_short()", "uuid_v4()", "uuid_v7()", "sys_guid()", "random_bytes(", "rownum()", "tablesample",
	},
	clock: []string{
		"now(", "now()", "sysdate(", "sysdate()", "curdate()", "curtime(", "curtime()", "unix_timestamp()",
		"current_timestamp", "current_date", "current_time", "localtimestamp", "localtime",
		"utc_timestamp", "utc_date", "utc_time",
	},
	effects:   []string{":=", "last_insert_id(", "get_lock(", "release_lock(", "release_all_locks()"},
	nameQuote: "`",
}

func (*mysqlDialect) vocabulary() *vocabulary { return &mysqlWords }

func (d *mysqlDialect) close() {
	d.staysInSession = true
	d.latest.close()
	d.monitor.close()
}

func (*mysqlDialect) literal(s string) string { return mysqlString(s) }

// mysqlString spells a string that means the same in every sql_mode and character set.
func mysqlString(s string) string {
	if s == "" || strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' }) {
		return fmt.Sprintf("_utf8mb4 X'%x'", s)
	}
	return quoted(s, "'")
}

func (*mysqlDialect) arguments(execute code, _ string) (values []code, doubt string, err error) {
	_, using := execute.cut("using")
	for _, value := range using.from(1).list() {
		if len(value) > 1 {
			value = slices.Concat(code{{text: "("}}, value, code{{text: ")"}})
		}
		values = append(values, value)
	}
	return values, "The statement runs with the database and settings that it was prepared with, which may not be these.", nil
}

func (*mysqlDialect) source(w *write, _ target) code { return w.from }

// derive names the columns through WITH, since a derived table may not repeat a column's name.
func (*mysqlDialect) derive(w *write, columns int) (code, int, error) {
	return compose("(WITH writegate_named (%) AS (%) SELECT * FROM writegate_named) AS writegate_query",
		numberedList(columns), w.query), columns, nil
}

// doubts knows that InnoDB runs a cascade while the write is still looking for rows. A trigger cannot
// skip a row, nor change a table that the statement uses.
func (*mysqlDialect) doubts(s *selection) (doubts []string) {
	if s.verb == onInsert {
		return nil
	}
	for _, t := range s.cascaded {
		if t.aliased || s.reach.mentions[strings.ToLower(t.name)] {
			doubts = append(doubts, "A cascade may change rows that the statement has yet to look at.")
		}
	}
	if s.reach.mentions["@"] && (slices.ContainsFunc(s.target.triggers, s.target.action(s.write).fires) ||
		slices.ContainsFunc(s.sets, func(set assignment) bool { return set.value.has(":=") })) {
		doubts = append(doubts, "The statement or a trigger may change the variable that chooses the rows.")
	}
	return doubts
}

func (d *mysqlDialect) count(s *selection, f *finding) (int64, error) {
	if d.p.countsChanged(s) {
		rows, err := d.countChanged(s, f)
		if err == nil || errors.Is(err, errTimeUp) {
			return rows, err
		}
		f.doubt(doubtChanged)
	}
	counts, err := d.numbers(s, s.counting(), f)
	if err != nil {
		return 0, err
	}
	s.matched = counts[0]
	return s.matched, nil
}

// estimate multiplies out the plan's first join: the rows of each table, less those filtered.
func (d *mysqlDialect) estimate(query code) (int64, error) {
	explain := "EXPLAIN FORMAT=TRADITIONAL %"
	if d.session.mariaDB {
		explain = "EXPLAIN EXTENDED %"
	}
	plan, err := d.p.send(d.p.current(), d.p.rows, compose(explain, query))
	if err != nil {
		return 0, err
	}
	rows, filtered := slices.Index(plan.Columns, "rows"), slices.Index(plan.Columns, "filtered")
	steps := texts(plan)
	if rows < 0 || filtered < 0 || len(steps) == 0 {
		return 0, errTimeUp
	}
	estimate := 1.0
	for _, step := range steps {
		if step[0] != steps[0][0] {
			break
		}
		n, _ := strconv.ParseFloat(step[rows], 64)
		if percent, err := strconv.ParseFloat(step[filtered], 64); err == nil {
			n *= percent / 100
		}
		estimate *= n
	}
	return whole(estimate), nil
}

// blocks follows InnoDB's online DDL. The server chooses by details that a statement does not show,
// so what is not sure to run online may block.
func (*mysqlDialect) blocks(a *alteration, t *table) string {
	const (
		briefly = "readers and writers briefly, at its start and end"
		mayCopy = "writers, if the server has to copy the table"
	)
	option := func(name, value string) bool { return a.rest.has(name, value) || a.rest.has(name, "=", value) }
	switch {
	case a.verb == "truncate", a.noun == "view", a.verb == "drop" && a.noun != "index", option("lock", "exclusive"):
		return blocksAll
	case option("lock", "shared"), option("algorithm", "copy"), a.search, t.irreversible:
		return blocksWriters
	case option("lock", "none"), option("algorithm", "instant"), a.noun == "index":
		return briefly
	}
	return strictest(a.rest, []string{briefly, mayCopy, blocksWriters}, func(c code) string {
		switch {
		case c.has("fulltext"), c.has("spatial"), c.starts("convert"):
			return blocksWriters
		case c.has("foreign", "key") && c.starts("add"), c.has("check"), c.has("references"), c.has("primary"),
			c.has("auto_increment"), c.has("as"), c.has("partition"), c.has("versioning"):
			return mayCopy
		case c.at(0).is("add", "drop", "rename", "alter", "comment", "algorithm", "lock"):
			return briefly
		}
		return mayCopy
	})
}
