package postgres

import (
	"strconv"
	"strings"

	"writegate/classify"
)

// walker visits every node of a tree and gathers findings.
type walker struct {
	// cleared is Env.Cleared.
	cleared func(classify.Object) bool
	*classifier
	findings

	// nested counts the definitions that the walk is inside; parameters are a function's.
	nested     int
	parameters []string
	// typedParameters says that no parameter can be void.
	typedParameters bool
	// modeParam is the parameter that is lo_open's mode, or 0.
	modeParam int
	// bindable says that parameters are the client's, and boundSettings are the calls that wait for them.
	bindable      bool
	boundSettings []classify.BoundSetting
	// hasVariables is set in PL/pgSQL, where a variable may stand in for a column of the same name.
	hasVariables bool
	// undefined is the first function that the statement itself calls and the database lacks.
	undefined string
	// stored is set in a definition from the catalog, whose names a fresher copy would not explain.
	stored bool
	// printed is set in a view's query, where the server has qualified every function outside pg_catalog.
	printed bool
	// planOnly is set under an EXPLAIN that does not execute. Planning can still call functions.
	planOnly bool
	// inCommand is set inside a command that is a write whatever nodes it has.
	inCommand bool
	// usesValues says that a finding depends on a literal.
	usesValues bool
	// evaluates says that the tree has a query or a cast.
	evaluates bool
	// writes counts the INSERTs, UPDATEs, DELETEs and MERGEs, and columns the column references.
	writes, columns int

	ctes    map[string][]*node
	scope   scope
	secrets map[string]map[string]bool
	// pinned gives the value to which a WHERE narrows a scan, or a column of it; see pinRows.
	pinned map[*node]*node

	targetTables, otherTables []qualified
}

// query judges a whole tree.
func (w *walker) query(tree *node) {
	w.walk(tree)
	w.resolveAttributes()
	w.resolveSecrets(tree)
}

func (w *walker) walkKids(n *node) {
	for i := range n.kids {
		if n.kids[i].field != "withClause" {
			w.walk(&n.kids[i])
		}
	}
}

func (w *walker) walk(n *node) {
	if n == nil {
		return
	}
	switch n.kind {
	case "":
	case "String", "Integer", "Float", "Boolean", "BitString", "A_Const":
		return
	case "SelectStmt", "InsertStmt", "UpdateStmt", "DeleteStmt", "MergeStmt":
		w.statement(n)
		return
	case "RangeVar":
		w.rangeVar(n)
		return
	case "IntoClause":
		rel := n.get("rel")
		q := rel.relationName()
		w.effect(classify.Schema, "creates the table "+q.String())
		w.name(q)
		if rel.str("relpersistence") == "t" || isTemporary(q.schema) {
			w.raise(classify.Schema, "plans a temporary table, which creates the session's temporary schema")
		}
		return
	case "LockingClause":
		w.effect(classify.Edit, "locks rows")
		return
	case "ColumnRef":
		w.columnRef(n)
		return
	default:
		if strings.HasSuffix(n.kind, "Stmt") && n.kind != "ReturnStmt" {
			w.command(n)
			return
		}
		w.expression(n)
	}
	w.walkKids(n)
}

// expression finds the functions, operators and types that a node uses, spelled out or not.
func (w *walker) expression(n *node) {
	switch n.kind {
	case "FuncCall":
		w.funcCall(n)
	case "RangeTableSample":
		w.call(n.dotted("method"), anyArity, nil)
	case "TypeName":
		w.typeName(n.dotted("names"))
	case "A_Indirection":
		for _, field := range n.list("indirection") {
			if field.is("String") {
				w.attributeOfValue(field.text)
			}
		}
	case "A_Expr":
		if strings.Contains(n.str("kind"), "BETWEEN") {
			w.impliedOperators("<", "<=", ">", ">=")
		} else {
			w.operator(n.dotted("name"), !n.has("lexpr"))
		}
	case "SubLink":
		if n.has("operName") {
			w.operator(n.dotted("operName"), false)
		} else if n.has("testexpr") {
			w.impliedOperators("=")
		}
	case "SortBy":
		w.operator(n.dotted("useOp"), false)
	case "CaseExpr":
		if n.has("arg") {
			w.impliedOperators("=")
		}
	case "CTECycleClause":
		w.impliedOperators("=", "<>")
	case "JoinExpr":
		if n.has("usingClause") || n.has("isNatural") {
			w.impliedOperators("=")
		}
		w.fromItem(n)
	case "RangeSubselect", "RangeFunction", "RangeTableFunc", "JsonTable":
		w.fromItem(n)
	default:
		if _, known := readNodes[n.kind]; !known && !w.inCommand {
			w.raise(classify.Unknown, "has a part that is not known to be harmless ("+n.kind+")")
		}
	}
}

// effect notes what happens only if the statement is executed.
func (w *walker) effect(kind classify.Kind, reason string) {
	if !w.planOnly {
		w.raise(kind, reason)
	}
}

// statement walks a query or a write of rows, with its common table expressions in scope.
func (w *walker) statement(n *node) {
	inCommand := w.inCommand
	w.inCommand, w.evaluates = false, true
	if n.kind != "SelectStmt" {
		w.write(n)
	}
	ctes := n.get("withClause").list("ctes")
	recursive := n.get("withClause").has("recursive")
	if w.ctes == nil && len(ctes) > 0 {
		w.ctes = map[string][]*node{}
	}
	// Without RECURSIVE, a name inside its own query, or an earlier one, is a table's.
	for i := range ctes {
		if !recursive {
			w.walk(&ctes[i])
		}
		name := ctes[i].str("ctename")
		w.ctes[name] = append(w.ctes[name], &ctes[i])
	}
	if recursive {
		w.walk(n.get("withClause").get("ctes"))
	}
	if !w.hasVariables {
		w.pinRows(n)
	}
	w.clauses(n)
	for i := range ctes {
		name := ctes[i].str("ctename")
		w.ctes[name] = w.ctes[name][:len(w.ctes[name])-1]
	}
	w.inCommand = inCommand
}

func (w *walker) clauses(n *node) {
	narrowed := false
	for i := range n.kids {
		switch clause, before := &n.kids[i], w.columns; clause.field {
		case "withClause", "relation":
		case "whereClause", "joinCondition":
			w.walk(clause)
			narrowed = w.columns > before || clause.is("CurrentOfExpr")
		default:
			w.walk(clause)
		}
	}
	sweeps := !narrowed && (n.kind == "UpdateStmt" || n.kind == "DeleteStmt")
	for _, when := range n.list("mergeWhenClauses") {
		action := when.str("commandType")
		sweeps = sweeps || (action == "CMD_UPDATE" || action == "CMD_DELETE") &&
			(!narrowed || when.str("matchKind") == "MERGE_WHEN_NOT_MATCHED_BY_SOURCE") &&
			!when.get("condition").contains(func(n *node) bool { return n.is("ColumnRef") })
	}
	if sweeps && !w.planOnly {
		w.traits |= classify.NoWhere
	}
}

// constant gives the value of a literal, also under a cast that keeps it as it is.
func (w *walker) constant(n *node) (string, bool) {
	w.usesValues = true
	n = w.uncast(n, "text")
	switch {
	case n.is("A_Const") && !n.has("isnull") && !n.has("bsval"):
		return n.kids[0].text, true
	case n.is("String"), n.is("Integer"), n.is("Boolean"):
		return n.text, true
	}
	return "", false
}

func (w *walker) integer(n *node) (uint64, bool) {
	text, ok := w.constant(w.uncast(n, "int4"))
	value, err := strconv.ParseUint(text, 10, 31)
	return value, ok && err == nil
}

// uncast takes off a plain cast to one built-in type.
func (w *walker) uncast(n *node, builtin string) *node {
	to := n.get("typeName")
	if q := to.dotted("names"); n.is("TypeCast") && q.name == builtin && q.mayBeBuiltin() &&
		to.only("names", "typemod") && len(w.types[builtin]) == 0 {
		return n.get("arg")
	}
	return n
}
