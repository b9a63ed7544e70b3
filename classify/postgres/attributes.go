package postgres

import (
	"slices"

	"writegate/classify"
)

// scope holds a tree's FROM items by name, whatever query level they are on, and its references of
// the form x.f, which call f(x) when x has no column f.
type scope struct {
	items      map[string][]fromItem
	attributes []qualified
	seen       map[qualified]bool
	operators  map[*operator]bool
}

// fromItem is what is known of something that x may name. The zero value is a row of any type.
type fromItem struct {
	// scalar says that it may be a plain value, as a function's result is.
	scalar bool
	// relations are the tables that it may be.
	relations []*relation
	// columns are names that it is given, and query is what it stands for.
	columns []node
	query   *node
}

// anyName files the FROM items whose name is not known.
const anyName = ""

func (s *scope) add(name string, item fromItem) {
	if s.items == nil {
		s.items = map[string][]fromItem{}
	}
	// Items without a name are all alike.
	if name != anyName || len(s.items[name]) == 0 {
		s.items[name] = append(s.items[name], item)
	}
}

func (s *scope) noteOperator(o *operator) {
	if s.operators == nil {
		s.operators = map[*operator]bool{}
	}
	s.operators[o] = true
}

func (w *walker) fromItem(n *node) {
	alias := n.get("alias")
	name, item := alias.str("aliasname"), fromItem{columns: alias.list("colnames"), query: n.get("subquery")}
	switch n.kind {
	case "RangeFunction":
		item.scalar = !n.has("coldeflist")
		if call := &n.list("functions")[0].list("items")[0]; alias == nil && call.is("FuncCall") {
			name = call.dotted("funcname").name
		}
	case "JoinExpr", "RangeSubselect":
		if using := n.get("join_using_alias"); using != nil {
			w.scope.add(using.str("aliasname"), fromItem{})
		}
		if alias == nil {
			return
		}
	}
	item.scalar = item.scalar || name == anyName
	w.scope.add(name, item)
}

func (w *walker) columnRef(n *node) {
	q := n.dotted("fields")
	if q.name == "" { // a star
		return
	}
	w.columns++
	if q.schema == "" || w.scope.seen[q] {
		return
	}
	key := nameKey(q.name)
	if builtinFunctions[q.name].kind > classify.Read || len(w.functions[key])+len(w.types[key]) > 0 ||
		q.name == "current_setting" {
		if w.scope.seen == nil {
			w.scope.seen = map[qualified]bool{}
		}
		w.scope.seen[q] = true
		w.scope.attributes = append(w.scope.attributes, q)
	}
}

// attributeOfValue judges (x).name, where x may be of any type.
func (w *walker) attributeOfValue(name string) {
	q := qualified{name: name}
	if _, ok := builtinFunctions[name]; ok && name != "set_config" && name != "setval" {
		w.builtin(name, exactly(1), nil)
	}
	for _, f := range w.findFunctions(q, exactly(1)) {
		w.use(&f.object)
	}
	if types := w.types[nameKey(name)]; slices.ContainsFunc(types, func(t *dataType) bool { return !t.Row }) {
		w.userType(q)
	}
}

func (w *walker) resolveAttributes() {
	for _, q := range w.scope.attributes {
		items := slices.Concat(w.scope.items[q.schema], w.scope.items[anyName])
		if slices.Contains(w.parameters, q.schema) {
			items = append(items, fromItem{scalar: true})
		}
		if len(items) == 0 || q.schema == "old" || q.schema == "new" || q.schema == "excluded" {
			items = append(items, fromItem{})
		}
		for _, item := range items {
			w.attribute(item, q.name)
		}
	}
	w.scope = scope{}
}

func (w *walker) attribute(item fromItem, name string) {
	if item.hasColumn(name) {
		return
	}
	if item.scalar || w.rowsConvert {
		w.attributeOfValue(name)
		return
	}
	for _, f := range w.findFunctions(qualified{name: name}, exactly(1)) {
		if f.TakesAnyRow || w.mayTake(f.Function, item) {
			w.use(&f.object)
		}
	}
	// With the name of a domain over the row's type, x.name is a cast.
	for _, t := range w.types[nameKey(name)] {
		if t.Domain && w.isRow(t.OID) {
			w.use(&t.object)
		}
	}
}

// mayTake reports whether the item's row can be the function's first argument.
func (c *classifier) mayTake(f *Function, item fromItem) bool {
	if len(f.ArgTypes) == 0 || !c.isRow(f.ArgTypes[0]) {
		return false
	}
	if len(item.relations) == 0 {
		return true
	}
	wanted := c.builtFrom(f.ArgTypes[0])
	for _, r := range item.relations {
		for oid := range c.builtFrom(r.RowType) {
			if wanted[oid] && c.typeByID[oid].Row {
				return true
			}
		}
	}
	return false
}

// hasColumn reports whether the text itself proves that the item has the column.
func (item fromItem) hasColumn(name string) bool {
	if len(item.columns) > 0 {
		return hasName(item.columns, name)
	}
	query := item.query
	for query.has("larg") {
		query = query.get("larg")
	}
	if !query.is("SelectStmt") {
		return false
	}
	return slices.ContainsFunc(query.list("targetList"), func(target node) bool {
		if value := target.get("val"); !target.has("name") || value.contains(isStar) && !value.is("SubLink") {
			return value.is("ColumnRef") && value.dotted("fields").name == name
		}
		return target.str("name") == name
	})
}

func isStar(n *node) bool { return n.is("A_Star") }
