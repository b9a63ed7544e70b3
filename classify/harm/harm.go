// Package harm finds what a statement may destroy or hold up, for the person who decides on it. It goes by
// the statement's words alone, and no permission depends on it.
package harm

import (
	"slices"
	"strings"

	"writegate/classify"
	"writegate/classify/highlight"
)

// Kind sorts harms.
type Kind string

// The kinds.
const (
	LosesData Kind = "loses_data"
	// Unknown is a statement whose words do not tell what it does.
	Unknown  Kind = "unknown"
	Rewrites Kind = "rewrites_table"
	Blocks   Kind = "blocks_application"
)

// Rank orders kinds, from 0 for the gravest.
func (k Kind) Rank() int { return slices.Index([]Kind{LosesData, Unknown, Rewrites, Blocks}, k) }

// Harm is one thing that a statement does.
type Harm struct {
	Kind Kind `json:"kind"`
	// What completes "It ...", as in "drops a column". It quotes nothing from the statement.
	What string `json:"what"`
}

// DeletesRows is the harm of a DELETE that chooses its rows.
var DeletesRows = Harm{LosesData, "deletes rows"}

// maxWords bounds the work on one statement.
const maxWords = 100_000

// Of lists the harms of a classified statement, gravest first. sql is its text in UTF-8, or its body if it is an EXECUTE.
func Of(dialect classify.Dialect, statement *classify.Statement, sql string) []Harm {
	if statement.Kind == classify.Read {
		return nil
	}
	text, whole := read(dialect, sql)
	var found harms
	found.add(statement.Is(classify.NoWhere), LosesData, "may change or delete every row")
	found.add(statement.Kind == classify.Unknown && !text.starts("NOTIFY"), Unknown, "runs code that may do anything")
	found.add(!whole && (statement.Kind != classify.Edit || len(text) == 0), Unknown, "has a part that must be read by hand")
	found.add(!statement.Is(classify.NoWhere) && statement.Kind != classify.Schema && statement.Kind != classify.Admin && text.deletes(),
		DeletesRows.Kind, DeletesRows.What)
	found.command(dialect, text)
	slices.SortStableFunc(found, func(a, b Harm) int { return a.Kind.Rank() - b.Kind.Rank() })
	return found
}

type harms []Harm

func (h *harms) add(when bool, kind Kind, what string) {
	if when && !slices.Contains(*h, Harm{kind, what}) {
		*h = append(*h, Harm{kind, what})
	}
}

func (h *harms) command(dialect classify.Dialect, text words) {
	waits := dialect == classify.Postgres && !text.has("CONCURRENTLY")
	switch text.at(0) {
	case "DROP":
		h.add(text.starts("DROP TABLE", "DROP TABLES"), LosesData, "drops a table with its rows")
		h.add(text.starts("DROP SCHEMA", "DROP DATABASE", "DROP OWNED"), LosesData, "drops all that a schema, database or role holds")
		h.add(text.starts("DROP SEQUENCE", "DROP MATERIALIZED"), LosesData, "drops an object that holds data")
		h.add(dialect == classify.Postgres && text.has("CASCADE"), LosesData, "drops whatever depends on it")
	case "TRUNCATE":
		h.add(true, LosesData, "deletes every row")
	case "REPLACE":
		h.add(true, LosesData, "replaces rows that have the same key")
	case "CREATE":
		h.add(text.starts("CREATE OR REPLACE TABLE", "CREATE OR REPLACE DATABASE", "CREATE OR REPLACE SCHEMA"), LosesData, "drops what has that name now")
		h.add(waits && text.starts("CREATE INDEX", "CREATE UNIQUE INDEX") || text.starts("CREATE FULLTEXT", "CREATE SPATIAL"), Blocks, buildsIndex)
	case "ALTER":
		h.add(text.starts("ALTER TYPE") && text.has("DROP ATTRIBUTE"), LosesData, "drops an attribute")
		for _, clause := range text.tableClauses() {
			h.clause(dialect, clause)
		}
	case "VACUUM":
		h.add(text.has("FULL"), Rewrites, "rewrites whole tables")
	case "CLUSTER", "OPTIMIZE", "REPAIR":
		h.add(true, Rewrites, "rewrites whole tables")
	case "REINDEX":
		h.add(waits, Blocks, buildsIndex)
	case "REFRESH":
		h.add(waits, Blocks, "blocks readers while it refills the view")
	case "LOCK", "FLUSH":
		h.add(text.has("LOCK", "FOR EXPORT"), Blocks, "locks whole tables")
	}
}

const buildsIndex = "blocks writers while it builds an index"

// clause reads one action of an ALTER TABLE.
func (h *harms) clause(dialect classify.Dialect, c words) {
	h.add(c.starts("DROP PARTITION", "TRUNCATE PARTITION", "DISCARD") || c.starts("DROP SYSTEM VERSIONING"), LosesData, "discards stored rows")
	if dialect == classify.MySQL {
		h.add(c.starts("DROP") && !c.starts("DROP CONSTRAINT", "DROP INDEX", "DROP KEY", "DROP PRIMARY", "DROP FOREIGN", "DROP CHECK",
			"DROP PARTITION", "DROP SYSTEM VERSIONING", "DROP PERIOD FOR"), LosesData, "drops a column")
		h.add(c.starts("MODIFY", "CHANGE"), Rewrites, "redefines a column, which may rewrite the table")
		h.add(c.starts("CONVERT", "ENGINE", "FORCE", "ORDER BY", "ROW_FORMAT", "REORGANIZE", "COALESCE", "REBUILD", "REMOVE PARTITIONING") ||
			c.has("PRIMARY KEY", "PARTITION BY", "ALGORITHM = COPY", "ALGORITHM COPY") || c.starts("ADD") && c.has("STORED", "AUTO_INCREMENT"),
			Rewrites, "rewrites the table")
		h.add(c.starts("ADD FULLTEXT", "ADD SPATIAL"), Blocks, buildsIndex)
		h.add(c.starts("ADD") && c.has("FOREIGN KEY", "CHECK"), Blocks, checksRows)
		return
	}
	h.add(c.starts("DROP") && !c.starts("DROP CONSTRAINT"), LosesData, "drops a column")
	if c.starts("ALTER") {
		action := c.after("ALTER").after("COLUMN").from(1)
		h.add(action.starts("TYPE", "SET DATA TYPE"), Rewrites, "changes a column's type, which may rewrite the table")
		h.add(action.starts("SET EXPRESSION"), Rewrites, "rewrites the table")
		h.add(action.starts("SET NOT NULL"), Blocks, checksRows)
	}
	h.add(c.starts("SET TABLESPACE", "SET LOGGED", "SET UNLOGGED", "SET ACCESS METHOD"), Rewrites, "rewrites the table")
	if c.starts("ADD") {
		h.add(c.has("SERIAL", "BIGSERIAL", "SMALLSERIAL", "AS IDENTITY", "STORED") || c.computesDefault(), Rewrites, "computes a column for each row, which may rewrite the table")
		h.add(c.has("PRIMARY KEY", "UNIQUE", "EXCLUDE") && !c.has("USING INDEX"), Blocks, buildsIndex)
		h.add(c.has("FOREIGN KEY", "CHECK") && !c.has("NOT VALID"), Blocks, checksRows)
	}
}

const checksRows = "blocks the table while it checks every row"

// words has a statement's keywords and symbols, and an empty string for each other token.
type words []string

// read reports whether it got to the end of the text.
func read(dialect classify.Dialect, sql string) (text words, whole bool) {
	for token := range highlight.Tokens(dialect, sql) {
		if token.Kind == classify.Unreadable || len(text) == maxWords {
			return text, false
		}
		if token.IsCode() {
			text = append(text, token.Word)
		}
	}
	return text, true
}

func (w words) from(i int) words { return w[min(i, len(w)):] }

func (w words) at(i int) string {
	if i < 0 || i >= len(w) {
		return ""
	}
	return w[i]
}

// starts reports whether the words begin with any of the phrases.
func (w words) starts(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return len(w.after(phrase)) < len(w) })
}

// after skips a phrase, if the words begin with it.
func (w words) after(phrase string) words {
	i := 0
	for word := range strings.SplitSeq(phrase, " ") {
		if w.at(i) != word {
			return w
		}
		i++
	}
	return w[i:]
}

func (w words) has(phrases ...string) bool {
	for i := range w {
		if w[i:].starts(phrases...) {
			return true
		}
	}
	return false
}

// deletes finds a DELETE at the top, inside WITH, or in a MERGE.
func (w words) deletes() bool {
	for i, word := range w {
		if word == "DELETE" && w.at(i-1) != "." && w.at(i-1) != "AS" {
			return true
		}
	}
	return false
}

// computesDefault finds a default that calls a function. PostgreSQL calls now() once for all rows.
func (w words) computesDefault() bool {
	value := w.from(slices.Index(w, "DEFAULT") + 1)
	if len(value) == len(w) {
		return false
	}
	for value.at(0) == "(" || value.at(1) == "." {
		value = value.after("(")
		if value.at(1) == "." {
			value = value.from(2)
		}
	}
	return value.at(1) == "(" && !value.starts("NOW", "CURRENT_TIMESTAMP", "CAST")
}

// tableClauses cuts an ALTER TABLE into its actions. Any other statement has none.
func (w words) tableClauses() (clauses []words) {
	w = w.after("ALTER").after("ONLINE").after("IGNORE")
	if !w.starts("TABLE") {
		return nil
	}
	w = w.after("TABLE").after("IF EXISTS").after("ONLY").after("(").after(".").from(1)
	for w.starts(".") {
		w = w.from(2)
	}
	if w = w.after(")").after("*").after("NOWAIT"); w.starts("WAIT") {
		w = w.from(2)
	}
	start, depth := 0, 0
	for i, word := range w {
		switch {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case word == "," && depth == 0:
			clauses, start = append(clauses, w[start:i]), i+1
		}
	}
	return append(clauses, w[start:])
}
