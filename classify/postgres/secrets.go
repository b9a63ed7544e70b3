package postgres

import (
	"maps"
	"slices"

	"writegate/classify"
)

// secretColumns are the columns that may hold passwords, in relations whose other columns everyday
// tools read.
var secretColumns = map[string][]string{
	"pg_subscription":  {"subconninfo"},
	"pg_user_mappings": {"umoptions"},
	"pg_settings":      {"setting", "reset_val"},
}

// noteSecret keeps the alias of a relation that has secret columns.
func (w *walker) noteSecret(rangeVar *node) {
	name := rangeVar.str("relname")
	if secretColumns[name] == nil || name == "pg_settings" && !w.catalog.Passwords.Settings {
		return
	}
	if pin := w.pinned[rangeVar]; pin != nil {
		w.showSetting(w.constant(pin))
		return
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

// isHarmlessDump recognises the queries of pg_dump, which reads these columns from every database.
// They pass while the catalog shows no password there.
func (w *walker) isHarmlessDump(name string, tree *node) bool {
	mentions := func(column string) bool {
		return tree.contains(func(n *node) bool { return n.is("ColumnRef") && n.dotted("fields").name == column })
	}
	switch stored := w.catalog.Passwords; name {
	case "pg_subscription":
		return !stored.Subscriptions && mentions("tableoid") && mentions("subdbid")
	case "pg_user_mappings":
		return !stored.UserMappings && mentions("option_name") && mentions("option_value")
	}
	return false
}

// pinSetting recognises SELECT ... FROM pg_settings WHERE name = 'literal', in which the column
// "name" is that literal.
func (w *walker) pinSetting(n *node) {
	from, where := n.list("fromClause"), n.get("whereClause")
	if n.kind != "SelectStmt" || len(from) != 1 || from[0].str("relname") != "pg_settings" || from[0].has("alias") {
		return
	}
	q := from[0].relationName()
	overloaded := slices.ContainsFunc(w.operators["="], func(o *operator) bool { return o.Left < FirstUserOID && o.Right < FirstUserOID })
	if !q.mayBeBuiltin() || len(w.ctes[q.name])+len(w.findRelations(q)) > 0 || overloaded ||
		!where.is("A_Expr") || where.str("kind") != "AEXPR_OP" || where.dotted("name") != (qualified{name: "="}) ||
		!isNameColumn(where.get("lexpr")) {
		return
	}
	if w.pinned == nil {
		w.pinned = map[*node]*node{}
	}
	w.pinned[&from[0]] = where.get("rexpr")
	for _, target := range n.list("targetList") {
		w.pinned[target.get("val")] = where.get("rexpr")
	}
}

func isNameColumn(n *node) bool {
	return n.is("ColumnRef") && n.dotted("fields") == qualified{name: "name"}
}
