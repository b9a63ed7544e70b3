package postgres

import (
	"strconv"
	"strings"

	"writegate/classify"
)

// capitals are the words that a pattern spells in upper case. All others are folded to lower case.
var capitals = set(`all and any array as asc between by case cast conflict copy cross current default delete desc
	distinct do else end except execute exists explain false fetch for from full group having ilike in inner insert
	intersect into is join lateral left like limit lock locked matched merge not nothing nowait null of offset on only
	or order outer recursive returning right select set share skip stdin table then to true union update using values
	when where with`)

// Pattern numbers every value and placeholder in order: UPDATE t SET a = $1 WHERE id = $2.
func (*classifier) Pattern(sql string, _ classify.Env) string {
	var (
		out              []byte
		previous, before token
		values, length   int
	)
	l := lexer{sql: sql}
	for t := l.next(); t.kind != tokenEnd; t = l.next() {
		if t.text == ";" && len(out) == 0 {
			continue
		}
		if ahead := l; t.text == "-" && !endsOperand(previous) && ahead.next().kind == tokenNumber {
			t = l.next()
		}
		if isValue(t, previous) {
			t = token{kind: tokenParam}
		}
		if len(out) > 0 && spaced(before, previous, t) {
			out = append(out, ' ')
		}
		switch {
		case t.kind == tokenParam:
			values++
			out = strconv.AppendInt(append(out, '$'), int64(values), 10)
		case isCapital(t) && previous.text != ".":
			out = append(out, strings.ToUpper(t.text)...)
		case t.kind == tokenWord:
			out = appendLower(out, t.text)
		default:
			out = append(out, t.text...)
		}
		if t.text != ";" {
			length = len(out)
		}
		before, previous = previous, t
	}
	return string(out[:length])
}

func isCapital(t token) bool {
	var buffer [16]byte
	return t.kind == tokenWord && len(t.text) <= len(buffer) && capitals[string(appendLower(buffer[:0], t.text))]
}

func isValue(t, previous token) bool {
	switch t.kind {
	case tokenNumber, tokenParam:
		return true
	case tokenString:
		return !previous.is("uescape")
	default:
		return (t.is("null") || t.is("true") || t.is("false")) &&
			!previous.is("is") && !previous.is("not") && !previous.is("as") && previous.text != "."
	}
}

// endsOperand reports whether a minus after the token subtracts.
func endsOperand(t token) bool {
	switch t.kind {
	case tokenOperator:
		return false
	case tokenPunctuation:
		return t.text == ")" || t.text == "]"
	default:
		return !isCapital(t) || t.is("end")
	}
}

func spaced(before, previous, t token) bool {
	switch previous.text {
	case ":":
		return true
	case "(", "[", ".", "::":
		return t.kind == tokenBroken
	}
	switch t.text {
	case ")", "]", "[", ",", ";", "::":
		return false
	case ".":
		return previous.kind == tokenBroken
	case "(":
		return previous.kind != tokenWord || isCapital(previous) || before.is("into") || before.is("copy")
	}
	return true
}
