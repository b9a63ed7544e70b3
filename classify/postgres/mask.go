package postgres

import (
	"iter"
	"regexp"
	"strings"

	"writegate/classify"
)

const (
	hidden = "***"
	// maxQuoting is how many levels of strings within strings are searched. Deeper ones are hidden.
	maxQuoting = 6
)

var (
	secretOptions = set(`password sslpassword passwd pwd passphrase secret secret_key secret_access_key
		oauth_client_secret client_secret api_key token`)
	// In a connection string all that follows is hidden, so that no style of quoting lets a part out.
	connectionSecret = regexp.MustCompile(`(?is)((?:password|passwd|pwd|secret)\s*=\s*).+`)
	uriSecret        = regexp.MustCompile(`(://[^:/@\s]*:)\S+@`)
	// openClause is a password clause whose value is added by concatenation or format().
	openClause = regexp.MustCompile(`(?i)password\s*=?\s*'?(?:$|%)`)
	unquote    = strings.NewReplacer(`''`, `'`, `\'`, `'`)
)

// secretLexer is the classify.Lexer of every session.
type secretLexer struct{}

func (secretLexer) Tokens(sql string) iter.Seq[classify.Token] { return Tokens(sql) }

// masker hides the passwords in one text.
type masker struct {
	// thorough looks inside strings too, for code and connection strings.
	thorough bool
	// broken says that the text does not parse, so a password may be spelled in any way.
	broken bool
	depth  int
	// bound says that a bound value may be a password.
	bound bool
}

// mask gives the text with its passwords hidden, or "" if it has none.
func (m *masker) mask(sql string) string {
	var (
		out              strings.Builder
		previous, before token
		copied           int
		open, dblink     bool
	)
	l := lexer{sql: sql}
	for t := l.next(); t.kind != tokenEnd; t = l.next() {
		with := ""
		switch quoted := t.kind == tokenString || t.kind == tokenBroken; {
		case t.text == ";":
			open = false
		case t.kind == tokenParam:
			m.bound = m.bound || dblink || m.introduces(before, previous)
		case quoted && (open || m.introduces(before, previous)), m.unquotedPassword(before, previous, t):
			with = "'" + hidden + "'"
		case quoted && m.thorough:
			with, open = m.maskString(t.text)
		case m.broken && (t.is("role") || t.is("user")) && (previous.is("create") || previous.is("alter")):
			// PASSWORD itself may be the misspelled word.
			open = true
		case isDblink(t):
			m.thorough, dblink = true, true
		}
		if with != "" {
			out.WriteString(sql[copied:t.start])
			out.WriteString(with)
			copied = t.end
		}
		if t.text != ":" || t.end == len(sql) || sql[t.end] != '=' { // := counts as =
			before, previous = previous, t
		}
	}
	if copied == 0 {
		return ""
	}
	return out.String() + sql[copied:]
}

func isDblink(t token) bool {
	const prefix = "dblink"
	name := strings.TrimPrefix(t.text, `"`)
	return t.kind != tokenString && len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// introduces reports whether a value after these two tokens is a password.
func (m *masker) introduces(before, previous token) bool {
	if !m.thorough {
		return previous.is("password")
	}
	if previous.is("by") {
		return before.is("identified")
	}
	if previous.text == "=" || previous.text == "=>" || previous.is("to") || previous.is("uescape") {
		previous = before
	}
	return (previous.kind == tokenWord || previous.kind == tokenQuoted) && secretOptions[lower(previous.name())]
}

func (m *masker) unquotedPassword(before, previous, t token) bool {
	if !m.broken || m.depth > 0 || t.kind != tokenWord && t.kind != tokenQuoted && t.kind != tokenNumber {
		return false
	}
	return !isCapital(t) && m.introduces(before, previous)
}

// maskString reads a string as a connection string and as code. open says that it ends in the middle
// of a password clause.
func (m *masker) maskString(literal string) (masked string, open bool) {
	head, body, tail := splitString(literal)
	folded := lower(body)
	if !strings.Contains(folded, "pass") && !strings.Contains(folded, "pwd") &&
		!strings.Contains(folded, "secret") && !strings.Contains(folded, "://") {
		return "", false
	}
	if m.depth == maxQuoting {
		return "'" + hidden + "'", false
	}
	dollars := head[0] == '$'
	if !dollars {
		body = unquote.Replace(body)
	}
	masked = body
	// Code has its connection strings in strings of their own; a connection string has no code.
	if isCode(body) {
		inner := masker{thorough: true, depth: m.depth + 1}
		if code := inner.mask(body); code != "" {
			masked = code
		}
	} else {
		masked = uriSecret.ReplaceAllString(connectionSecret.ReplaceAllString(body, "${1}"+hidden), "${1}"+hidden+"@")
	}
	open = openClause.MatchString(body)
	if masked == body {
		return "", open
	}
	if !dollars {
		masked = strings.ReplaceAll(masked, "'", "''")
	}
	return head + masked + tail, open
}

// isCode tells SQL from a connection string, which starts with "key=" or "scheme://".
func isCode(body string) bool {
	l := lexer{sql: body}
	first, second := l.next(), l.next()
	return first.text == "<<" || first.text == "#" ||
		first.kind == tokenWord && !strings.HasPrefix(second.text, "=") && second.text != ":"
}

// splitString takes a string's delimiters off. The closing one may be missing.
func splitString(literal string) (head, body, tail string) {
	if literal[0] == '$' {
		head = literal[:strings.IndexByte(literal[1:], '$')+2]
		tail = head
	} else {
		head, tail = literal[:max(1, strings.IndexAny(literal, `'"`)+1)], "'"
	}
	body, closed := strings.CutSuffix(literal[len(head):], tail)
	if !closed {
		tail = ""
	}
	return head, body, tail
}
