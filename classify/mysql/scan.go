package mysql

import (
	"fmt"

	"writegate/classify"
)

// frame is what the scanner knows of one level of parentheses.
type frame struct {
	// query says that FROM starts a list of tables here, as it does not in TRIM(a FROM b).
	query bool
	// from is set in a list of tables, where a comma brings another. table says that one is next.
	from, table bool
	// target says that the tables are those of a write's own list.
	target bool
	// with is set in a list of common table expressions. cte says that the name of one is next.
	with, cte bool
	// nested is set in a subquery, at any depth.
	nested bool
}

// scan judges every call, table and clause up to the statement's end, or to a token outside
// parentheses at which stop is true. It needs no grammar of expressions: a token that it does not
// know can do nothing but combine values.
func (p *parser) scan(base frame, stop func() bool) {
	p.frames = append(p.frames[:0], base)
	for !p.atEnd() {
		if !p.ddl {
			p.checkSequence()
		}
		if stop != nil && len(p.frames) == 1 && stop() {
			return
		}
		f := &p.frames[len(p.frames)-1]
		switch {
		case p.tok.isName():
			p.scanName(f)
			continue
		case p.tok.Kind == Symbol:
			p.scanSymbol(f)
		case p.tok.Kind == Word:
			p.scanKeyword(f)
		case p.tok.Kind == dollarQuoted:
			p.unexpected()
		default:
			f.table = false
		}
		p.advance()
	}
	switch {
	case len(p.frames) > 1:
		p.malformed("a parenthesis is not closed")
	case !p.ddl && p.atEnd() && (needsOperand(p.prev) || p.prev.is("(", "INTO", "VALUES", "JOIN", "BY", "+", "-", "<", ">")):
		p.unexpected()
	}
}

// until makes a stop for scan.
func (p *parser) until(words ...string) func() bool {
	return func() bool { return p.tok.is(words...) }
}

func needsOperand(t Token) bool {
	switch t.Word {
	case ",", "=", "SELECT", "FROM", "WHERE", "AND", "OR":
		return true
	}
	return false
}

// checkSequence catches common slips, so that a mistyped write is not shown to an operator.
func (p *parser) checkSequence() {
	switch p.tok.Word {
	case ",", "=", "WHERE", "AND", "OR", "FROM":
		if needsOperand(p.prev) || p.prev.Word == "(" && p.tok.Word != "FROM" {
			p.unexpected()
		}
	case ")":
		if needsOperand(p.prev) {
			p.unexpected()
		}
	default:
		if p.prev.Word == "*" && p.prev2.Word == "SELECT" && p.tok.isName() && p.peek(1).isName() {
			p.malformed("expected FROM")
		}
	}
}

func (p *parser) scanSymbol(f *frame) {
	switch p.tok.Word {
	case "(", "{":
		if len(p.frames) > maxDepth {
			p.refuse(classify.TooComplex, fmt.Sprintf("the statement is nested more than %d levels deep", maxDepth))
			return
		}
		inner := frame{from: f.table, table: f.table, target: f.table && f.target, nested: f.nested}
		f.table = false
		p.frames = append(p.frames, inner)
		// In {OJ a LEFT JOIN b ...} and {fn f()} the first word only names the escape.
		if p.tok.Word == "{" && p.peek(1).isName() {
			p.advance()
		}
	case ")", "}":
		if len(p.frames) == 1 {
			p.unexpected()
			return
		}
		p.frames = p.frames[:len(p.frames)-1]
	case ",":
		f.table, f.cte = f.from, f.with
	case "@@":
		p.systemVariable()
	}
}

// systemVariable passes @@name or @@scope.name, up to its last token.
func (p *parser) systemVariable() {
	if !p.peek(1).isName() {
		p.unexpected()
		return
	}
	p.advance()
	if p.peek(1).Word == "." && (p.peek(2).isName() || p.peek(2).Kind == String) {
		p.advance()
		p.advance()
		p.particular = p.particular || p.tok.Kind == String
	}
	if name := fold(p.name(p.tok)); name == "warning_count" || name == "error_count" {
		p.traits |= classify.Diagnostic
	}
}

// scanKeyword follows the clauses. A list of tables ends only where the grammar leaves no doubt,
// since a view that is missed goes unjudged.
func (p *parser) scanKeyword(f *frame) {
	switch p.tok.Word {
	case "SELECT":
		*f = frame{query: true, nested: true}
		p.loose = false
	case "TABLE":
		*f = frame{query: true, nested: true, table: true}
	case "DUAL":
		f.table = false
	case "FROM":
		if f.query && !f.from && !p.countsFromEnd() {
			f.from, f.table = true, true
		}
	case "JOIN", "STRAIGHT_JOIN":
		f.table = f.from && p.prev.Word != "FOR"
	case "GROUP", "ORDER":
		if p.prev.Word != "FOR" && p.peek(1).Word == "BY" {
			f.endList()
		}
	case "WHERE", "HAVING", "LIMIT", "RETURNING":
		f.endList()
	case "VALUES":
		// In a join's condition it is the function VALUES(column).
		if f.table || p.prev.is("UNION", "EXCEPT", "INTERSECT", "ALL", "DISTINCT") {
			f.endList()
		}
	case "ON":
		if p.peek(1).Word == "DUPLICATE" && p.peek(2).Word == "KEY" {
			*f = frame{}
		}
	case "WITH":
		f.with = p.peek(1).Word == "RECURSIVE" || p.peek(2).is("AS", "(")
		f.cte = f.with
	case "INTO":
		p.into(f)
	case "FOR", "LOCK":
		p.lockingClause(f)
	case "DEFAULT":
		if p.c.objects.sequenceDefaults && p.peek(1).Word == "(" && !p.ddl {
			p.raise(classify.Edit, "calls DEFAULT(), which may advance a sequence")
		}
	default:
		p.callsBuiltin = p.callsBuiltin || sizingWords[p.tok.Word]
		p.checkVerb()
	}
}

func (f *frame) endList() { f.from, f.table, f.with, f.cte = false, false, false, false }

// countsFromEnd reports whether FROM is that of NTH_VALUE(...) FROM FIRST OVER (...).
func (p *parser) countsFromEnd() bool {
	return p.prev.Word == ")" && p.peek(1).is("FIRST", "LAST") &&
		(p.peek(2).Word == "OVER" || p.peek(2).is("RESPECT", "IGNORE") && p.peek(3).Word == "NULLS")
}

// checkVerb fails on a write's verb in the middle of a statement.
func (p *parser) checkVerb() {
	if p.ddl {
		return
	}
	switch p.tok.Word {
	case "INSERT", "REPLACE":
		if p.peek(1).Word != "(" {
			p.unexpected()
		}
	case "UPDATE":
		if !p.prev.is("FOR", "KEY") {
			p.unexpected()
		}
	case "DELETE", "CALL", "CREATE", "ALTER", "DROP", "RENAME", "GRANT", "REVOKE", "KILL", "LOAD":
		p.unexpected()
	}
}

func (p *parser) into(f *frame) {
	next := p.peek(1)
	if next.is("OUTFILE", "DUMPFILE") || next.Kind == Word && p.peek(2).Kind == String {
		p.raise(classify.Admin, "writes a file on the server")
	}
	f.endList()
}

func (p *parser) lockingClause(f *frame) {
	if p.ddl && p.loose {
		return
	}
	if p.tok.Word == "LOCK" || p.peek(1).is("UPDATE", "SHARE") {
		p.raise(classify.Edit, "locks rows, which blocks writers")
		f.endList()
	}
}

// scanName judges and passes a name with its qualifiers.
func (p *parser) scanName(f *frame) {
	if p.scanPhrase(f) {
		return
	}
	before, before2 := p.prev, p.prev2
	name := p.qualifiedName()
	called := p.tok.Word == "("
	if p.describing {
		p.describes(name)
	}
	switch {
	case f.cte:
		f.cte = false
		p.declare(name)
	case f.table && called && name.bare().is("LATERAL", "JSON_TABLE"):
		f.table = false
	case f.table:
		f.table = false
		p.table(name, f.target)
		if called {
			p.call(name, true)
		}
	case called:
		// An alias or a type may take a list, but no operand follows another or AS.
		p.call(name, p.loose || before.closesOperand() || before.Word == "AS")
	case p.loose:
		p.definitionWord(name)
	default:
		p.column(f, name, before, before2)
	}
}

// scanPhrase passes a word that is not reserved, where the words around it make it a keyword.
func (p *parser) scanPhrase(f *frame) bool {
	switch p.tok.Word {
	case "NEXT", "PREVIOUS":
		if p.peek(1).Word != "VALUE" || p.peek(2).Word != "FOR" {
			return false
		}
		if p.tok.Word == "NEXT" {
			p.raise(classify.Edit, "advances a sequence")
		}
		p.advance()
		p.advance()
	case "WINDOW":
		if !f.from || f.table || p.peek(2).Word != "AS" || p.peek(3).Word != "(" {
			return false
		}
		f.endList()
	default:
		return false
	}
	p.advance()
	return true
}
