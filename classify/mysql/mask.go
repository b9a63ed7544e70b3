package mysql

import (
	"iter"
	"regexp"
	"strings"

	"writegate/classify"
)

const maskedValue = "'***'"

// beforePassword matches what leads to a password in text whose quotes cannot be trusted. The group
// that matches is the part that stays.
var beforePassword = regexp.MustCompile(`(?i)^(?:(IDENTIFIED\b(?:\s+BY\b)?)|(PASSWORD)(?:\s+FOR\b|\s*:?[=('"])|(CONNECTION)\s*=?\s*['"])`)

// maskBroken hides all that follows the first sign of a password, and returns "" if there is none.
func maskBroken(sql string) string {
	for i := range len(sql) - 3 {
		// A search by the pattern alone would take seconds on the largest texts.
		switch string([]byte{sql[i] | 0x20, sql[i+1] | 0x20, sql[i+2] | 0x20, sql[i+3] | 0x20}) {
		case "iden", "pass", "conn":
			if match := beforePassword.FindStringSubmatchIndex(sql[i:]); match != nil {
				return sql[:i+max(match[3], match[5], match[7])] + " " + maskedValue
			}
		}
	}
	return ""
}

// secretLexer is the classify.Lexer of one session. It keeps no text and no catalog alive.
type secretLexer struct{ blank lexer }

func (s secretLexer) Tokens(sql string) iter.Seq[classify.Token] {
	l := s.blank
	l.sql, l.everyComment = sql, true
	return l.tokens()
}

// masker finds passwords by the words before them.
type masker struct {
	lexer
	// bodies looks into the strings that are prepared, and arguments hides what EXECUTE passes to them.
	bodies, arguments bool
	// using is set after EXECUTE's USING.
	using bool
	// first starts the statement, and prev and prev2 come before the token in hand.
	first, prev, prev2 Token
	// account is set after IDENTIFIED, SET PASSWORD, CREATE USER or ALTER USER, up to the statement's end.
	account bool
	// system is set once the statement has named the database mysql.
	system bool
	// call is the depth of parentheses inside PASSWORD(...).
	call int
}

// mask hides the passwords in a text, and returns "" if it has none.
func (c *Classifier) mask(sql string, env classify.Env, m masker) string {
	m.lexer = c.lexer(sql, env)
	// A comment that this server skips is logged all the same.
	m.everyComment = true
	var masked strings.Builder
	kept := 0
	for t := m.nextCode(); t.Kind != end; t = m.nextCode() {
		replacement := ""
		switch secret := m.isSecret(t); {
		case secret && t.Kind == Placeholder:
			replacement = "?"
		case secret:
			replacement = maskedValue
		case m.bodies && t.Kind == String && m.prev.is("FROM", "IMMEDIATE"):
			if body := c.mask(m.content(t), env, masker{}); body != "" {
				replacement = "'" + strings.ReplaceAll(body, "'", "''") + "'"
			}
		case m.bodies && t.Kind == String && m.prev.Kind == String && m.first.is("PREPARE", "EXECUTE"):
			// A body in several strings may be cut anywhere.
			return maskBroken(sql)
		}
		if replacement != "" {
			masked.WriteString(sql[kept:t.Start])
			masked.WriteString(replacement)
			kept = t.End
		}
		m.pass(t)
	}
	switch {
	case m.fault != nil:
		return maskBroken(sql)
	case kept == 0:
		return ""
	}
	return masked.String() + sql[kept:]
}

func (m *masker) isSecret(t Token) bool {
	prev := m.prev
	if m.account && prev.Word == "BY" {
		// Whatever stands here was meant as the password, even without quotes.
		return !t.is("PASSWORD", "RANDOM", ";")
	}
	if !t.isValue() && (t.Kind != Name || !isQuote(m.sql[t.Start])) {
		return false
	}
	if m.call > 0 || m.using && m.arguments || m.account && (prev.is("AS", "USING", "REPLACE", "=", ":=") || prev.Kind == String) {
		return true
	}
	if prev.Word == "=" {
		prev = m.prev2
	}
	option := strings.HasSuffix(prev.Word, "PASSWORD") && !m.first.is("SELECT", "INSERT", "UPDATE", "DELETE", "REPLACE", "WITH")
	column := m.system && prev.is("PASSWORD", "AUTHENTICATION_STRING")
	return t.Kind != Number && (option || column || prev.is("CONNECTION", "IDENTIFIED"))
}

func (m *masker) pass(t Token) {
	switch {
	case t.Word == ";":
		m.first, m.account, m.system, m.using, m.call = Token{}, false, false, false, 0
	case m.first.Kind == end:
		m.first = t
	case t.Word == "IDENTIFIED" && m.prev.Word != "ROWS", t.Word == "PASSWORD" && m.prev.is("SET", ",", "FOR") && m.first.Word == "SET":
		m.account = true
	case t.Word == "USER" && m.prev.is("CREATE", "ALTER", "REPLACE") && m.first.is("CREATE", "ALTER"):
		// IDENTIFIED itself may be misspelled.
		m.account = true
	case t.Word == "USING" && m.first.Word == "EXECUTE":
		m.using = true
	case t.Word == "(" && (m.call > 0 || m.prev.is("PASSWORD", "OLD_PASSWORD")):
		m.call++
	case t.Word == ")" && m.call > 0:
		m.call--
	case t.Word == "." && m.prev.isName() && strings.EqualFold(m.content(m.prev), "mysql"):
		m.system = true
	}
	m.prev2, m.prev = m.prev, t
}
