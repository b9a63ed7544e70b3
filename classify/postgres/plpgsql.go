package postgres

import (
	"strings"

	"writegate/classify"
)

// proceduralNodes are the parts of a PL/pgSQL body that run nothing but the expressions below them.
var proceduralNodes = set(`function row rec recfield var exception_block exception if_elsif case_when raise_option diag_item
	stmt_block stmt_assign stmt_if stmt_case stmt_loop stmt_while stmt_fori stmt_fors stmt_forc stmt_foreach_a stmt_exit
	stmt_return stmt_return_next stmt_return_query stmt_raise stmt_assert stmt_execsql stmt_getdiag stmt_open stmt_close
	stmt_perform`)

// cancelConditions are the conditions under which a handler catches a cancel or a timeout. OTHERS does not.
var cancelConditions = set("query_canceled operator_intervention 57014 57000")

// How the server parses an expression's text, as RawParseMode numbers it. The higher modes are assignments.
const (
	parseStatement  = "0"
	parseExpression = "2"
)

const runsDynamicSQL = "runs dynamic SQL"

// plpgsqlFunction judges a function by every statement, expression and variable of its body.
func (w *walker) plpgsqlFunction(f *Function) {
	w.enterFunction(f)
	// A field of a record may be void, and any assignment may be to a domain inside a row.
	w.typedParameters, w.containers, w.hasVariables = false, true, true
	body, err := lexProcedural(f.Body)
	var tree *node
	if err == nil {
		tree, err = body.parse(f)
	}
	if err != nil {
		w.raise(classify.Unknown, "has a body that cannot be parsed: "+shorten(err.Error()))
		return
	}
	w.parameters = append(body.aliases(), f.ArgNames...)
	records := map[string]bool{}
	for _, variable := range tree.list("datums") {
		w.parameters = append(w.parameters, variable.str("refname"))
		if variable.is("PLpgSQL_rec") {
			records[nameKey(variable.str("refname"))] = true
		}
	}
	for _, d := range body.recordDeclarations(records) {
		w.variableType(d.dataType)
		w.definition("SELECT " + d.value)
	}
	w.proceduralNode(tree)
}

func (w *walker) proceduralNode(n *node) {
	switch kind := strings.TrimPrefix(n.kind, "PLpgSQL_"); {
	case n.field == "dynquery", kind == "stmt_dynexecute", kind == "stmt_dynfors":
		w.raise(classify.Unknown, runsDynamicSQL)
	case kind == "expr":
		w.proceduralExpression(n.str("query"), n.str("parseMode"))
	case kind == "type":
		w.variableType(n.str("typname"))
	case kind == "condition":
		if cancelConditions[n.str("condname")] {
			w.raise(classify.Unknown, "catches cancels, so no timeout could stop it")
		}
	case kind == "stmt_fetch":
		// As with FETCH in SQL, the query was judged when the cursor was opened. It may call set_config().
		w.traits |= classify.Settings
	case kind != "" && !proceduralNodes[kind]:
		w.raise(classify.Unknown, "has a "+strings.ToUpper(strings.TrimPrefix(kind, "stmt_"))+" statement")
	}
	for i := 0; i < len(n.kids) && w.kind == classify.Read; i++ {
		w.proceduralNode(&n.kids[i])
	}
}

func (w *walker) proceduralExpression(text, mode string) {
	switch mode {
	case parseStatement:
		w.definition(text)
	case parseExpression:
		w.definition("SELECT " + text)
	default:
		target, value, found := cutAssignment(text)
		if !found {
			w.raise(classify.Unknown, "has an assignment that cannot be parsed")
			return
		}
		// The target's subscripts are expressions too.
		w.definition("SELECT " + target)
		w.definition("SELECT " + value)
	}
}

// variableType uses every type that a declaration names. In orders.total%TYPE that is the table's row
// type, which holds the column's.
func (w *walker) variableType(text string) {
	l := lexer{sql: text}
	for t := l.next(); t.kind != tokenEnd; t = l.next() {
		if t.isName() {
			w.userType(qualified{name: t.name()})
		}
	}
}
