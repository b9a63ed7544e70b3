package impact

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
)

// MaxTiedRows is the largest exact count that is tied to its rows.
const MaxTiedRows = 10_000

// keysPerRead bounds the keys in the text of one read.
const keysPerRead = 2000

// image describes how a table's rows are written down, with the columns that wanted passes and the key's.
func (p *preview) image(t *table, wanted func(column) bool) *capture.Table {
	image := &capture.Table{Schema: t.schema, Name: t.name, Label: t.label, Triggered: len(t.triggers) > 0 || t.triggersHidden}
	for _, c := range t.columns {
		if c.key {
			image.Key = append(image.Key, len(image.Columns))
		} else if !wanted(c) {
			continue
		}
		image.Columns = append(image.Columns, capture.Column{
			Name: c.name, Type: c.sqlType, Form: p.form(c), Generated: c.generated, Secret: classify.IsSecretName(c.name),
		})
	}
	return image
}

func (p *preview) form(c column) capture.Form {
	if p.Dialect != classify.MySQL {
		return capture.PostgresText
	}
	switch t := typeOf(c); {
	case t.name == "timestamp":
		return capture.MySQLInstant
	case t.name == "float":
		return capture.MySQLFloat
	case integerBits[t.name] > 0, slices.Contains([]string{"decimal", "double", "bit", "year"}, t.name):
		return capture.MySQLNumber
	case t.isBytes(), t.isShape():
		return capture.MySQLBytes
	}
	return capture.MySQLText
}

// exactly turns a SELECT of numbered columns into one that gives their values in their forms. On PostgreSQL,
// pin fixes the settings that shape a value. The query is quicker without, but its answer may be misspelt.
func (p *preview) exactly(query code, columns []capture.Column, pin bool) code {
	cells := make([]string, len(columns))
	for i, c := range columns {
		cells[i] = c.Read("writegate_rows." + numbered(i).String())
	}
	list := raw(strings.Join(cells, ", "))
	if p.Dialect == classify.MySQL {
		return compose("SELECT 1, % FROM (%) AS writegate_rows LIMIT 18446744073709551615", list, query)
	}
	if !pin {
		return compose("SELECT (SELECT %), % FROM (%) AS writegate_rows", raw(capture.PostgresSpellsAlike), list, query)
	}
	// The rows are chosen under the session's settings and spelled under fixed ones, which are then put
	// back. Each step counts the rows of the one before, so it cannot start sooner.
	var saved, pinned, restored []string
	for i, setting := range capture.PostgresSettings {
		saved = append(saved, fmt.Sprintf("pg_catalog.current_setting('%s') AS s%d", setting[0], i))
		pinned = append(pinned, fmt.Sprintf("pg_catalog.set_config('%s', '%s', true) AS p%d", setting[0], setting[1], i))
		restored = append(restored, fmt.Sprintf("pg_catalog.set_config('%s', s%d, true)", setting[0], i))
	}
	return compose(`WITH writegate_rows AS MATERIALIZED (%),
		writegate_saved AS MATERIALIZED (SELECT % FROM (SELECT count(*) FROM writegate_rows) AS chosen),
		writegate_pinned AS MATERIALIZED (SELECT *, % FROM writegate_saved),
		writegate_text AS MATERIALIZED (SELECT 1, % FROM writegate_pinned, writegate_rows),
		writegate_restored AS MATERIALIZED (SELECT % FROM writegate_pinned, (SELECT count(*) FROM writegate_text) AS spelled)
		SELECT writegate_text.* FROM writegate_restored LEFT JOIN writegate_text ON true`,
		query, raw(strings.Join(saved, ", ")), raw(strings.Join(pinned, ", ")), list, raw(strings.Join(restored, ", ")))
}

// misspelt reports whether an answer to exactly was given under settings that should have been pinned.
func misspelt(result *engine.Table) bool {
	return len(result.Rows) > 0 && result.Rows[0][0] != nil && *result.Rows[0][0] == "f"
}

// exactRows reads the answer to exactly.
func exactRows(result *engine.Table) (rows []capture.Row, err error) {
	for _, cells := range result.Rows {
		if cells[0] == nil {
			continue
		}
		row := make(capture.Row, len(cells)-1)
		for i, cell := range cells[1:] {
			if cell == nil {
				continue
			}
			if row[i], err = hex.AppendDecode([]byte{}, []byte(*cell)); err != nil {
				return nil, errUnreadable
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func namesOf(columns []capture.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

func keyOf(image *capture.Table) (key []capture.Column) {
	for _, place := range image.Key {
		key = append(key, image.Columns[place])
	}
	return key
}

// where is the rows of a table that meet a condition, which names it writegate_table.
func (p *preview) where(t *table, events event, condition func(target) code) *rowSet {
	named := target{reference: reference{alias: []string{"writegate_table"}}, table: t}
	return &rowSet{action: action{table: t, events: events}, target: named, query: func(columns code) code {
		return compose("SELECT % FROM % AS writegate_table WHERE %", columns, raw(p.quote(t.schema, t.name)), condition(named))
	}}
}

// withKeys is the rows of a table that have one of some keys, each a list of values.
func (p *preview) withKeys(t *table, events event, key []capture.Column, keys []code) *rowSet {
	items := make([]code, len(keys))
	for i, values := range keys {
		items[i] = compose("(%)", values)
	}
	list := join(items, ",")
	if p.Dialect == classify.Postgres && len(key) > 1 { // a list of rows would be planned as one OR for each
		list = compose("VALUES %", list)
	}
	return p.where(t, events, func(t target) code { return compose("(%) IN (%)", join(p.columns(t, namesOf(key)), ","), list) })
}

// byKeys gives the sets that hold the rows with some keys.
func (p *preview) byKeys(t *table, events event, key []capture.Column, keys []capture.Row) (sets []*rowSet) {
	for some := range slices.Chunk(keys, keysPerRead) {
		lists := make([]code, len(some))
		for i, row := range some {
			literals := make([]string, len(key))
			for j, c := range key {
				literals[j] = c.Literal(row[j])
			}
			lists[i] = raw(strings.Join(literals, ", "))
		}
		sets = append(sets, p.withKeys(t, events, key, lists))
	}
	return sets
}

// choosesFreely reports whether the text leaves it to the server, or to chance, which rows are written.
func (p *preview) choosesFreely(s *selection) bool {
	deciding := compose("% % % % %", s.with, s.write.from, s.others, s.where, s.order)
	words := mentionsOf(deciding)
	return len(s.limit) > 0 && !s.ordered() || words.any(p.dialect.vocabulary().volatile) != "" || words.calls("random") ||
		s.picksFreely(deciding)
}

// tie notes which rows an exact count stands for.
func (p *preview) tie(selections []*selection, f *finding) {
	s := selections[0]
	image := p.image(s.target.table, func(column) bool { return false })
	if f.doubted || len(selections) > 1 || s.verb == onInsert || s.matched > MaxTiedRows || image.Key == nil || p.choosesFreely(s) {
		return
	}
	if earlier := p.earlier.tables[strings.ToLower(image.Name)]; earlier != nil &&
		slices.ContainsFunc(image.Columns, func(c capture.Column) bool { return earlier.columns[strings.ToLower(c.Name)] }) {
		return // the rows will have other keys by then
	}
	query := p.rowsOf(p.selected(s), p.columns(s.target, namesOf(image.Columns)), 0)
	keys, err := p.readKeys(compose("SELECT DISTINCT * FROM (%) AS writegate_keys LIMIT %", query, number(MaxTiedRows+1)), image.Columns)
	if err != nil {
		f.doubt("The rows could not be noted: " + explain(err) + ".")
		return
	}
	f.Keys = capture.Keys{}
	for _, key := range keys {
		f.Keys = f.Keys.Add(key)
	}
}

// readKeys vets the query alone: what exactly adds is this package's own text, and puts back what it sets.
func (p *preview) readKeys(query code, key []capture.Column) ([]capture.Row, error) {
	if _, _, err := p.vet(query); err != nil {
		return nil, err
	}
	sql, params := p.spell(p.exactly(query, key, true))
	ctx := p.current()
	result, err := p.rows(ctx, sql, params)
	switch {
	case ctx.Err() != nil:
		return nil, errTimeUp
	case err != nil:
		return nil, err
	}
	return exactRows(result)
}
