package impact

import (
	"slices"
	"strconv"
	"strings"
)

type tokenKind uint8

const (
	symbol      tokenKind = iota // an operator or punctuation
	keyword                      // a bare word, which may also be a name
	identifier                   // a quoted word, or a bare one in a place where no keyword can be
	literal                      // a string or a number
	placeholder                  // a bound value
	variable                     // MySQL's @name
	composed                     // text that this package wrote
)

type token struct {
	kind tokenKind
	// glued says that no space or comment came before it.
	glued bool
	// param is a placeholder's index among the bound values.
	param int
	text  string
	// name is a word without its quotes, folded as the server folds it.
	name string
}

// is reports whether the token is one of the keywords or symbols, which are given in lower case.
func (t token) is(words ...string) bool {
	return t.kind <= keyword && slices.ContainsFunc(words, func(word string) bool {
		return len(word) == len(t.text) && strings.EqualFold(word, t.text)
	})
}

func (t token) isName() bool { return t.kind == keyword || t.kind == identifier }

// nesting is 1 for an opening bracket and -1 for a closing one.
func (t token) nesting() int {
	if t.kind == symbol {
		switch t.text {
		case "(", "[", "{":
			return 1
		case ")", "]", "}":
			return -1
		}
	}
	return 0
}

// code is a run of SQL. Reads are put together from slices of the write's own tokens, so that its
// literals and the syntax that no parser here knows reach the server as the client spelled them.
type code []token

func raw(sql string) code { return code{{kind: composed, text: sql}} }

func number(n int) code { return raw(strconv.Itoa(n)) }

// compose puts each part in the place of a % in the template.
func compose(template string, parts ...code) code {
	var c code
	for i, text := range strings.Split(template, "%") {
		if i > 0 && len(parts[i-1]) > 0 {
			c = append(c, parts[i-1]...)
			c[len(c)-len(parts[i-1])].glued = false
		}
		if text = strings.TrimSpace(text); text != "" {
			c = append(c, token{kind: composed, text: text})
		}
	}
	return c
}

// clause is the words followed by the body, or nothing if the body is empty.
func clause(words string, body code) code {
	if len(body) == 0 {
		return nil
	}
	return compose(words+" %", body)
}

func join(parts []code, separator string) code {
	return compose(strings.TrimSuffix(strings.Repeat("%"+separator, len(parts)), separator), parts...)
}

// spell gives the text, with each placeholder as mark spells it.
func (c code) spell(mark func(token) string) string {
	var b strings.Builder
	for i, t := range c {
		// Two minus signs and a space would start a comment.
		if i > 0 && (!t.glued || t.is("-") && c[i-1].is("-")) {
			b.WriteByte(' ')
		}
		if t.kind == placeholder {
			b.WriteString(mark(t))
		} else {
			b.WriteString(t.text)
		}
	}
	return b.String()
}

func (c code) String() string { return c.spell(func(t token) string { return t.text }) }

func (c code) size() (bytes int) {
	for _, t := range c {
		bytes += len(t.text)
	}
	return bytes
}

// at gives token i, or an empty symbol past either end.
func (c code) at(i int) token {
	if i < 0 || i >= len(c) {
		return token{}
	}
	return c[i]
}

func (c code) from(i int) code { return c[min(i, len(c)):] }

// starts reports whether c starts with the words, in order.
func (c code) starts(words ...string) bool {
	for i, word := range words {
		if !c.at(i).is(word) {
			return false
		}
	}
	return true
}

// has reports whether the words follow one another anywhere in c.
func (c code) has(words ...string) bool {
	for i := range c {
		if c[i:].starts(words...) {
			return true
		}
	}
	return false
}

// skip drops any of the words from the start.
func (c code) skip(words ...string) code {
	for c.at(0).is(words...) {
		c = c[1:]
	}
	return c
}

// cutAt cuts before the first place outside brackets where found holds.
func (c code) cutAt(found func(i int) bool) (before, rest code) {
	depth := 0
	for i, t := range c {
		if depth == 0 && found(i) {
			return c[:i:i], c[i:]
		}
		depth += t.nesting()
	}
	return c, nil
}

// cut cuts before the first of the words outside brackets.
func (c code) cut(words ...string) (before, rest code) {
	return c.cutAt(func(i int) bool { return c[i].is(words...) })
}

// list splits at the commas outside brackets.
func (c code) list() (items []code) {
	for len(c) > 0 {
		item, rest := c.cut(",")
		items, c = append(items, item), rest.from(1)
	}
	return items
}

// group takes the brackets that c starts with.
func (c code) group() (inside, rest code) {
	if !c.starts("(") {
		return nil, c
	}
	inside, rest = c[1:].cut(")")
	return inside, rest.from(1)
}

// qualified takes the dotted name that c starts with.
func (c code) qualified() (name []string, rest code) {
	for c.at(0).isName() {
		name, c = append(name, c[0].name), c[1:]
		if !c.starts(".") {
			break
		}
		c = c[1:]
	}
	return name, c
}

// isQuery reports whether c starts as a query does.
func (c code) isQuery() bool {
	c = c.skip("(")
	return c.at(0).is("select", "with", "table") || c.starts("values") && c.at(1).is("(", "row")
}

// hasQuery reports whether c reads a table by itself.
func (c code) hasQuery() bool { return c.has("select") || c.has("table") }
