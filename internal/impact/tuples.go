package impact

import (
	"slices"
	"strconv"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

// tuplesQuery reads how many rows the session has inserted, updated and deleted in each table. The
// numbers carry over between transactions until the server reports them, so only differences mean
// anything, and the first reading must cover tables that the write has yet to lock.
const tuplesQuery = `SELECT t.oid, coalesce(pg_catalog.pg_partition_root(t.oid), t.oid::pg_catalog.regclass), t.i, t.u, t.d
	FROM (SELECT c.oid, pg_catalog.pg_stat_get_xact_tuples_inserted(c.oid) AS i, pg_catalog.pg_stat_get_xact_tuples_updated(c.oid) AS u,
			pg_catalog.pg_stat_get_xact_tuples_deleted(c.oid) AS d
		FROM pg_catalog.pg_class c WHERE c.oid >= 16384 AND c.relkind = 'r') AS t
	WHERE t.i + t.u + t.d > 0
	UNION ALL SELECT 0, NULL, 0, 0, 0 WHERE pg_catalog.current_setting('track_counts') = 'on'`

// tuples is PostgreSQL's counts by table. A partition is labelled as its whole table.
type tuples map[string]tupleCounts

type tupleCounts struct {
	label                      string
	inserted, updated, deleted int64
}

// tuplesOf reads the answer to tuplesQuery. It gives nil if the server keeps no counts.
func tuplesOf(result *engine.Table) tuples {
	found := tuples{}
	for _, row := range texts(result) {
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(row[i], 10, 64)
			return n
		}
		found[row[0]] = tupleCounts{row[1], number(2), number(3), number(4)}
	}
	if _, counting := found["0"]; !counting {
		return nil
	}
	return found
}

// since gives the rows changed between two readings. In the table labelled moving, a row that is
// deleted from one partition and inserted in another counts once.
func (t tuples) since(before tuples, moving string) (tables []activity.TableRows) {
	oids := make([]string, 0, len(t))
	for oid := range t {
		oids = append(oids, oid)
	}
	slices.Sort(oids)
	var arrived, left int64
	for _, oid := range oids {
		now, then := t[oid], before[oid]
		// TRUNCATE sets a table's counts back.
		inserted, updated, deleted := max(0, now.inserted-then.inserted), max(0, now.updated-then.updated), max(0, now.deleted-then.deleted)
		if now.label == moving {
			arrived, left, inserted, deleted = arrived+inserted, left+deleted, 0, 0
		}
		tables = addRows(tables, now.label, inserted+updated+deleted)
	}
	return addRows(tables, moving, max(arrived, left))
}
