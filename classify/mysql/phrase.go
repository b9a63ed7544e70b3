package mysql

import (
	"strings"

	"writegate/classify"
)

// notePhrase looks at the token in hand as it is passed.
func (p *parser) notePhrase() {
	switch word := p.tok.Word; {
	case word == "FROM", word == "TABLE":
		p.out.Phrases |= classify.FromOrTable
	case word == "ISOLATION":
		p.out.Phrases |= classify.Isolation
	case word == "SNAPSHOT":
		p.out.Phrases |= classify.Snapshot
	case word == "ANALYZE":
		p.out.Phrases |= classify.Analyze
	case word == "REPLACE" && p.prev.Word == "OR":
		p.out.Phrases |= classify.OrReplace
	case word == "COMMIT" && p.prev.Word == "XA":
		p.out.Phrases |= classify.XACommit
	case word == "ROLLBACK" && p.prev.Word == "XA":
		p.out.Phrases |= classify.XARollback
	case p.out.Verb == "SET" && p.tok.isName() && strings.HasSuffix(fold(p.name(p.tok)), "_isolation"):
		p.out.Phrases |= classify.Isolation
	}
}

// onlySetsAutocommitOff reads the statement that has just been passed once more.
func (p *parser) onlySetsAutocommitOff() bool {
	l := p.lexer
	l.sql, l.pos = p.sql[:p.out.End], p.out.Start
	next := func() string {
		t := l.nextCode()
		return strings.ToLower(l.sql[t.Start:t.End])
	}
	if next() != "set" {
		return false
	}
	name := next()
	for name == "@@" || name == "session" || name == "local" || name == "." {
		name = next()
	}
	if name != "autocommit" || next() != "=" {
		return false
	}
	value := next()
	return (value == "0" || value == "off" || value == "false") && next() == ""
}
