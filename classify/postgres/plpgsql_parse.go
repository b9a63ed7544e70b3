package postgres

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pganalyze/pg_query_go/v6/parser"
)

const (
	// maxBody is the length in bytes of the longest PL/pgSQL body that is judged.
	maxBody = 256 << 10

	refcursorOID = 1790
)

// procedural is a PL/pgSQL body, as tokens.
type procedural struct {
	source string
	tokens []token
}

func lexProcedural(source string) (*procedural, error) {
	if source == "" || len(source) > maxBody {
		return nil, fmt.Errorf("it is empty, or longer than %d KiB", maxBody>>10)
	}
	p := &procedural{source: source}
	l := lexer{sql: source}
	for t := l.next(); t.kind != tokenEnd; t = l.next() {
		if t.kind == tokenBroken || t.kind == tokenQuoted && t.text[0] != '"' {
			return nil, errors.New("it has a broken token, or a name with Unicode escapes")
		}
		p.tokens = append(p.tokens, t)
	}
	// An option, such as #variable_conflict use_column, runs nothing.
	for p.at(0).text == "#" && p.at(1).isName() && p.at(2).isName() {
		p.tokens = p.tokens[3:]
	}
	return p, nil
}

// at gives a token, or the zero token past either end.
func (p *procedural) at(i int) token {
	if i < 0 || i >= len(p.tokens) {
		return token{}
	}
	return p.tokens[i]
}

func (t token) isName() bool { return t.kind == tokenWord || t.kind == tokenQuoted }

// parse gives the body's tree. The parser recurses once for each nested block, and its grammar stops
// long before the large stack would run out.
func (p *procedural) parse(f *Function) (*node, error) {
	text := "CREATE FUNCTION f() RETURNS SETOF int LANGUAGE plpgsql AS '" + strings.ReplaceAll(p.forParser(f), "'", "''") + "'"
	var output string
	var err error
	if failure := onLargeStack(func() { output, err = parser.ParsePlPgSqlToJSON(text) }); failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	output = strings.Trim(output, "[]\n")
	if !json.Valid([]byte(output)) {
		return nil, errors.New("it is nested too deeply")
	}
	reader := treeReader{json: output}
	tree := reader.value("", "")
	return &tree, nil
}

// forParser spells the body without its comments, inside a block that declares the parameters. The parser has
// no catalog. It needs to know which variables are cursors, and which are rows, whose fields can be assigned.
// So the block also declares each name that stands before a dot, as a record.
func (p *procedural) forParser(f *Function) string {
	var declarations, body strings.Builder
	declared := map[string]bool{"": true}
	declare := func(name, dataType string) {
		if !declared[nameKey(name)] {
			declared[nameKey(name)] = true
			declarations.WriteString(`"` + strings.ReplaceAll(name, `"`, `""`) + `" ` + dataType + "; ")
		}
	}
	for i, t := range p.tokens {
		if (t.isName() || t.kind == tokenParam) && p.at(i+1).text == "." {
			declare(t.name(), "record")
		}
		if t.start > p.at(i-1).end {
			body.WriteByte(' ')
		}
		// The parser is not told of output parameters, without which RETURN NEXT needs a value.
		if t.text == ";" && p.at(i-1).is("next") && p.at(i-2).is("return") {
			body.WriteString(" NULL")
		}
		body.WriteString(t.text)
	}
	types := f.ArgTypes
	if len(f.ResultTypes) > 1 {
		types = f.ResultTypes[1:]
	}
	for i, oid := range types {
		dataType := "text"
		if oid == refcursorOID {
			dataType = "refcursor"
		}
		declare("$"+strconv.Itoa(i+1), dataType)
		if i < len(f.ArgNames) {
			declare(f.ArgNames[i], dataType)
		}
	}
	declare("$0", "text") // the result of a polymorphic function
	return "DECLARE " + declarations.String() + "BEGIN " + strings.TrimSuffix(body.String(), ";") + "; END"
}

// declaration is a variable's type, and its default or "".
type declaration struct{ dataType, value string }

// recordDeclarations finds what the parser's tree leaves out: the type and the default of each variable
// that it takes for a record. Those are the variables whose type is any prefix of the word "record".
func (p *procedural) recordDeclarations(records map[string]bool) (found []declaration) {
	for i, t := range p.tokens {
		before := p.at(i - 1)
		if !t.isName() || !records[nameKey(t.name())] || before.text != ";" && !before.is("declare") {
			continue
		}
		next := i + 1
		if p.at(next).is("constant") {
			next++
		}
		dataType := p.at(next)
		if dataType.kind != tokenWord || !strings.HasPrefix("record", dataType.name()) {
			continue
		}
		length := slices.IndexFunc(p.tokens[next:], func(t token) bool { return t.text == ";" })
		if length > 0 {
			_, value, _ := cutAssignment(p.source[dataType.end:p.tokens[next+length].start])
			found = append(found, declaration{dataType.text, value})
		}
	}
	return found
}

// aliases gives the names that ALIAS FOR declares, which the tree also leaves out.
func (p *procedural) aliases() (names []string) {
	for i, t := range p.tokens {
		if p.at(i+1).is("alias") && p.at(i+2).is("for") {
			names = append(names, t.name())
		}
	}
	return names
}

// cutAssignment cuts a text around its first :=, = or DEFAULT that is outside brackets.
func cutAssignment(text string) (target, value string, found bool) {
	l, depth := lexer{sql: text}, 0
	for t := l.next(); t.kind != tokenEnd; t = l.next() {
		switch {
		case t.text == "[" || t.text == "(":
			depth++
		case t.text == "]" || t.text == ")":
			depth--
		case depth > 0:
		case strings.HasPrefix(text[t.start:], ":="):
			return text[:t.start], text[t.start+len(":="):], true
		case t.text == "=" || t.is("default") && !strings.HasSuffix(strings.TrimSpace(text[:t.start]), "."):
			return text[:t.start], text[t.end:], true
		}
	}
	return text, "", false
}
