package mysql

import (
	"strings"

	"writegate/classify"
)

// Pattern spells a statement with ? for each value, reserved words in capitals and regular spacing.
// Text that the lexer cannot read is its own pattern.
func (c *Classifier) Pattern(sql string, env classify.Env) string {
	l := c.lexer(sql, env)
	var pattern strings.Builder
	var prev, prev2, next Token
	for t := l.nextCode(); t.Kind != end; t = next {
		next = l.nextCode()
		text := sql[t.Start:t.End]
		switch {
		case t.Word == ";" && (next.Kind == end || next.Word == ";"),
			t.Kind == String && next.Kind == String, prefixesValue(prev, t, next):
			continue
		case t.isValue(), t.is("NULL", "TRUE", "FALSE") && !prev.is("IS", "NOT"):
			t, text = Token{Kind: Placeholder}, "?"
		case t.Kind == Name && text[0] == '"':
			// In another sql_mode these quotes would make a value of it.
			text = "`" + strings.ReplaceAll(l.content(t), "`", "``") + "`"
		case t.Reserved:
			text = t.Word
		}
		if prev.Kind != end && spaced(prev2, prev, t) {
			pattern.WriteByte(' ')
		}
		pattern.WriteString(text)
		prev2, prev = prev, t
	}
	if l.fault != nil {
		return sql
	}
	return pattern.String()
}

// prefixesValue reports whether t is a sign or a character set that belongs to the literal after it.
func prefixesValue(prev, t, next Token) bool {
	if t.is("-", "+") {
		return next.Kind == Number && !prev.closesOperand() && !prev.isName() && (!prev.Reserved || needsOperand(prev) || prev.is("BETWEEN", "THEN", "ELSE"))
	}
	if t.Kind != Word || next.Kind != String && next.Kind != Number {
		return false
	}
	name, introducer := strings.CutPrefix(t.Word, "_")
	return t.Word == "N" && next.Kind == String && next.Start == t.End || introducer && name != "" && CheckCharset(name) == nil
}

// spaced reports whether a pattern has a space between two tokens. Where one changes the meaning, it
// is kept as it was.
func spaced(prev2, prev, t Token) bool {
	touched := prev.End == t.Start && t.Start > 0
	switch {
	case prev.Word == "@@", prev.Word == ".", t.Word == ".":
		return !touched
	case t.Word == "(" && touchingWords[prev.Word]:
		return !touched
	case t.Word == "(":
		return !prev.isName() || prev2.is("INTO", "INSERT", "REPLACE")
	}
	return prev.Word != "(" && !t.is(",", ")", ";")
}
