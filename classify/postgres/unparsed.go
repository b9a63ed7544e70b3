package postgres

import (
	"strings"

	"writegate/classify"
)

// adminWords begin a statement, or name the object of one, that is admin if it parses.
var adminWords = set(`grant revoke do copy load reassign role user group policy owner function procedure routine trigger
	rule extension system database tablespace server foreign subscription publication language security privileges`)

// adminClauses make a statement admin wherever they stand.
var adminClauses = set("owner security authorization grant trigger program")

const mayAdminister = "has syntax that the proxy does not know, and may administer the server"

// controlWords begin the statements whose effect on the session the proxy has to follow.
var controlWords = set(`begin start commit end rollback abort savepoint release set reset discard prepare execute`)

// mayKnowMore reports whether the server has syntax that the parser lacks.
func (c *classifier) mayKnowMore() bool { return c.major() > grammarVersion }

// guess judges a statement without a tree. It is Unknown at best; any name in it may be a call or a
// relation, so that new syntax is no way around a stricter kind.
func (t *text) guess(p *piece) outcome {
	j := judgement{walker: walker{classifier: t.classifier, usesValues: true}}
	j.Verb = "UNKNOWN"
	j.raise(classify.Unknown, "has syntax that the proxy does not know")
	const leadingWords = 4
	l := lexer{sql: p.sql[p.start:p.end]}
	seen := map[string]bool{}
	for i, token := 0, l.next(); token.kind != tokenEnd; i, token = i+1, l.next() {
		if token.text == ";" {
			j.raise(classify.Admin, mayAdminister)
		}
		if token.kind != tokenWord && token.kind != tokenQuoted {
			continue
		}
		name := token.name()
		if i == 0 && controlWords[name] {
			j.forbid("the proxy cannot follow this statement")
		}
		if name == "pg_settings" && seen["update"] {
			j.forbid(settingsWriteMessage)
		}
		if i < leadingWords && adminWords[name] || adminClauses[name] || secretColumns[name] != nil ||
			token.kind == tokenQuoted && token.text[0] != '"' {
			j.raise(classify.Admin, mayAdminister)
		}
		if q := (qualified{name: name}); !seen[name] {
			seen[name] = true
			j.call(q, anyArity, nil)
			j.read(&node{kids: []node{{field: "relname", text: name}}})
			if _, system := systemRelation(q); system && strings.HasPrefix(name, "pg_") {
				j.raise(classify.Admin, "has syntax that the proxy does not know, and names a system table")
			}
		}
	}
	if seen["update"] || seen["merge"] || seen["insert"] {
		j.written = j.views
	}
	o := j.outcome()
	o.missing = false
	return o
}

// unparsedVerdict makes one statement of a text that did not parse in full. A text that also
// controls the transaction stays a plain syntax error, since the guard could not follow it.
func unparsedVerdict(judged *classify.Verdict, fault *classify.Fault, length int) *classify.Verdict {
	v := faulted(fault)
	if judged.Fault != nil {
		return v
	}
	whole := classify.Statement{End: length, Kind: judged.Kind, Reason: judged.Reason, Verb: "UNKNOWN", Traits: classify.Settings}
	for i := range judged.Statements {
		s := &judged.Statements[i]
		if s.Control != classify.NoControl || s.Is(classify.Upload) {
			return v
		}
		whole.Traits |= s.Traits & classify.Relexes
	}
	switch {
	case len(judged.Statements) == 1:
		whole.Traits |= classify.Standalone
	case whole.Kind < classify.Admin:
		whole.Kind, whole.Reason = classify.Admin, "has syntax that the proxy does not know, and holds several statements"
	}
	v.Kind, v.Reason, v.Params = whole.Kind, whole.Reason, judged.Params
	v.Unparsed, v.Statements = true, []classify.Statement{whole}
	return v
}
