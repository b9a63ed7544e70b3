package postgres

import (
	"maps"
	"slices"
	"strings"

	"writegate/classify"
)

// secretColumns are the columns that may hold passwords, in relations whose other columns everyday
// tools read.
var secretColumns = map[string][]string{
	"pg_subscription":  {"subconninfo"},
	"pg_user_mappings": {"umoptions"},
	"pg_settings":      {"setting", "reset_val"},
	"pg_stats":         {"most_common_vals", "histogram_bounds", "most_common_elems"},
}

// noteSecret keeps the alias of a relation that has secret columns.
func (w *walker) noteSecret(rangeVar *node) {
	name := rangeVar.str("relname")
	stored := w.catalog.Passwords
	if secretColumns[name] == nil || name == "pg_settings" && !stored.Settings || name == "pg_stats" && !stored.Statistics {
		return
	}
	if pin := w.pinned[rangeVar]; pin != nil {
		value, known := w.constant(pin)
		if name == "pg_settings" {
			w.showSetting(value, known)
			return
		}
		if known && !strings.HasPrefix(value, "pg_") {
			return
		}
	}
	if w.secrets == nil {
		w.secrets = map[string]map[string]bool{}
	}
	if w.secrets[name] == nil {
		w.secrets[name] = map[string]bool{}
	}
	w.secrets[name][aliasOf(rangeVar)] = true
}

func (w *walker) resolveSecrets(tree *node) {
	if w.secrets == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(w.secrets)) {
		exposes := func(n *node) bool { return w.exposes(n, secretColumns[name], w.secrets[name]) }
		if tree.contains(exposes) && !w.isHarmlessDump(name, tree) {
			w.raise(classify.Admin, "reads the columns of "+name+" that may hold passwords")
		}
	}
	w.secrets = nil
}

// exposes reports whether a node can reach one of the columns: by name, as part of a whole row, or
// under another name.
func (w *walker) exposes(n *node, columns []string, aliases map[string]bool) bool {
	switch n.kind {
	case "A_Star":
		return true
	case "Alias":
		return n.has("colnames")
	case "JoinExpr":
		return n.has("alias") || n.has("isNatural")
	case "CopyStmt":
		return n.has("relation") && !n.has("attlist")
	case "String":
		return slices.Contains(columns, n.text) && n.field == ""
	case "ColumnRef":
		q := n.dotted("fields")
		_, builtin := builtinFunctions[q.name]
		callable := builtin && q.name != "oid" && q.name != "name" || len(w.functions[nameKey(q.name)]) > 0
		return aliases[q.name] || aliases[q.schema] && callable
	}
	return false
}

// isHarmlessDump recognises the queries of pg_dump and of psql's \dRs+ and \deu+. They
// pass while the catalog shows no password there.
func (w *walker) isHarmlessDump(name string, tree *node) bool {
	mentions := func(column string) bool {
		return tree.contains(func(n *node) bool { return n.is("ColumnRef") && n.dotted("fields").name == column })
	}
	switch stored := w.catalog.Passwords; name {
	case "pg_subscription":
		return !stored.Subscriptions && mentions("subsynccommit") && mentions("subdbid")
	case "pg_user_mappings":
		return !stored.UserMappings && mentions("option_name") && mentions("option_value")
	}
	return false
}

// keyColumns say which setting or table a row is about.
var keyColumns = map[string]string{"pg_settings": "name", "pg_stats": "tablename"}

// pinRows recognises SELECT ... FROM pg_settings WHERE name = 'literal', in which the column "name"
// is that literal, and the like for pg_stats.
func (w *walker) pinRows(n *node) {
	from := n.list("fromClause")
	if n.kind != "SelectStmt" || len(from) != 1 || from[0].get("alias").has("colnames") {
		return
	}
	q := from[0].relationName()
	key := keyColumns[q.name]
	overloads := func(o *operator) bool { return o.Left < FirstUserOID && o.Right < FirstUserOID }
	if key == "" || !q.mayBeBuiltin() || len(w.ctes[q.name])+len(w.findRelations(q)) > 0 ||
		slices.ContainsFunc(w.operators["="], overloads) {
		return
	}
	isKey := func(n *node) bool {
		column := n.dotted("fields")
		return n.is("ColumnRef") && len(n.list("fields")) <= 2 && column.name == key &&
			(column.schema == "" || column.schema == aliasOf(&from[0]))
	}
	value := equated(n.get("whereClause"), isKey)
	if value == nil {
		return
	}
	if w.pinned == nil {
		w.pinned = map[*node]*node{}
	}
	w.pinned[&from[0]] = value
	for _, target := range n.list("targetList") {
		if args := target.get("val").list("args"); len(args) > 0 && isKey(&args[0]) {
			w.pinned[&args[0]] = value
		}
	}
}

// equated gives what the column equals in every row that meets the condition, or nil.
func equated(condition *node, isColumn func(*node) bool) *node {
	if condition.str("boolop") == "AND_EXPR" {
		terms := condition.list("args")
		for i := range terms {
			if value := equated(&terms[i], isColumn); value != nil {
				return value
			}
		}
	}
	if condition.str("kind") == "AEXPR_OP" && condition.dotted("name") == (qualified{name: "="}) && isColumn(condition.get("lexpr")) {
		return condition.get("rexpr")
	}
	return nil
}
