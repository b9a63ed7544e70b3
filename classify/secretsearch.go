package classify

import (
	"slices"
	"strings"
)

// maxSecretDepth bounds the nesting that is followed. All that comes after deeper nesting is hidden.
const maxSecretDepth = 20_000

// executeArgumentsAfter is the word after which all the values of an EXECUTE are its arguments.
var executeArgumentsAfter = map[Dialect]string{Postgres: "EXECUTE", MySQL: "USING"}

// value is a literal or a placeholder.
type value struct {
	start, end int
	// param counts from 1, and is 0 for a literal.
	param int
	// code is set for a string of SQL or JSON, of which only a part is secret.
	code *Masking
}

// expression is what stands between two commas, or words such as AND.
type expression struct {
	// from is where its values start among the undecided ones.
	from int
	// named says that it names a secret, and linked that it compares or assigns.
	named, linked bool
}

// group is a statement, or a part of one in brackets or in CASE ... END.
type group struct {
	expression
	opener string
	// first is where the values of the whole group start among the undecided ones.
	first int
	// function is the name before the parenthesis, in lower case.
	function string
	// item counts the commas so far. secretItems says which items are secret by their place, and
	// namedItems which ones name a secret.
	item                    int
	secretItems, namedItems []bool
	// columns is namedItems of a list of columns that the rows to come will fill.
	columns []bool
	// hidesAll and hidesStrings hold up to the group's end.
	hidesAll, hidesStrings bool
	query                  bool
	// paired says that each item is a key with its value.
	paired bool
	// path is the place of a group that only wraps a JSON key or path, such as a cast, an ARRAY or a subscript.
	// pathOwner is the index of the group in which that key stands.
	path      keyPlace
	pathOwner int
	// inType says that the rest of the group spells the type of a CAST.
	inType bool
}

// search is one pass over a text. A value is secret if its expression ties it to a secret's name, or if
// its place in a row or a call says so. That is known only when the expression ends.
type search struct {
	*Secrets
	sql              string
	bound            Bound
	depth            int
	groups           []group
	undecided, found []value
	previous, before Token
	placeholders     int
	// namedBefore is the expression's state before the last name, which may turn out to be a table's.
	namedBefore bool
	// setsByName says that a value names a setting, so another text of this shape may hold a secret.
	setsByName bool
}

func (s *Secrets) search(sql string, bound Bound, depth int) *search {
	f := &search{Secrets: s, sql: sql, bound: bound, depth: depth, groups: make([]group, 1, 4)}
	for t := range s.lexer.Tokens(sql) {
		if !t.IsCode() {
			continue
		}
		if len(f.groups) > maxSecretDepth {
			f.found = append(f.found, value{start: t.Start, end: len(sql)})
			break
		}
		f.take(t)
		f.before, f.previous = f.previous, t
	}
	f.endStatement()
	return f
}

func (f *search) top() *group { return &f.groups[len(f.groups)-1] }

// name gives what a name spells, in lower case, and "" for any other token.
func (f *search) name(t Token) string {
	if t.Kind != Word && t.Kind != Name && t.Kind != Variable {
		return ""
	}
	_, name, _ := unquote(f.sql[t.Start:t.End])
	return strings.ToLower(name)
}

func (f *search) take(t Token) {
	g := f.top()
	switch word := t.Word; {
	case word == "" && t.Kind != Name && t.Kind != Variable:
		f.takeValue(t)
	case word == ";":
		f.endStatement()
	case word == "(", word == "[", word == "CASE":
		f.open(word)
	case word == ")", word == "]", word == "END" && g.opener == "CASE":
		f.close()
	case word == ",":
		f.endExpression()
		g.item++
	case g.function == "json_object" && (word == ":" || word == "VALUE"):
		g.pair()
	case g.function == "cast" && word == "AS":
		g.inType = true
	case word == "VALUE" && f.previous.Word == ")":
		f.startClause("VALUES")
	case word == ".":
		g.named = f.namedBefore
	case f.executes && word == executeArgumentsAfter[f.dialect]:
		f.endExpression()
		g.hidesAll = true
	case expressionEnds[word] && (word != "FROM" || f.previous.Word != "DISTINCT"):
		f.startClause(word)
	case links[word]:
		g.linked = g.linked || word != "DISTINCT" || f.previous.Word != "SELECT"
	case t.Kind != Symbol:
		f.namedBefore = g.named
		g.named = g.named || IsSecretName(f.name(t))
	}
}

func (f *search) takeValue(t Token) {
	g, text := f.top(), f.sql[t.Start:t.End]
	if g.inType && t.Kind == Number {
		return
	}
	v := value{start: t.Start, end: t.End}
	if t.Kind == Placeholder {
		f.placeholders++
		v.param = paramNumber(text, f.placeholders)
	}
	if text == hiddenLiteral && f.dialect == MySQL {
		g.named = false // an account's password, which is hidden already; the other values name the account
	}
	if t.Kind != Number && g.hidesStrings {
		f.found = append(f.found, v)
		return
	}
	if (t.Kind == String || v.param > 0) && f.takeKey(v) {
		return
	}
	if g.function == "set_config" && g.item == 0 {
		f.setsByName = true
		if _, name, _ := unquote(text); v.param > 0 || IsSecretName(name) {
			g.secretItems = []bool{false, true}
		}
	}
	isCode := t.Kind == DollarString || t.Kind == String && slices.Contains([]string{"DO", "AS", "FROM", "IMMEDIATE", "EXECUTE"}, f.previous.Word)
	_, body, _ := unquote(text)
	if document := MaskJSON(body); document.Found() {
		v.code = &document
	} else if isCode && f.depth < maxCodeDepth {
		if code := f.mask(body, nil, f.depth+1); len(code.Values) > 0 {
			v.code = &code
		}
	}
	f.undecided = append(f.undecided, v)
}

func (f *search) startClause(word string) {
	f.endExpression()
	g := f.top()
	g.item, g.secretItems, g.namedItems, g.path = 0, nil, nil, noKey
	switch word {
	case "SELECT":
		g.query, g.secretItems = true, g.columns
	case "VALUES":
		g.hidesStrings = g.hidesStrings || loginTable.MatchString(f.name(f.previous))
	case "FROM", "UNION":
	default:
		g.columns = nil
	}
}

func (f *search) open(opener string) {
	outer := f.top()
	g := group{opener: opener, first: len(f.undecided), expression: expression{from: len(f.undecided)}, hidesStrings: outer.hidesStrings}
	g.path, g.pathOwner, g.inType = f.pathAt(opener), len(f.groups)-1, outer.inType
	if outer.path != noKey {
		g.pathOwner = outer.pathOwner
	}
	switch after := f.previous.Word; {
	case opener != "(":
	case outer.columns != nil && (!outer.query || outer.secretItems == nil) && slices.Contains([]string{"VALUES", "VALUE", "ROW", ",", "=", "IN", "(", ")"}, after):
		g.columns = outer.columns
		if after != "IN" { // IN is followed by a list of rows
			g.secretItems = outer.columns
		}
	case !expressionEnds[after] && !links[after]:
		g.function = f.name(f.previous)
	}
	f.groups = append(f.groups, g)
}

func (f *search) close() {
	if len(f.groups) == 1 {
		return
	}
	f.endExpression()
	g := *f.top()
	f.groups = f.groups[:len(f.groups)-1]
	switch outer := f.top(); {
	case revealsNothing[g.function]:
		f.release(g.first)
	case !slices.Contains(g.namedItems, true):
	case g.query:
		outer.named = outer.named || g.item == 0
	default:
		if !outer.linked && outer.secretItems == nil {
			outer.columns = g.namedItems
		}
		outer.named = outer.named || g.item == 0 || g.function != ""
	}
}

// endExpression decides on the values that are known to be secret. The others may yet be, as a part of
// the expression around the group.
func (f *search) endExpression() {
	g := f.top()
	secret := secretArguments[g.function]
	if f.dialect == MySQL {
		secret |= mysqlSecretArguments[g.function]
	}
	switch values := f.undecided[g.from:]; {
	case g.named && g.linked, g.hidesAll, secret.has(g.item), g.item < len(g.secretItems) && g.secretItems[g.item]:
		for _, v := range values {
			v.code = nil
			f.found = append(f.found, v)
		}
		f.undecided = f.undecided[:g.from]
	case len(f.groups) == 1, g.function == "sha2": // its second argument is a length
		f.release(g.from)
	}
	if g.named && !g.linked {
		g.namedItems = append(g.namedItems, make([]bool, g.item+1-len(g.namedItems))...)
		g.namedItems[g.item] = true
	}
	g.expression = expression{from: len(f.undecided)}
}

// release decides that the undecided values from here on are not secret as a whole. Parts of them may be.
func (f *search) release(from int) {
	for _, v := range f.undecided[from:] {
		if v.code != nil {
			f.found = append(f.found, v)
		}
	}
	f.undecided = f.undecided[:from]
}

func (f *search) endStatement() {
	for len(f.groups) > 1 {
		f.close()
	}
	f.endExpression()
	f.groups[0] = group{}
}
