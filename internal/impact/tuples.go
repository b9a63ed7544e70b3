package impact

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
)

// tuplesQuery reads how many rows the session has inserted, updated and deleted in the tables that meet a
// condition. The numbers carry over between transactions until the server reports them, so only differences
// mean anything. The last row says that the server counts, how many definitions of tables the session has
// changed or dropped, and whether it may list its locks.
const tuplesQuery = `SELECT t.oid, coalesce(pg_catalog.pg_partition_root(t.oid), t.oid::pg_catalog.regclass), t.i, t.u, t.d,
		t.relhastriggers AND EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = t.oid AND tgdeferrable
			AND (NOT tgisinternal OR tgfoid >= 16384))
	FROM (SELECT c.oid, c.relhastriggers, pg_catalog.pg_stat_get_xact_tuples_inserted(c.oid) AS i,
			pg_catalog.pg_stat_get_xact_tuples_updated(c.oid) AS u, pg_catalog.pg_stat_get_xact_tuples_deleted(c.oid) AS d
		FROM pg_catalog.pg_class c WHERE %s AND c.relkind = 'r') AS t
	WHERE t.i + t.u + t.d > 0 ` + countingRow

// listedTuplesQuery reads only the numbers, for an array of tables. It takes far less planning.
const listedTuplesQuery = `SELECT t, NULL, pg_catalog.pg_stat_get_xact_tuples_inserted(t), pg_catalog.pg_stat_get_xact_tuples_updated(t),
	pg_catalog.pg_stat_get_xact_tuples_deleted(t), false FROM pg_catalog.unnest(%s) AS t WHERE t <> 0 ` + countingRow

const countingRow = `UNION ALL SELECT 0, NULL, 0, pg_catalog.pg_stat_get_xact_tuples_updated(` + pgClass + `),
	pg_catalog.pg_stat_get_xact_tuples_deleted(` + pgClass + `), NOT pg_catalog.has_function_privilege('pg_catalog.pg_lock_status()', 'EXECUTE')
	WHERE pg_catalog.current_setting('track_counts') = 'on'`

// pgClass is the OID of pg_class, which is the same in every database.
const pgClass = "1259"

// ErrRedefined says that code has removed rows in a way that the server does not count.
const ErrRedefined obstacle = "a trigger or a function truncated, altered or dropped a table"

// holdsLastingTable asks whether the session has a table to itself that is not temporary, or no longer exists.
const holdsLastingTable = `SELECT count(*) FROM pg_catalog.pg_lock_status() l LEFT JOIN pg_catalog.pg_class c ON c.oid = l.relation
	WHERE l.pid = pg_catalog.pg_backend_pid() AND l.locktype = 'relation' AND l.mode = 'AccessExclusiveLock'
		AND c.relpersistence IS DISTINCT FROM 't'`

// redefined reports whether a write's code has truncated, altered or dropped a table that is not temporary.
func (m *Measurement) redefined(after tuples) bool {
	now, then := after["0"], m.tuples["0"]
	if m.write == nil || now.updated == then.updated && now.deleted == then.deleted {
		return false
	}
	if len(m.targets) == 1 && m.targets[0].family == pgClass { // the statement's own rows
		return false
	}
	held, err := m.numbers(raw(holdsLastingTable))
	return err != nil || held[0] > 0
}

// errCodeUncounted says that a write may have run code, of whose changes the server kept no count.
const errCodeUncounted obstacle = "it runs a trigger, a rule or a function, and the server's track_counts is off"

// callsOwnFunctions counts the calls of volatile SQL or procedural functions in some tables' defaults, checks and policies.
const callsOwnFunctions = `SELECT count(*) FROM pg_catalog.pg_depend part
	JOIN pg_catalog.pg_depend call ON call.classid = part.classid AND call.objid = part.objid
		AND call.refclassid = 'pg_catalog.pg_proc'::pg_catalog.regclass
	JOIN pg_catalog.pg_proc f ON f.oid = call.refobjid AND f.provolatile = 'v'
	JOIN pg_catalog.pg_language l ON l.oid = f.prolang AND l.lanname NOT IN ('c', 'internal')
	WHERE part.refclassid = ` + pgClass + ` AND part.refobjid IN (%s) AND part.classid <> 'pg_catalog.pg_trigger'::pg_catalog.regclass`

// mayHaveRunCode reports whether a PostgreSQL write may have changed rows that no read can find.
func (m *Measurement) mayHaveRunCode() bool {
	if len(m.written) == 0 || len(m.finding.Triggers) > 0 || m.statement().Is(classify.Undercounted) {
		return true
	}
	var families []string
	for _, t := range m.written {
		if t.rules != 0 {
			return true
		}
		families = append(families, t.family)
	}
	calls, err := m.numbers(raw(fmt.Sprintf(callsOwnFunctions, strings.Join(families, ", "))))
	return err != nil || calls[0] > 0
}

const (
	everyTable   = "c.oid >= 16384"
	lockedTables = `ARRAY(SELECT relation FROM pg_catalog.pg_lock_status()
		WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384 AND mode <> 'AccessShareLock')`
)

// counting remembers which tables a session has counts for, so that a reading need not visit every table.
type counting struct {
	// last is the reading after the latest measured write.
	last tuples
	// complete says that no other table can have counts.
	complete bool
}

// Unmeasured notes that a statement which may write runs without a measurement.
func (k *Known) Unmeasured() { k.counting.complete = false }

// Unwritten notes that the database session is new, and so has no counts.
func (k *Known) Unwritten() { k.counting = counting{complete: true} }

// begin gives the query for the reading before a write. What the write touches is unknown until end.
func (c *counting) begin() string {
	complete := c.complete
	c.complete = false
	if !complete {
		return fmt.Sprintf(tuplesQuery, everyTable)
	}
	return fmt.Sprintf(listedTuplesQuery, c.last.oids())
}

// after gives the query for the reading after a write, which still holds a lock on each table that it changed.
func (c *counting) after(before tuples) string {
	if before["0"].escapes {
		return fmt.Sprintf(tuplesQuery, everyTable)
	}
	return fmt.Sprintf(tuplesQuery, "c.oid = ANY (pg_catalog.array_cat("+before.oids()+", "+lockedTables+"))")
}

func (c *counting) end(after tuples) {
	c.last, c.complete = after, after != nil
	for _, table := range after {
		c.complete = c.complete && !table.escapes
	}
}

func (t tuples) oids() string {
	return "'{" + strings.Join(slices.Sorted(maps.Keys(t)), ",") + "}'::pg_catalog.oid[]"
}

// tuples is PostgreSQL's counts by table. A partition is labelled as its whole table.
type tuples map[string]tupleCounts

type tupleCounts struct {
	label                      string
	inserted, updated, deleted int64
	// escapes says that locks do not show all that is written: a table has a trigger that may run at COMMIT, or,
	// in the entry for no table, the session may not list its locks.
	escapes bool
}

// tuplesOf reads the answer to tuplesQuery. It gives nil if the server keeps no counts.
func tuplesOf(result *engine.Table) tuples {
	found := tuples{}
	for _, row := range texts(result) {
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(row[i], 10, 64)
			return n
		}
		found[row[0]] = tupleCounts{row[1], number(2), number(3), number(4), row[5] == "t"}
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
		if oid != "0" {
			oids = append(oids, oid)
		}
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
