package mysql

import (
	"iter"
	"slices"
	"strings"

	"writegate/classify"
)

// Functions in this file take apart a statement that has a verdict, for a proxy that must answer it
// from what it has kept. They read the content of every executable comment.

// reader passes over the tokens of one statement.
func reader(sql string, env classify.Env) *parser {
	p := (&Classifier{}).parser(sql, env)
	p.everyComment = true
	p.advance()
	return p
}

// endsPlainly reports whether the text is over, and every server has read it alike.
func (p *parser) endsPlainly() bool {
	p.skip(";")
	return p.tok.Kind == end && p.fault == nil && !p.versioned
}

// take passes a token of a kind and gives its text.
func (p *parser) take(kind TokenKind) string {
	if p.tok.Kind != kind {
		p.unexpected()
		return ""
	}
	text := p.sql[p.tok.Start:p.tok.End]
	p.advance()
	return text
}

// ShowConditions is SHOW [COUNT(*)] WARNINGS or ERRORS.
type ShowConditions struct {
	Count, Errors bool
	// Limit is the LIMIT clause after a space, or empty.
	Limit string
}

// ParseShowConditions reports false for any other statement.
func ParseShowConditions(sql string, env classify.Env) (ShowConditions, bool) {
	var show ShowConditions
	p := reader(sql, env)
	if !p.accept("SHOW") {
		return show, false
	}
	if p.accept("COUNT") {
		show.Count = true
		p.expect("(")
		p.expect("*")
		p.expect(")")
	}
	show.Errors = p.tok.Word == "ERRORS"
	p.expect("WARNINGS", "ERRORS")
	if p.accept("LIMIT") {
		show.Limit = " LIMIT " + p.take(Number)
		if separator := p.tok.Word; p.accept(",", "OFFSET") {
			show.Limit += " " + separator + " " + p.take(Number)
		}
	}
	return show, p.endsPlainly()
}

// GetDiagnostics is GET [CURRENT] DIAGNOSTICS into user variables.
type GetDiagnostics struct {
	// Condition is the number after CONDITION, or empty.
	Condition string
	Items     []DiagnosticsItem
}

// DiagnosticsItem is one assignment: a variable as it is spelled, and an item's name in capitals.
type DiagnosticsItem struct{ Variable, Name string }

// ParseGetDiagnostics reports false for any other statement or form.
func ParseGetDiagnostics(sql string, env classify.Env) (GetDiagnostics, bool) {
	var get GetDiagnostics
	p := reader(sql, env)
	p.expect("GET")
	p.accept("CURRENT")
	p.expect("DIAGNOSTICS")
	if p.accept("CONDITION") {
		get.Condition = p.take(Number)
	}
	for more := true; more; more = p.accept(",") {
		variable := p.take(Variable)
		p.expect("=")
		get.Items = append(get.Items, DiagnosticsItem{variable, upperASCII(p.take(Word))})
	}
	return get, p.endsPlainly()
}

// SessionValue is a place where a text reads ROW_COUNT(), FOUND_ROWS() or a system variable of the session.
type SessionValue struct {
	Start, End int
	// Name is in lower case and has no scope: row_count() or @@warning_count.
	Name string
}

// SessionValues yields them in the order of the text.
func SessionValues(sql string, env classify.Env) iter.Seq[SessionValue] {
	return func(yield func(SessionValue) bool) {
		for p := reader(sql, env); p.tok.Kind != end; p.advance() {
			start := p.tok.Start
			if name := p.sessionValue(); name != "" && !yield(SessionValue{start, p.tok.End, name}) {
				return
			}
		}
	}
}

// sessionValue passes one up to its last token, if one starts here.
func (p *parser) sessionValue() string {
	lower := func() string { return strings.ToLower(p.sql[p.tok.Start:p.tok.End]) }
	switch {
	case p.tok.is("ROW_COUNT", "FOUND_ROWS") && p.peek(1).Word == "(" && p.peek(2).Word == ")":
		name := lower() + "()"
		p.advance()
		p.advance()
		return name
	case p.accept("@@"):
		if slices.Contains([]string{"session", "local"}, lower()) && p.peek(1).Word == "." {
			p.advance()
			p.advance()
		}
		return "@@" + lower()
	}
	return ""
}
