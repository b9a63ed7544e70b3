package mysql

import (
	"strings"

	"writegate/classify"
)

// preparedState follows the session's prepared statements through one text.
type preparedState struct {
	// session gives those from before the text.
	session func(name string) (string, bool)
	// prepared holds those that the text has prepared or used; nil marks one that it has dropped.
	prepared map[string]*body
	// preparedUnknown says that those from before may have been replaced, or read in another state.
	preparedUnknown bool
}

// body is a judged text that PREPARE stores.
type body struct {
	finding
	sql     string
	tables  []tableUse
	phrases classify.Phrases
}

func (p *parser) prepare() {
	p.verb("PREPARE")
	name := p.preparedName()
	p.expect("FROM")
	b := p.literalBody()
	p.out.Control, p.out.Name, p.out.Body = classify.Prepare, name, b.sql
	p.remember(name, b)
}

func (p *parser) execute() {
	p.verb("EXECUTE")
	var b *body
	if next := p.peek(1); p.tok.Word == "IMMEDIATE" && next.Kind != end && !next.is(";", "USING") {
		p.advance()
		b = p.literalBody()
	} else {
		p.out.Name = p.preparedName()
		b = p.recall(p.out.Name)
	}
	p.out.Control, p.out.Body = classify.Execute, b.sql
	p.absorb(&b.finding, "")
	p.out.Phrases |= b.phrases &^ classify.AutocommitOff
	p.tables, p.reached = append(p.tables, b.tables...), classify.Reach(p.reached, b.reached...)
	p.writes = b.kind == classify.Edit && b.traits&classify.Rowless == 0
	if b.traits&classify.Relexes != 0 {
		p.after.modeUnknown, p.after.charsetUnknown = true, true
	}
	if p.accept("USING") {
		p.scan(frame{}, nil)
	}
}

func (p *parser) deallocate() {
	p.verb("DEALLOCATE")
	p.advance()
	p.out.Control, p.out.Name = classify.Deallocate, p.preparedName()
	p.remember(p.out.Name, nil)
}

// preparedName passes a name. The server ignores accents and trailing spaces in it, by rules that
// differ between versions, so a name that has any could replace another statement unseen.
func (p *parser) preparedName() string {
	p.particular = true
	name := p.expectName()
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) || len(name) > 64 {
		p.refuse(classify.Forbidden, "name a prepared statement with up to 64 ASCII characters and no spaces")
	}
	return strings.ToLower(name)
}

func (p *parser) remember(name string, b *body) {
	if p.prepared == nil {
		p.prepared = map[string]*body{}
	}
	p.prepared[name] = b
}

func (p *parser) recall(name string) *body {
	b, seen := p.prepared[name]
	switch {
	case p.inBody:
		p.refuseControl()
	case p.overridesLexing, p.modeUnknown, p.charsetUnknown, !seen && p.preparedUnknown:
		p.refuseUnsettled()
	case b != nil:
		return b
	case !seen && p.session != nil:
		if sql, ok := p.session(name); ok {
			b = p.judgeBody(sql)
			p.remember(name, b)
			return b
		}
	}
	p.refuse(classify.NoSuchStatement, "no statement named "+name+" is prepared, or the session's state has changed since; prepare it again")
	return &body{}
}

// literalBody passes and judges a body that is written out as one or more strings.
func (p *parser) literalBody() *body {
	p.particular, p.secrets = true, true
	if p.atEnd() {
		p.unexpected()
	}
	var sql strings.Builder
	first := p.tok
	for ; p.tok.Kind == String && isQuote(p.sql[p.tok.Start]); p.advance() {
		sql.WriteString(p.content(p.tok))
	}
	switch {
	case p.tok == first, !p.atEnd() && p.tok.Word != "USING":
		p.refuse(classify.Forbidden, "a statement that is computed on the server cannot be checked or shown to an operator; "+
			"SELECT its text first, then send that text or prepare it from a quoted string")
	case p.inBody:
		p.refuseControl()
	case p.overridesLexing, p.modeUnknown, p.charsetUnknown:
		p.refuseUnsettled()
	default:
		return p.judgeBody(sql.String())
	}
	return &body{}
}

func (p *parser) refuseControl() {
	p.refuse(classify.Forbidden, "a statement that controls transactions, locks, sessions or prepared statements cannot be prepared; send it directly")
}

func (p *parser) refuseUnsettled() {
	p.refuse(classify.Forbidden, "what comes before may change how a prepared statement is read; send PREPARE and EXECUTE in a request of their own")
}

func (p *parser) judgeBody(sql string) *body {
	inner := p.c.parser(sql, classify.Env{Database: p.database, Mode: p.mode, Cleared: p.cleared})
	inner.charset, inner.inBody = portable, true
	v := inner.judge()
	b := &body{sql: sql}
	switch {
	case v.Fault != nil:
		p.refuse(v.Fault.Cause, "in the statement to prepare: "+v.Fault.Message)
	case len(v.Statements) != 1:
		p.refuse(classify.Syntax, "syntax error: a prepared statement must be exactly one statement")
	case v.Statements[0].Control != classify.NoControl, strings.Contains(v.Statements[0].Verb, "LOCK "):
		p.refuseControl()
	default:
		s := v.Statements[0]
		b.finding = finding{kind: s.Kind, reason: s.Reason, traits: s.Traits, missing: v.Missing, opaque: s.Kind >= classify.Unknown}
		b.written, b.storedCode, b.phrases, b.reached = s.Storage, s.StoredCode, s.Phrases, s.Reached
		for _, table := range s.Tables {
			b.tables = append(b.tables, tableUse{spelled: table})
		}
	}
	return b
}
