package model

import (
	"fmt"
	"regexp"
	"strconv"

	"writegate/classify"
	"writegate/internal/activity"
)

// Each write of a history has a number, and touches only the row of that number. So the rows say of
// every write how many times it stands, and no session waits for another.
const (
	firstNumber = 1000
	maxWrites   = 400
)

var numberPattern = regexp.MustCompile(`\b1\d{3}\b`)

var schema = map[classify.Dialect][]string{
	classify.Postgres: {
		"CREATE TABLE stock (n int PRIMARY KEY, hits int NOT NULL)",
		"CREATE TABLE added (n int NOT NULL, filler int NOT NULL)",
		"CREATE TABLE special (n int NOT NULL, parent int REFERENCES stock DEFERRABLE INITIALLY DEFERRED)",
		"CREATE PROCEDURE add_row(i int) LANGUAGE plpgsql AS $$ BEGIN INSERT INTO added VALUES (i, 0); END $$",
		"CREATE PROCEDURE add_and_commit(i int) LANGUAGE plpgsql AS $$ BEGIN INSERT INTO added VALUES (i, 0); COMMIT; PERFORM pg_sleep(0.02); END $$",
	},
	classify.MySQL: {
		"CREATE TABLE stock (n int PRIMARY KEY, hits int NOT NULL)",
		"CREATE TABLE added (n int NOT NULL, filler int NOT NULL)",
		"CREATE TABLE special (n int NOT NULL) ENGINE = MyISAM",
		"CREATE PROCEDURE add_row(i int) INSERT INTO added VALUES (i, 0)",
		"CREATE PROCEDURE add_and_commit(i int) BEGIN INSERT INTO added VALUES (i, 0); COMMIT; DO SLEEP(0.02); END",
	},
}

// writeKind is one way to write.
type writeKind struct {
	weight int
	// sql has %s for the write's number.
	sql string
	// only names the one dialect that has it.
	only classify.Dialect
	// call says that the proxy cannot see what the statement does.
	call bool
	// commits says that the statement commits its transaction.
	commits bool
	// irreversible says that the write stands as soon as it has run.
	irreversible bool
}

var writeKinds = []writeKind{
	{weight: 20, sql: "INSERT INTO added VALUES (%s, 0)"},
	{weight: 15, sql: "UPDATE stock SET hits = hits + 1 WHERE n = %s"},
	{weight: 15, sql: "DELETE FROM stock WHERE n = %s"},
	{weight: 4, sql: "CALL add_row(%s)", call: true},
	{weight: 2, sql: "CALL add_and_commit(%s)", call: true, commits: true},
	// It fails at once.
	{weight: 5, sql: "INSERT INTO added VALUES (%s, NULL)"},
	// It fails at COMMIT.
	{weight: 2, sql: "INSERT INTO special VALUES (%s, -1)", only: classify.Postgres},
	{weight: 2, sql: "INSERT INTO special VALUES (%s)", only: classify.MySQL, irreversible: true},
	// These are slow, so that a lock or a disconnect can meet them running.
	{weight: 5, sql: "INSERT INTO added SELECT %s, 0 FROM pg_sleep(0.02)", only: classify.Postgres},
	{weight: 5, sql: "INSERT INTO added VALUES (%s, SLEEP(0.02))", only: classify.MySQL},
}

// belief is what a client can conclude about a write from its replies.
type belief string

const (
	unanswered  belief = "unanswered"
	uncommitted belief = "uncommitted"
	stands      belief = "stands"
	gone        belief = "does not stand"
	inDoubt     belief = "in doubt"
)

// write is one writing statement, and all that the model knows of it.
type write struct {
	writeKind
	number int

	belief belief
	// succeeded and failed say that the client got that reply to the statement itself.
	succeeded, failed bool
	// permitted says that an operator or the mode allowed it.
	permitted bool
	// lockedOut says that it was uncommitted when a lock took hold.
	lockedOut bool
	// mayBeUnknown says that the proxy may be unable to tell its outcome: it was interrupted, or
	// shared a transaction with a statement that can commit unseen.
	mayBeUnknown bool
	// status is what the operator's handling of its card must leave on record, if that is certain.
	status activity.Status
}

func (h *history) resetRows() {
	rows := ""
	for n := firstNumber; n < firstNumber+maxWrites; n++ {
		rows += fmt.Sprintf(",(%d, 0)", n)
	}
	for _, table := range []string{"special", "added", "stock"} {
		h.proxy.DB.Exec(h.t, "DELETE FROM "+table)
	}
	h.proxy.DB.Exec(h.t, "INSERT INTO stock VALUES "+rows[1:])
}

// timesStanding reads from the database how many times each write's change is committed.
func (h *history) timesStanding() map[int]int {
	times := map[int]int{}
	for n := firstNumber; n < firstNumber+maxWrites; n++ {
		times[n] = 1 // A missing row of stock is a DELETE that stands.
	}
	for _, row := range h.proxy.DB.Column(h.t, `SELECT concat(n, ' ', hits - 1) FROM stock
		UNION ALL SELECT concat(n, ' 1') FROM added UNION ALL SELECT concat(n, ' 1') FROM special`) {
		var n, change int
		if _, err := fmt.Sscan(row, &n, &change); err != nil {
			h.t.Fatal(err)
		}
		times[n] += change
	}
	return times
}

// writeOf finds the write that a statement of a card or of the log is, or nil.
func (h *history) writeOf(s activity.Statement) *write {
	text := s.SQL
	if len(s.Params) > 0 && s.Params[0] != nil {
		text = *s.Params[0]
	}
	n, err := strconv.Atoi(numberPattern.FindString(text))
	if err != nil || n-firstNumber >= len(h.writes) {
		return nil
	}
	return h.writes[n-firstNumber]
}

func (h *history) writesOf(entry activity.Entry) (writes []*write) {
	for _, s := range entry.Statements {
		if w := h.writeOf(s); w != nil {
			writes = append(writes, w)
		}
	}
	return writes
}
