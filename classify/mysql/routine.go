package mysql

import "strings"

// functionDefinition follows CREATE FUNCTION through a body that only computes: control flow,
// local variables and queries. It fails at any other statement.
func (p *parser) functionDefinition() {
	for !p.atEnd() && p.tok.Word != "(" {
		p.advance()
	}
	p.locals = map[string]bool{}
	p.ddl, p.loose = true, true
	p.parameters()
	p.scan(frame{}, p.until("RETURN", "BEGIN", "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR"))
	p.ddl, p.loose = false, false
	// A function in another language has no such body.
	if p.atEnd() {
		p.unexpected()
	}
	if p.accept("BEGIN") {
		p.skip("NOT", "ATOMIC")
		p.outerVariables()
	}
	for p.tok.Kind != end {
		p.bodyStep()
	}
}

// parameters passes the list in parentheses, and notes the names.
func (p *parser) parameters() {
	for p.accept("(", ",") {
		p.skip("IN", "OUT", "INOUT")
		if p.tok.isName() {
			p.locals[strings.ToLower(p.name(p.tok))] = true
		}
		p.scan(frame{}, p.until(",", ")"))
	}
	p.expect(")")
}

// outerVariables passes the variables of the outermost block, which hold in all of the body.
func (p *parser) outerVariables() {
	for p.tok.Word == "DECLARE" && p.peek(1).isName() && !p.peek(2).is("CONDITION", "CURSOR") {
		for p.accept("DECLARE", ",") {
			p.locals[strings.ToLower(p.expectName())] = true
		}
		p.scan(frame{}, nil)
		p.expect(";")
	}
}

// bodyStep passes a whole simple statement, or the head of a compound one.
func (p *parser) bodyStep() {
	if p.tok.isName() && p.peek(1).Word == ":" {
		p.advance()
		p.advance()
	}
	first := p.tok.Word
	if !p.tok.is("SELECT", "WITH", "(") {
		p.advance()
	}
	switch first {
	case ";", "LOOP", "REPEAT", "ELSE":
	case "BEGIN":
		if p.accept("NOT") {
			p.expect("ATOMIC")
		}
	case "IF", "ELSEIF", "WHEN":
		p.condition("THEN")
		p.advance()
	case "CASE":
		p.condition("WHEN")
	case "WHILE", "FOR":
		p.condition("DO")
		p.advance()
	case "UNTIL":
		p.condition("END")
	case "END", "LEAVE", "ITERATE", "OPEN", "CLOSE":
		p.accept("IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR")
		if p.tok.isName() {
			p.advance()
		}
		if !p.atEnd() {
			p.unexpected()
		}
	case "DECLARE":
		p.declaration()
	case "SET":
		p.localAssignments()
	case "RETURN", "SELECT", "WITH", "(", "FETCH", "GET", "SIGNAL", "RESIGNAL":
		p.scan(frame{}, nil)
	default:
		p.unexpected()
	}
}

// condition passes an expression up to a word that is not part of a CASE in it.
func (p *parser) condition(closer string) {
	cases := 0
	p.scan(frame{}, func() bool {
		switch {
		case p.tok.Word == "CASE":
			cases++
		case p.tok.Word == "END" && cases > 0:
			cases--
		default:
			return p.tok.Word == closer && cases == 0
		}
		return false
	})
	if p.atEnd() {
		p.unexpected()
	}
}

// declaration passes a variable, condition or cursor, or the head of a handler.
func (p *parser) declaration() {
	if !p.accept("CONTINUE", "EXIT") {
		p.scan(frame{}, nil)
		return
	}
	p.expect("HANDLER")
	p.expect("FOR")
	for more := true; more; more = p.accept(",") {
		if p.accept("SQLSTATE") {
			p.accept("VALUE")
		}
		p.accept("NOT")
		p.advance()
	}
}

// localAssignments passes a SET of user variables and locals. The server has already refused any
// bare name that is neither a local nor a system variable.
func (p *parser) localAssignments() {
	for more := true; more; more = p.accept(",") {
		variables, name := p.c.objects.variables, p.name(p.tok)
		unambiguous := p.locals[strings.ToLower(name)] && isASCII(name) || len(variables) > 0 && !variables[fold(name)]
		local := p.tok.isName() && p.tok.Word != "PASSWORD" && unambiguous
		if !local && p.tok.Kind != Variable {
			p.unexpected()
		}
		p.advance()
		p.expect("=", ":=")
		p.scan(frame{}, p.until(","))
	}
}
