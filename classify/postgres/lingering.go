package postgres

import (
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

func (j *judgement) declare(n *node) {
	j.Verb = "DECLARE CURSOR"
	options, err := strconv.Atoi(n.str("options"))
	if err != nil || options&cursorWithHold != 0 {
		j.traits |= classify.Unfenced
	}
	// The server lets most cursors go back, and then runs the query again.
	if options&cursorNoScroll == 0 {
		j.traits |= classify.Lingers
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
