package tables

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"writegate/approvals"
	"writegate/internal/activity"
	"writegate/internal/store"
)

const (
	// probeDepth is how many entries of each index are stepped over, to see which is the sparsest.
	probeDepth = 1000
	// textBatch is how many requests a search for text asks for at a time.
	textBatch = 200
)

// clause is a piece of SQL with its values.
type clause struct {
	sql  string
	args []any
}

func (c clause) and(sql string, args ...any) clause {
	return clause{c.sql + " AND " + sql, slices.Concat(c.args, args)}
}

// index is one part of a filter that an index answers. A search walks one, and checks the rest on each request.
type index struct {
	// table is where the walk starts, and chooses picks its rows. Both call it i.
	table   string
	chooses clause
	// check is the same condition on a request r. It is written so that the planner does not walk it.
	check clause
}

const (
	requestsTable = "requests"
	termsTable    = "terms"
	keysTable     = "row_keys"
)

func columnIndex(column, value string) index {
	return index{requestsTable, clause{"i." + column + " = ?", []any{value}}, clause{"r." + column + " || '' = ?", []any{value}}}
}

func termIndex(term store.Term) index {
	chooses := clause{"i.term = ?", []any{term.Text}}
	if term.Schema != "" {
		chooses = chooses.and("i.schema_name IN (?, '')", term.Schema)
	}
	return index{termsTable, chooses, clause{
		"(SELECT count(*) FROM terms i WHERE i.time = r.time AND i.request = r.id AND " + chooses.sql + ") > 0", chooses.args,
	}}
}

func keyIndex(table activity.TableName, key string) index {
	chooses := clause{"i.table_name = ? AND i.row_key = ?", []any{table.Name, store.IndexedKey(key)}}
	if table.Schema != "" {
		chooses = chooses.and("i.schema_name IN (?, '')", table.Schema)
	}
	return index{keysTable, chooses, clause{"(SELECT count(*) FROM row_keys i WHERE i.request = r.id AND " + chooses.sql + ") > 0", chooses.args}}
}

func indexesOf(filter *activity.Filter) (indexes []index) {
	add := func(applies bool, i index) {
		if applies {
			indexes = append(indexes, i)
		}
	}
	table := activity.ParseTable(filter.Table)
	add(filter.Key != "", keyIndex(table, filter.Key))
	add(filter.Table != "", termIndex(store.TableTerm(table)))
	add(filter.DecidedBy != "", termIndex(store.DeciderTerm(filter.DecidedBy)))
	add(filter.Writes, termIndex(store.WriteTerm))
	add(filter.Connection != "", columnIndex("connection", filter.Connection))
	if filter.Among != nil && len(*filter.Among) == 1 {
		add(true, columnIndex("connection", (*filter.Among)[0]))
	}
	add(filter.Agent != "", columnIndex("agent", filter.Agent))
	add(filter.Status != "", columnIndex("status", string(filter.Status)))
	add(filter.Outcome != "", columnIndex("outcome", string(filter.Outcome)))
	if filter.Kind != nil {
		add(true, columnIndex("kind", filter.Kind.String()))
	}
	return indexes
}

// within adds the filter's span of time, on a column.
func within(c clause, column string, filter *activity.Filter) clause {
	since, until := int64(math.MinInt64), int64(math.MaxInt64)
	if !filter.Since.IsZero() {
		since = filter.Since.UnixMicro()
	}
	if !filter.Until.IsZero() {
		until = filter.Until.UnixMicro()
	}
	if filter.Before.ID != "" {
		until = min(until, filter.Before.Time.UnixMicro()+1)
	}
	return c.and(column+" >= ? AND "+column+" < ?", since, until)
}

// sparsest gives the place of the index whose first entries reach furthest back. The planner cannot tell:
// it does not know that one agent has made ten requests and another a million.
func sparsest(ctx context.Context, from Querier, indexes []index, filter *activity.Filter) (best int, _ error) {
	furthest := int64(math.MaxInt64)
	for at := 0; at < len(indexes) && len(indexes) > 1; at++ {
		i := indexes[at]
		where, reach, order := within(i.chooses, "i.time", filter), "i.time", " ORDER BY i.time DESC"
		if i.table == keysTable { // keys are not in order of time, so they are walked only if they are few
			where, reach, order = i.chooses, "9223372036854775807", ""
		}
		scan := func(rows *sql.Rows) (micros int64, err error) {
			err = rows.Scan(&micros)
			return micros, err
		}
		reached, err := Collect(ctx, from, scan, "SELECT "+reach+" FROM "+i.table+" i WHERE "+where.sql+order+" LIMIT 1 OFFSET ?",
			append(slices.Clip(where.args), probeDepth)...)
		if err != nil || len(reached) == 0 {
			return at, err
		}
		if reached[0] < furthest {
			best, furthest = at, reached[0]
		}
	}
	return best, nil
}

// searchQuery gives the newest requests that match, and for a Text those that may, with their bodies.
func searchQuery(indexes []index, walked int, filter *activity.Filter, limit int) clause {
	from, ordered, where := "requests r", "r.time", clause{sql: "true"}
	for at, i := range indexes {
		switch {
		case at != walked:
			where = where.and(i.check.sql, i.check.args...)
		case i.table == requestsTable:
			where = where.and("r"+strings.TrimPrefix(i.chooses.sql, "i"), i.chooses.args...)
		default:
			from, where = i.table+" i CROSS JOIN requests r", where.and("r.id = i.request AND "+i.chooses.sql, i.chooses.args...)
			if i.table == termsTable {
				// If i.time stood alone on one side, SQLite would not seek to the end of the span.
				ordered, where = "i.time", where.and("r.time - i.time = 0")
			}
		}
	}
	where = within(where, ordered, filter)
	if filter.Among != nil {
		var names []any
		for _, name := range *filter.Among {
			names = append(names, name)
		}
		where = where.and("r.connection || '' IN (NULL"+strings.Repeat(", ?", len(names))+")", names...)
	}
	if before := filter.Before; before.ID != "" {
		where = where.and("(r.time < ? OR r.id < ?)", before.Time.UnixMicro(), before.ID)
	}
	body := "''"
	if filter.Text != "" {
		body = "r.body"
		pattern := `%"statements":%` + strings.NewReplacer("%", "!%", "_", "!_", "!", "!!").Replace(activity.PlainPart(filter.Text)) + "%"
		where = where.and("(lower(r.body) LIKE ? ESCAPE '!' OR r.id IN (SELECT id FROM texts))", pattern)
	}
	return clause{
		"SELECT r.id, r.time, " + body + " FROM " + from + " WHERE " + where.sql + " ORDER BY " + ordered + " DESC, r.id DESC LIMIT ?",
		append(where.args, limit),
	}
}

// candidate is a request that matches in all but its text.
type candidate struct {
	activity.Ref
	body []byte
}

func scanCandidate(rows *sql.Rows) (c candidate, err error) {
	var micros int64
	err = rows.Scan(&c.ID, &micros, &c.body)
	c.Time = time.UnixMicro(micros)
	return c, err
}

func (c *candidate) hasText(ctx context.Context, from Querier, text string) (bool, error) {
	if text == "" {
		return true, nil
	}
	var head approvals.Request
	if err := json.Unmarshal(c.body, &head); err != nil {
		return false, err
	}
	request, err := WithText(ctx, from, &head)
	return err == nil && request.HasText(text), err
}

// Find implements store.Requests.
func (t Tables) Find(ctx context.Context, filter activity.Filter) (found []activity.Ref, err error) {
	err = t.db.Read(ctx, func(ctx context.Context, q Querier) (err error) {
		found, err = search(ctx, q, filter)
		return err
	})
	return found, err
}

func search(ctx context.Context, from Querier, filter activity.Filter) (found []activity.Ref, _ error) {
	indexes := indexesOf(&filter)
	walked, err := sparsest(ctx, from, indexes, &filter)
	if err != nil {
		return nil, err
	}
	for len(found) < filter.Limit {
		limit := filter.Limit - len(found)
		if filter.Text != "" {
			limit = textBatch
		}
		query := searchQuery(indexes, walked, &filter, limit)
		candidates, err := Collect(ctx, from, scanCandidate, query.sql, query.args...)
		if err != nil {
			return nil, err
		}
		for _, c := range candidates {
			if c.ID == filter.Before.ID || len(found) == filter.Limit {
				continue // a request comes once for each schema that has the table
			}
			filter.Before = c.Ref
			matches, err := c.hasText(ctx, from, filter.Text)
			if err != nil {
				return nil, err
			}
			if matches {
				found = append(found, c.Ref)
			}
		}
		if len(candidates) < limit {
			break
		}
	}
	return found, nil
}
