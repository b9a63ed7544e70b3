package mysql

import (
	"bytes"
	"regexp"

	"writegate/classify"
)

// identifiedClause goes by the words that can follow the clause, since the server does not escape the quotes in it.
var identifiedClause = regexp.MustCompile(`(?s) IDENTIFIED (?:BY|VIA) .*?( REQUIRE | WITH |$)`)

// WithoutCredentials gives a row of SHOW GRANTS as MySQL would show it, with no IDENTIFIED clause. It
// gives nothing of a row that is not spelled in ASCII's way, as in UTF-16.
func WithoutCredentials(grant []byte) []byte {
	if bytes.IndexByte(grant, 0) >= 0 || bytes.IndexByte(grant, ' ') < 0 {
		return nil
	}
	return identifiedClause.ReplaceAll(grant, []byte("$1"))
}

// show judges SHOW, whose WHERE may call functions.
func (p *parser) show() {
	p.verb("SHOW")
	p.describing = true
	switch {
	case p.atEnd():
		p.unexpected()
	case p.accept("WRITEGATE"):
		p.out.Control = classify.Status
		p.expect("STATUS")
		return
	case p.tok.Kind == Name && fold(p.name(p.tok)) == "writegate":
		if fold(p.spell(p.qualifiedName())) != "writegate.status" {
			p.unexpected()
		}
		p.out.Control = classify.Status
		return
	case p.tok.is("WARNINGS", "ERRORS", "COUNT"):
		p.traits |= classify.Diagnostic
	case p.tok.is("BINLOG", "RELAYLOG") && p.peek(1).Word == "EVENTS":
		p.raise(classify.Admin, "reads the server's log files, which hold passwords")
	case p.accept("CREATE"):
		if p.tok.is("USER", "SERVER") {
			p.raise(classify.Admin, "shows a password or its hash")
		}
		// What follows is a name, and TABLE does not read it.
		p.accept("TABLE")
	case p.accept("GRANTS"):
		another := p.accept("FOR") && (!p.tok.is("CURRENT_USER", "CURRENT_ROLE", "PUBLIC") || p.peek(1).Kind == Variable)
		if another && !p.server.isMySQL() {
			p.raise(classify.Admin, "shows another account's grants, which in MariaDB hold its password's hash")
		} else {
			p.traits |= classify.ShowsGrants
		}
	default:
		p.skip("FULL", "EXTENDED", "TABLE")
		if p.prev.Word == "TABLE" && p.tok.Word == "STATUS" {
			p.describesEveryView()
		}
	}
	p.scan(frame{}, nil)
}

// explain judges EXPLAIN, DESCRIBE and MariaDB's ANALYZE. Even a plain EXPLAIN may run the
// functions in a statement, so they are judged.
func (p *parser) explain() {
	runs := p.tok.Word == "ANALYZE"
	p.verb("EXPLAIN")
	for more := true; more; {
		switch {
		case p.accept("ANALYZE"):
			runs = true
		case p.accept("EXTENDED", "PARTITIONS", "ALL"):
		case p.tok.Word == "FORMAT" && p.peek(1).Word == "=":
			p.advance()
			p.advance()
			p.advanceUnlessEnd()
		case p.accept("INTO"):
			p.advanceUnlessEnd()
		case p.tok.Word == "FOR" && p.peek(1).is("SCHEMA", "DATABASE"):
			p.advance()
			p.advance()
			// It holds for this statement alone.
			defer func(database string) { p.database = database }(p.database)
			p.database = p.expectName()
			more = false
		default:
			more = false
		}
	}
	p.planOnly = !runs
	switch {
	case p.query():
	case p.tok.Word == "FOR", p.tok.isName() && !runs:
		p.describing = true
		p.scan(frame{}, nil)
	case !p.atEnd() || !p.prev.is("EXTENDED", "PARTITIONS"):
		p.unexpected()
	}
	p.traits &^= classify.Counted
}
