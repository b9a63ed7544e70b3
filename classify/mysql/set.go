package mysql

import (
	"regexp"
	"strings"

	"writegate/classify"
)

// scope says how far an assignment reaches.
type scope uint8

const (
	sessionScope scope = iota
	// unstatedScope is @@name, which for a transaction's characteristics means the next one alone.
	unstatedScope
	globalScope
	// statementScope is that of SET STATEMENT and of the hint SET_VAR.
	statementScope
)

var scopes = map[string]scope{
	"SESSION": sessionScope, "LOCAL": sessionScope,
	"GLOBAL": globalScope, "PERSIST": globalScope, "PERSIST_ONLY": globalScope,
}

// value is the right side of an assignment.
type value struct {
	// text is a lone string or word in lower case, or a number. It is empty for DEFAULT.
	text string
	form form
}

type form uint8

const (
	computed form = iota
	literal
	numeric
	byDefault
)

func (p *parser) set() {
	p.verb("SET")
	p.traits |= classify.Settings
	reach, scoped := scopes[p.tok.Word]
	switch next := p.peek(1); {
	case p.tok.Word == "TRANSACTION", scoped && next.Word == "TRANSACTION":
		p.setTransaction(reach, scoped)
	case p.tok.is("PASSWORD", "ROLE", "RESOURCE"), p.tok.Word == "DEFAULT" && next.Word == "ROLE",
		scoped && next.Word == "AUTHORIZATION":
		p.setAccount()
	default:
		p.assignmentList()
	}
}

func (p *parser) setTransaction(reach scope, scoped bool) {
	p.out.Verb, p.out.Control = "SET TRANSACTION", classify.SetTransaction
	if scoped {
		p.out.Control = classify.SetSession
		p.advance()
	} else {
		p.traits &^= classify.Settings
	}
	p.advance()
	p.characteristics()
	if reach == globalScope {
		p.raise(classify.Admin, "changes a setting of the whole server")
		p.out.Control, p.out.Access = classify.NoControl, classify.Unstated
	}
}

// setAccount passes SET PASSWORD, SET ROLE and their like. MariaDB allows them in a list.
func (p *parser) setAccount() {
	p.raise(classify.Admin, "changes an account, or the session's role or resources")
	p.traits |= classify.Commits | runsCode
	p.opaque, p.loose = true, true
	p.scan(frame{}, func() bool { return p.tok.Word == "," && p.server.MariaDB })
	if p.accept(",") {
		p.refuse(classify.Forbidden, "send SET PASSWORD or SET ROLE without other settings")
	}
}

// assignmentList passes what follows SET. GLOBAL holds for each later bare name, until another scope is given.
func (p *parser) assignmentList() {
	sticky := sessionScope
	for more := true; more; more = p.accept(",") {
		if reach, ok := scopes[p.tok.Word]; ok && p.peek(1).Word != "." {
			sticky = reach
			p.advance()
		}
		switch {
		case p.tok.Kind == Variable:
			p.advance()
			p.value(",")
		case p.accept("NAMES", "CHARSET"):
			p.setNames()
		case p.accept("CHARACTER", "CHAR"):
			p.expect("SET")
			p.setNames()
		case p.tok.is("PASSWORD", "ROLE"), p.tok.Word == "DEFAULT" && p.peek(1).Word == "ROLE":
			p.setAccount()
		case p.tok.Word == "PATH":
			p.assign("path", sessionScope, value{})
		default:
			name, reach := p.settingName(sticky)
			p.assign(name, reach, p.value(","))
		}
	}
}

// settingName passes name, @@name or @@scope.name.
func (p *parser) settingName(reach scope) (string, scope) {
	if p.accept("@@") {
		reach = unstatedScope
		if given, ok := scopes[upperASCII(p.sql[p.tok.Start:p.tok.End])]; ok && p.peek(1).Word == "." {
			reach = given
			p.advance()
			p.advance()
		}
	}
	if p.accept("DEFAULT") {
		p.expect(".")
	}
	return strings.ToLower(p.spell(p.qualifiedName())), reach
}

// value passes an equals sign and the expression up to one of the stops.
func (p *parser) value(stops ...string) value {
	p.expect("=", ":=")
	first := p.tok
	if first.is(stops...) {
		p.unexpected()
	}
	p.scan(frame{}, p.until(stops...))
	if p.prev != first {
		return value{}
	}
	return p.lone(first)
}

// lone gives the value of an expression of one token.
func (p *parser) lone(t Token) value {
	switch {
	case t.Word == "DEFAULT":
		return value{form: byDefault}
	case t.Kind == Number:
		return value{p.name(t), numeric}
	case t.Kind == Word, t.Kind == Name, t.Kind == String && isQuote(p.sql[t.Start]):
		return value{strings.ToLower(p.content(t)), literal}
	}
	return value{}
}

// setNames passes the rest of SET NAMES or SET CHARACTER SET.
func (p *parser) setNames() {
	p.assign("character_set_client", sessionScope, p.lone(p.tok))
	p.advanceUnlessEnd()
	if p.accept("COLLATE") {
		p.advanceUnlessEnd()
	}
}

// setStatement passes each of MariaDB's prefixes SET STATEMENT ... FOR, and reports whether there was one.
func (p *parser) setStatement() (found bool) {
	for p.tok.Word == "SET" && p.peek(1).Word == "STATEMENT" && p.peek(2).Word != "=" {
		found = true
		p.advance()
		p.advance()
		for more := true; more; more = p.accept(",") {
			name, _ := p.settingName(statementScope)
			p.assign(name, statementScope, p.value(",", "FOR"))
		}
		p.expect("FOR")
	}
	return found
}

var (
	setVar = regexp.MustCompile(`(?i)SET_VAR`)
	// setVarArguments is what follows SET_VAR: a name, and a value that is a word, a number or in quotes.
	setVarArguments = regexp.MustCompile("^\\s*\\(\\s*[`\"]?(\\w+)[`\"]?\\s*=\\s*(?:'([^']*)'|\"([^\"]*)\"|([\\w.]+))\\s*\\)")
)

// hint judges each SET_VAR in an optimizer hint as a SET. No other hint has an effect.
func (p *parser) hint(text string) {
	p.particular = true
	for {
		at := setVar.FindStringIndex(text)
		if at == nil || p.fault != nil {
			return
		}
		text = text[at[1]:]
		match := setVarArguments.FindStringSubmatch(text[:min(len(text), 4096)])
		if match == nil {
			p.raise(classify.Admin, "has a SET_VAR hint that the proxy cannot read")
			return
		}
		p.assign(strings.ToLower(match[1]), statementScope, value{strings.ToLower(match[2] + match[3] + match[4]), literal})
	}
}
