package mysql

import "strings"

// qualified is a name of up to three parts, of which the last is the name itself.
type qualified struct {
	parts [3]Token
	count int
}

func (q qualified) last() Token { return q.parts[q.count-1] }

// bare gives the name's token, if it has no qualifier.
func (q qualified) bare() Token {
	if q.count > 1 {
		return Token{}
	}
	return q.parts[0]
}

// qualifiedName passes a name. It stops at the dot of name.*.
func (p *parser) qualifiedName() qualified {
	q := qualified{count: 1}
	q.parts[0] = p.tok
	if !p.tok.isName() {
		p.malformed("expected a name")
	}
	for p.advance(); p.tok.Word == "." && p.peek(1).isName(); p.advance() {
		p.advance()
		if q.count == len(q.parts) {
			p.unexpected()
			break
		}
		q.parts[q.count] = p.tok
		q.count++
	}
	return q
}

// spell gives a name as people write it.
func (p *parser) spell(q qualified) string {
	parts := make([]string, q.count)
	for i := range parts {
		parts[i] = p.name(q.parts[i])
	}
	return strings.Join(parts, ".")
}

// resolve gives the catalog's key for a table or function.
func (p *parser) resolve(q qualified) key {
	if q.count == 1 {
		return keyOf(p.database, p.name(q.last()))
	}
	return keyOf(p.name(q.parts[q.count-2]), p.name(q.last()))
}
