package mysql

import (
	"strings"

	"writegate/classify"
)

const maskedValue = "'***'"

// masker finds passwords by the words before them, so it needs no statement to be valid.
type masker struct {
	lexer
	// first starts the statement, and prev and prev2 come before the token in hand.
	first, prev, prev2 Token
	// account is set after IDENTIFIED or SET PASSWORD, up to the statement's end.
	account bool
	// system is set once the statement has named the database mysql.
	system bool
	// call is the depth of parentheses inside PASSWORD(...).
	call int
}

// mask hides the passwords in a text, and returns "" if it has none. In broken text a quote may be
// out of place, so all that follows the first password is hidden with it.
func (c *Classifier) mask(sql string, env classify.Env, broken bool) string {
	m := masker{lexer: c.lexer(sql, env)}
	return m.run(broken, true)
}

func (m *masker) run(broken, bodies bool) string {
	// With a fault in place the lexer spends no time on wording another.
	m.everyComment, m.charset, m.fault, m.pos = true, charsets["latin1"], &classify.Fault{}, 0
	var masked strings.Builder
	kept := 0
	for t := m.token(); t.Start < len(m.sql); t = m.token() {
		replacement := ""
		switch {
		case m.isSecret(t):
			replacement = maskedValue
		case bodies && t.Kind == String && m.prev.is("FROM", "IMMEDIATE"):
			inner := masker{lexer: m.lexer}
			inner.sql, inner.executable, inner.nameAt, inner.dotAt = m.content(t), false, -1, -1
			if text := inner.run(broken, false); text != "" {
				replacement = "'" + strings.ReplaceAll(text, "'", "''") + "'"
			}
		}
		if replacement != "" {
			masked.WriteString(m.sql[kept:t.Start])
			masked.WriteString(replacement)
			if kept = t.End; broken {
				return masked.String()
			}
		}
		m.pass(t)
	}
	if kept == 0 {
		return ""
	}
	return masked.String() + m.sql[kept:]
}

// token is like next, but reads on after a byte that the lexer refuses.
func (m *masker) token() Token {
	t := m.nextCode()
	if t.Kind == end && t.Start < len(m.sql) {
		if isQuote(m.sql[t.Start]) {
			t.Kind = Name
		} else if b := m.sql[t.Start]; b != '/' && b != '$' {
			t.End = m.span(t.Start+1, m.isWordByte)
			m.pos = t.End
		}
	}
	return t
}

func (m *masker) isSecret(t Token) bool {
	prev := m.prev
	if m.account && prev.Word == "BY" {
		// Whatever stands here was meant as the password, even without quotes.
		return !t.is("PASSWORD", "RANDOM", ";")
	}
	if t.Kind != String && t.Kind != Number && (t.Kind != Name || !isQuote(m.sql[t.Start])) {
		return false
	}
	if m.call > 0 || m.account && (prev.is("AS", "USING", "REPLACE", "=", ":=") || prev.Kind == String) {
		return true
	}
	if prev.Word == "=" {
		prev = m.prev2
	}
	option := strings.HasSuffix(prev.Word, "PASSWORD") && !m.first.is("SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH")
	system := m.first.Word == "UPDATE" && prev.is("PASSWORD", "AUTHENTICATION_STRING") && m.system
	return t.Kind != Number && (option || system || prev.is("CONNECTION", "IDENTIFIED"))
}

func (m *masker) pass(t Token) {
	switch {
	case t.Word == ";":
		m.first, m.account, m.system, m.call = Token{}, false, false, 0
	case m.first.Kind == end:
		m.first = t
	case t.Word == "IDENTIFIED", t.Word == "PASSWORD" && m.prev.is("SET", ",") && m.first.Word == "SET":
		m.account = true
	case t.Word == "(" && (m.call > 0 || m.prev.is("PASSWORD", "OLD_PASSWORD")):
		m.call++
	case t.Word == ")" && m.call > 0:
		m.call--
	case t.Word == "." && m.prev.isName() && strings.EqualFold(m.content(m.prev), "mysql"):
		m.system = true
	}
	m.prev2, m.prev = m.prev, t
}
