package classify

import (
	"iter"
	"strconv"
	"strings"
)

// The types of a literal, as always-allow rules spell them.
const (
	StringValue  = "string"
	NumberValue  = "number"
	BinaryValue  = "binary"
	BooleanValue = "boolean"
	NullValue    = "null"
)

// Value is a literal or a placeholder of a statement.
type Value struct {
	// Type and Text are empty for a placeholder.
	Type, Text string
	// Param is a placeholder's number, from 1.
	Param int
	// NamesObject says that the value chooses which object the statement works on, as in setval('s', 1).
	NamesObject bool
}

// objectArguments has the PostgreSQL functions whose first arguments name an object, and how many do.
var objectArguments = map[string]int{
	"NEXTVAL": 1, "SETVAL": 1, "CURRVAL": 1, "PG_GET_SERIAL_SEQUENCE": 2, "TO_REGCLASS": 1, "REGCLASS": 1,
}

// objectTypes are the PostgreSQL types whose values are the names of objects.
var objectTypes = map[string]bool{
	"REGCLASS": true, "REGTYPE": true, "REGPROC": true, "REGPROCEDURE": true, "REGNAMESPACE": true, "REGROLE": true,
}

// Values lists the values of one statement, in order.
func Values(dialect Dialect, sql string, tokens iter.Seq[Token]) []Value {
	reader := valueReader{dialect: dialect, sql: sql, naming: map[int]int{}}
	for token := range tokens {
		if token.IsCode() {
			reader.read(token)
		}
	}
	until := 0
	for i := range reader.values {
		if until = max(until, reader.naming[i]); i < until || reader.indirect {
			reader.values[i].NamesObject = true
		}
	}
	return reader.values
}

type valueReader struct {
	dialect  Dialect
	sql      string
	values   []Value
	previous Token
	// word is the previous token's, if that is a word, a quoted name or a symbol.
	word   string
	params int
	// open has the parentheses that are open. operand is the index of the last operand's first value.
	open    []parenthesis
	operand int
	// naming has the runs of values that name an object, as the end of each by its start.
	naming map[int]int
	// indirect says that an object's name comes from elsewhere in the statement, so any value may be it.
	indirect bool
}

type parenthesis struct {
	// first is the index of its first value, and naming the number of arguments to come that name an object.
	first, naming int
}

func (r *valueReader) read(token Token) {
	text, word := r.sql[token.Start:token.End], token.Word
	if token.Kind == Name {
		word = strings.ToUpper(strings.Trim(text, `"`))
	}
	if value, ok := r.value(token, text); ok {
		value.NamesObject = r.dialect != MySQL && objectTypes[r.word]
		r.operand, r.values = len(r.values), append(r.values, value)
	} else if r.dialect != MySQL {
		r.findObjects(token, word)
	}
	r.previous, r.word = token, word
}

func (r *valueReader) value(token Token, text string) (Value, bool) {
	switch token.Kind {
	case Placeholder:
		r.params++
		if number, err := strconv.Atoi(text[1:]); err == nil {
			return Value{Param: number}, true
		}
		return Value{Param: r.params}, true
	case String, DollarString, Number:
		if token.Kind == String && (r.previous.Kind == String || r.word == "UESCAPE") {
			return Value{}, false // it continues the string before it
		}
		switch start := strings.ToLower(text[:min(len(text), 2)]); {
		case start == "x'", start == "b'", r.dialect == MySQL && (start == "0x" || start == "0b"):
			return Value{Type: BinaryValue, Text: text}, true
		case token.Kind == Number:
			return Value{Type: NumberValue, Text: text}, true
		}
		return Value{Type: StringValue, Text: text}, true
	case Word:
		switch {
		case r.word == "IS", r.word == "NOT":
		case token.Word == "NULL":
			return Value{Type: NullValue, Text: token.Word}, true
		case token.Word == "TRUE", token.Word == "FALSE":
			return Value{Type: BooleanValue, Text: token.Word}, true
		}
	}
	return Value{}, false
}

// findObjects follows parentheses and casts, and marks the values that name an object.
func (r *valueReader) findObjects(token Token, word string) {
	innermost := len(r.open) - 1
	switch {
	case token.Word == "(":
		r.open = append(r.open, parenthesis{first: len(r.values), naming: objectArguments[r.word]})
	case (token.Word == "," || token.Word == ")") && innermost >= 0:
		p := &r.open[innermost]
		if p.naming > 0 {
			if p.naming--; p.naming == 0 || token.Word == ")" {
				r.indirect = r.indirect || p.first == len(r.values)
				r.markFrom(p.first)
			}
		}
		if token.Word == ")" {
			r.operand, r.open = p.first, r.open[:innermost]
		}
	case objectTypes[word] && r.word == "AS" && innermost >= 0:
		r.markFrom(r.open[innermost].first)
	case objectTypes[word] && (r.word == "::" || r.word == "."):
		r.markFrom(r.operand)
	}
}

func (r *valueReader) markFrom(first int) { r.naming[first] = len(r.values) }
