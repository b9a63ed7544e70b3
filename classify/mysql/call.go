package mysql

import "writegate/classify"

// effects are the built-in functions that are more than plain reads.
var effects = map[string]finding{
	"LOAD_FILE":  {kind: classify.Admin, reason: "calls LOAD_FILE(), which reads a file on the server"},
	"GET_LOCK":   {kind: classify.Edit, traits: classify.SessionLock, reason: "calls GET_LOCK(), which takes a lock that other sessions wait for"},
	"NEXTVAL":    {kind: classify.Edit, reason: "advances a sequence"},
	"SETVAL":     {kind: classify.Edit, reason: "sets a sequence"},
	"ROW_COUNT":  {traits: classify.Diagnostic},
	"FOUND_ROWS": {traits: classify.Diagnostic},
}

const vouchAdvice = " (if it is harmless, an operator can list it under read_functions)"

// call judges a name before a parenthesis as the strictest function that it could reach. With
// doubtful, the name need not be a function at all.
func (p *parser) call(name qualified, doubtful bool) {
	k, last := p.resolve(name), name.last()
	word := upperASCII(p.name(last))
	builtin := p.c.builtins[word]
	if name.count > 1 {
		// MariaDB qualifies built-ins whose meaning depends on sql_mode.
		builtin = (builtin || reservedWords[word]) && (k.database == "mariadb_schema" || k.database == "oracle_schema")
	}
	vouched := p.c.objects.vouches(k)
	if builtin {
		p.builtin(word, vouched)
	}
	if builtin && touchingWords[name.bare().Word] && p.at(last.End) == '(' {
		// The server's lexer has made it a keyword.
		return
	}
	if p.c.objects.storage.functions[k] {
		p.written |= classify.UnknownStorage
	}
	routines := p.c.objects.functions[k]
	// An older server lacks some built-ins, and may load a function of the same name.
	loadable := !hashWords[word] && name.count == 1 && p.c.objects.loadable[k.name]
	for _, r := range routines {
		// A function may wrap the built-in of its own name. It cannot call itself.
		if r != p.within || !builtin {
			p.storedFunction(p.c.judgeFunction(r), r.Name, vouched)
		}
	}
	switch {
	case loadable && !doubtful, name.count == 3 && !doubtful:
		p.storedFunction(&finding{kind: classify.Unknown, cause: "is code that the proxy cannot read"}, p.spell(name), vouched)
	case len(routines) > 0, doubtful, grammarWords[name.bare().Word]:
	case p.stored && p.within == nil && name.bare().is("ROLLUP_GROUP_ITEM", "ROLLUP_SUM_SWITCHER"):
		// MySQL prints these into a view that has WITH ROLLUP. It would quote a stored function.
	case !builtin:
		if !p.stored && !vouched && p.kind < classify.Unknown {
			p.out.Undefined = p.spell(name)
		}
		p.storedFunction(&finding{kind: classify.Unknown, cause: "is not a known function", missing: !p.clears(name, true)}, p.spell(name), vouched)
	case name.count == 1 && p.mayBeStored(last) && !p.clears(name, true):
		p.lacks("the function " + p.spell(name) + "()")
	}
}

// mayBeStored reports whether a built-in's name is spelled so that the server may look for a
// stored function of that name instead.
func (p *parser) mayBeStored(t Token) bool {
	return t.Kind == Name || touchingWords[t.Word] && p.at(t.End) != '(' && (p.mode&IgnoreSpace == 0 || p.modeUnknown)
}

func (p *parser) builtin(word string, vouched bool) {
	effect := effects[word]
	p.callsBuiltin = true
	p.traits |= effect.traits
	if !vouched || effect.kind == classify.Admin {
		p.raise(effect.kind, effect.reason)
	}
	p.secrets = p.secrets || word == "PASSWORD" || word == "OLD_PASSWORD"
}

// storedFunction adds what a function that is not built in does.
func (p *parser) storedFunction(body *finding, name string, vouched bool) {
	if p.routine == "" {
		p.routine = name
	}
	switch {
	case body.kind == classify.Read:
		p.absorb(body, "")
	case vouched:
		p.traits |= classify.Unfenced | classify.Settings
	default:
		call := finding{traits: runsCode, missing: body.missing, opaque: true}
		call.raise(max(body.kind, classify.Unknown), "calls "+name+"(), which "+body.cause)
		call.advice = vouchAdvice
		p.absorb(&call, "")
	}
}
