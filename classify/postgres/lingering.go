package postgres

import (
	"slices"
	"strconv"

	"writegate/classify"
)

// Options of a cursor, as the parser numbers them.
const (
	cursorNoScroll = 0x04
	cursorWithHold = 0x20
)

// namesCode reports whether a command can put code behind a name that a read may use.
func namesCode(n *node) bool {
	switch n.kind {
	case "RenameStmt", "AlterObjectSchemaStmt":
		return schemaObjects[objectType(n)]
	case "CreateSchemaStmt":
		return n.contains(func(n *node) bool { return n.is("ViewStmt") })
	}
	return n.is("ViewStmt") || n.is("CreateDomainStmt") || n.is("AlterDomainStmt")
}

// replacesCode reports whether a command can put other code behind a function, an operator or a cast
// that the catalog takes for a read. A new name needs no care, since calling it is Unknown anyway.
func (j *judgement) replacesCode(n *node) bool {
	object := objectType(n)
	callable := object == "FUNCTION" || object == "ROUTINE" || object == "AGGREGATE"
	switch {
	case n.is("CreateFunctionStmt"):
		return !n.has("is_procedure") && j.passesAsRead(n.dotted("funcname").name) && !j.definesRead(n)
	case n.is("AlterFunctionStmt"):
		return slices.ContainsFunc(n.list("actions"), func(action node) bool { return action.str("defname") == "set" }) &&
			j.passesAsRead(n.get("func").dotted("objname").name)
	case n.is("RenameStmt") && callable:
		return j.passesAsRead(n.str("newname"))
	case n.is("AlterObjectSchemaStmt") && callable:
		return j.passesAsRead(n.get("object").dotted("objname").name)
	case n.is("DefineStmt") && object == "AGGREGATE":
		return j.passesAsRead(n.dotted("defnames").name)
	case n.is("DefineStmt") && object == "OPERATOR":
		name := n.dotted("defnames").name
		return builtinOperators[name] || len(j.operators[name]) > 0
	case n.is("RuleStmt"):
		return n.str("event") == "CMD_SELECT"
	}
	return n.is("CreateCastStmt") && n.has("func")
}

// passesAsRead reports whether some call of that name may be judged a read.
func (c *classifier) passesAsRead(name string) bool {
	_, builtin := builtinFunctions[name]
	return builtin || len(c.types[nameKey(name)]) > 0 ||
		slices.ContainsFunc(c.functions[nameKey(name)], func(f *function) bool { return c.kindOf(&f.object, false) == classify.Read })
}

// definesRead reports whether a CREATE FUNCTION has a body in SQL that is a read.
func (j *judgement) definesRead(n *node) bool {
	j.usesValues = true
	body, inSQL := walker{classifier: j.classifier}, n.has("sql_body")
	body.assigns = true
	for _, parameter := range n.list("parameters") {
		body.parameters = append(body.parameters, parameter.str("name"))
		body.query(parameter.get("argType"))
		body.query(parameter.get("defexpr"))
	}
	body.query(n.get("returnType"))
	body.query(n.get("sql_body"))
	for _, option := range n.list("options") {
		switch option.str("defname") {
		case "language":
			inSQL = option.str("arg") == "sql"
		case "as":
			body.definition(option.get("arg").list("items")[0].text)
		case "set":
			body.query(option.get("arg"))
		}
	}
	body.resolve()
	return inSQL && body.kind == classify.Read && body.fault == nil
}

func (j *judgement) declare(n *node) {
	j.Verb = "DECLARE CURSOR"
	options, err := strconv.Atoi(n.str("options"))
	if err != nil || options&cursorWithHold != 0 {
		j.traits |= classify.Unfenced
	}
	// The server lets most cursors go back, and then runs the query again.
	if options&cursorNoScroll == 0 {
		j.traits |= classify.DefinesUncommittedCode
	}
	j.query(n.get("query"))
}

// useRenamed judges what gets a new name as what it holds, since the catalog knows it only by the old one.
func (w *walker) useRenamed(n *node) {
	var relations []*relation
	switch object := objectType(n); {
	case object == "SCHEMA":
		relations = w.useSchema(n.str("subname"))
	case object == "TYPE" || object == "DOMAIN":
		w.userType(n.get("object").dotted("items"))
	case relationObjects[object] && !n.has("subname"):
		relations = w.findRelations(n.get("relation").relationName())
	}
	for _, r := range relations {
		if r.runsWhenRead() {
			w.use(&r.object)
		}
	}
}

// useSchema uses a schema's functions and types, and gives its relations.
func (w *walker) useSchema(name string) (relations []*relation) {
	inside := func(schema string) bool { return nameKey(schema) == nameKey(name) }
	for _, f := range w.catalog.Functions {
		if inside(f.Schema) {
			w.use(&w.functionByID[f.OID].object)
		}
	}
	for _, t := range w.catalog.Types {
		if inside(t.Schema) {
			w.useTypes(t.OID)
		}
	}
	for _, r := range w.catalog.Relations {
		if inside(r.Schema) {
			relations = append(relations, w.findRelations(qualified{r.Schema, r.Name})...)
		}
	}
	return relations
}
