package postgres

import (
	"slices"
	"strings"

	"writegate/classify"
)

const settingsWriteMessage = "writing to pg_settings could switch the read-only guard off; use SET"

var writeReasons = map[string]string{
	"InsertStmt": "inserts rows into ", "UpdateStmt": "updates rows of ",
	"DeleteStmt": "deletes rows from ", "MergeStmt": "merges rows into ", "CopyStmt": "loads rows into ",
}

func (w *walker) rangeVar(n *node) {
	q := n.relationName()
	switch ctes := w.ctes[q.name]; {
	case w.inCommand:
		w.name(q)
	// A server with a single-byte encoding folds and cuts names beyond ASCII in its own way.
	case q.schema == "" && len(ctes) > 0 && (isASCII(q.name) || len(w.findRelations(q)) == 0):
		cte := ctes[len(ctes)-1]
		item := fromItem{columns: n.get("alias").list("colnames"), query: cte.get("ctequery")}
		if len(item.columns) == 0 {
			item.columns = cte.list("aliascolnames")
		}
		w.scope.add(aliasOf(n), item)
	default:
		w.otherTables = append(w.otherTables, q)
		w.read(n)
	}
}

func (r *relation) runsWhenRead() bool { return r.Kind != Table && r.Kind != MaterializedView }

func aliasOf(rangeVar *node) string {
	if alias := rangeVar.get("alias"); alias != nil {
		return alias.str("aliasname")
	}
	return rangeVar.str("relname")
}

// read judges every relation that the name may lead to, and returns the views among them.
func (w *walker) read(n *node) (views []*relation) {
	q := n.relationName()
	found := w.findRelations(q)
	item := fromItem{relations: found, columns: n.get("alias").list("colnames")}
	if r, system := systemRelation(q); system {
		w.system, w.settingsView = true, w.settingsView || q.name == "pg_settings"
		if r.kind > classify.Read {
			w.raise(r.kind, "uses "+q.String()+", which "+r.reason)
		}
		w.noteSecret(n)
		item.relations = nil
	} else if len(found) == 0 && !w.stored {
		w.lacks(q, false)
	}
	w.scope.add(aliasOf(n), item)
	for _, r := range found {
		w.holds = append(w.holds, r.RowType)
		if r.runsWhenRead() {
			w.use(&r.object)
			views = append(views, r)
		}
	}
	w.views = append(w.views, views...)
	return views
}

// write judges the target of an INSERT, UPDATE, DELETE, MERGE or COPY FROM. It is never a CTE.
func (w *walker) write(n *node) {
	target := n.get("relation")
	views := w.read(target)
	if w.planOnly {
		return
	}
	q := target.relationName()
	w.raise(classify.Edit, writeReasons[n.kind]+q.String())
	w.name(q)
	w.writes++
	w.changesRows, w.assigns = true, true
	w.written = append(w.written, views...)
	if q.name == "pg_settings" && q.mayBeBuiltin() {
		w.forbid(settingsWriteMessage)
	}
}

// name notes a relation that a statement changes.
func (w *walker) name(q qualified) {
	w.targetTables = append(w.targetTables, q)
	// The names in information_schema are ordinary words, which users give their own tables.
	if _, system := systemRelation(q); system && (q.schema != "" || strings.HasPrefix(q.name, "pg_")) {
		w.effect(classify.Admin, "changes the system table "+q.String())
	}
}

// tables spells each table once, targets first.
func (w *walker) tables() (names []string) {
	seen := map[qualified]bool{}
	for _, q := range slices.Concat(w.targetTables, w.otherTables) {
		if !seen[q] {
			seen[q] = true
			names = append(names, q.String())
		}
	}
	return names
}
