package impact

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"writegate/internal/engine"
)

// excessMarker starts the value that a check's error quotes. The number of rows follows it.
const excessMarker = "writegate counted deferred rows: "

const errNoStatistics obstacle = "track_counts is off"

// Deferred counts the rows that PostgreSQL's deferred triggers change, from a reading taken before they run.
type Deferred struct {
	// query gives the rows that have been changed since, or -1 if a table's definition has been.
	query string
}

// WatchDeferred takes the first reading. An error may be a denial that the client's statement would have met itself.
func WatchDeferred(known *Known, session engine.Lent) (*Deferred, error) {
	results, err := session.Read(engine.Query{SQL: known.counting.begin()})
	if err != nil {
		return nil, err
	}
	before := tuplesOf(results[0])
	if before == nil {
		return nil, errNoStatistics
	}
	var earlier []string
	for _, oid := range slices.Sorted(maps.Keys(before)) {
		t := before[oid]
		earlier = append(earlier, fmt.Sprintf("(%s::pg_catalog.oid, %d, %d, %d)", oid, t.inserted, t.updated, t.deleted))
	}
	// As in since, a count that TRUNCATE has set back takes nothing from the others.
	return &Deferred{query: fmt.Sprintf(`SELECT CASE WHEN pg_catalog.bool_or(oid = 0 AND now.u + now.d > was.u + was.d) THEN -1
			ELSE coalesce(pg_catalog.sum(greatest(0, now.i - coalesce(was.i, 0)) +
			greatest(0, now.u - coalesce(was.u, 0)) + greatest(0, now.d - coalesce(was.d, 0))), 0) END AS changed
		FROM (%s) AS now (oid, label, i, u, d) LEFT JOIN (VALUES %s) AS was (oid, i, u, d) USING (oid)`,
		known.counting.after(before), strings.Join(earlier, ", "))}, nil
}

// Rows gives the rows that have been changed since the first reading. A negative number stands for ErrRedefined.
func (d *Deferred) Rows(session engine.Lent) (int64, error) {
	results, err := session.Read(engine.Query{SQL: d.query})
	if err != nil {
		return 0, err
	}
	counts, err := numbersOf(results[0])
	if err != nil {
		return 0, err
	}
	return counts[0], nil
}

// Check is a query that fails if more than so many rows have been changed since the first reading.
func (d *Deferred) Check(most int64) string {
	return fmt.Sprintf(`SELECT pg_catalog.concat('%s', changed)::pg_catalog.int4 FROM (%s) AS counted WHERE changed NOT BETWEEN 0 AND %d`, excessMarker, d.query, most)
}

// Excess reads what Rows would give out of the error of a Check, in whatever language the server words it.
func Excess(message string) (rows int64, ok bool) {
	_, rest, found := strings.Cut(message, excessMarker)
	digits := rest[:len(rest)-len(strings.TrimLeft(rest, "-0123456789"))]
	rows, err := strconv.ParseInt(digits, 10, 64)
	return rows, found && err == nil
}

// defers reports whether a table with a deferrable trigger has changed between two readings.
func (t tuples) defers(before tuples) bool {
	for oid, now := range t {
		then := before[oid]
		if now.escapes && (now.inserted != then.inserted || now.updated != then.updated || now.deleted != then.deleted) {
			return true
		}
	}
	return false
}
