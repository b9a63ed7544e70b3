package mysql

import (
	"slices"

	"writegate/classify"
)

// change passes the verb of a statement that changes rows.
func (p *parser) change(verb, reason string) {
	p.verb(verb)
	if p.planOnly {
		p.traits |= classify.ExplainsWrite
		return
	}
	p.writes = true
	p.traits |= classify.Counted
	if p.kind <= classify.Edit {
		p.kind, p.reason = classify.Edit, reason
	}
}

func (p *parser) insert() {
	if p.tok.Word == "REPLACE" {
		p.change("REPLACE", "replaces rows")
	} else {
		p.change("INSERT", "inserts rows")
	}
	p.skip("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO", ".")
	p.table(p.qualifiedName(), true)
	// Lists of partitions and columns come first, but a query may be in parentheses too.
	p.accept("PARTITION")
	for p.tok.Word == "(" && !p.peek(1).is("SELECT", "WITH", "TABLE", "VALUES", "(") {
		p.advance()
		p.scan(frame{}, p.until(")"))
		p.expect(")")
	}
	switch {
	case p.accept("SET"):
		p.assignments()
	case p.accept("VALUES", "VALUE"):
		if !p.tok.is("(", "ROW") {
			p.malformed("expected a row in parentheses")
		}
	case !p.tok.is("SELECT", "WITH", "TABLE", "("):
		p.malformed("expected VALUES, SET or a query")
	}
	p.scan(frame{}, nil)
}

// assignments checks the start of a SET clause.
func (p *parser) assignments() {
	if !p.tok.isName() && p.tok.Word != "." || !p.peek(1).is("=", ":=", ".") && p.tok.Word != "." {
		p.malformed("expected a column and its new value")
	}
}

func (p *parser) update() {
	p.change("UPDATE", "updates rows")
	p.skip("LOW_PRIORITY", "IGNORE")
	p.targets(p.until("SET"))
	p.expect("SET")
	p.assignments()
	p.scan(frame{}, p.until("WHERE"))
	p.where()
}

func (p *parser) delete() {
	p.change("DELETE", "deletes rows")
	p.skip("LOW_PRIORITY", "QUICK", "IGNORE")
	if p.tok.Word == "HISTORY" && p.peek(1).Word == "FROM" {
		p.advance()
	}
	// Both forms for several tables first list those to delete from, by name or alias.
	var labels []string
	if from := p.accept("FROM"); !from || p.listsBeforeUsing() {
		for more := true; more; more = p.accept(",") {
			if label := fold(p.name(p.qualifiedName().last())); len(labels) < maxListedTables {
				labels = append(labels, label)
			}
			p.skip(".", "*")
		}
		if from {
			p.expect("USING")
		} else {
			p.expect("FROM")
		}
	}
	p.targets(p.until("WHERE"))
	p.where()
	if labels != nil {
		for i, use := range p.tables {
			p.tables[i].target = use.target && slices.Contains(labels, use.label)
		}
	}
}

// listsBeforeUsing reports whether a list of names and then USING come next.
func (p *parser) listsBeforeUsing() bool {
	ahead, t := p.lexer, p.tok
	for t.isName() || t.is(".", "*", ",") {
		t = ahead.nextCode()
	}
	return t.Word == "USING"
}

func (p *parser) targets(stop func() bool) {
	if !p.tok.isName() && !p.tok.is("(", "{", ".") {
		p.malformed("expected a table")
	}
	p.scan(frame{from: true, table: true, target: true}, stop)
}

// where passes the rest of an UPDATE or DELETE.
func (p *parser) where() {
	if p.accept("WHERE") {
		p.filtering = true
		p.scan(frame{}, p.until("ORDER", "LIMIT", "RETURNING"))
		p.filtering = false
		p.scan(frame{}, nil)
	}
	if p.writes && !p.filtered {
		p.traits |= classify.NoWhere
	}
}

// load judges LOAD DATA and LOAD XML.
func (p *parser) load() {
	p.change("LOAD DATA", "loads rows from the client")
	p.advance()
	p.skip("LOW_PRIORITY", "CONCURRENT", "FROM")
	if p.accept("LOCAL") {
		p.traits |= classify.Upload
	} else {
		p.raise(classify.Admin, "reads a file on the server")
	}
	p.traits |= classify.AddsOnly
	for !p.atEnd() && p.tok.Word != "INTO" {
		if p.tok.Word == "REPLACE" {
			p.traits &^= classify.AddsOnly
		}
		p.advance()
	}
	p.expect("INTO")
	p.expect("TABLE")
	p.table(p.qualifiedName(), true)
	// The list of columns may follow a word, as in IGNORE 1 LINES (a, b).
	p.loose = true
	p.scan(frame{}, func() bool { return p.tok.Word == "SET" && !p.prev.is("CHARACTER", "CHAR") })
	p.loose = false
	p.scan(frame{}, nil)
}
