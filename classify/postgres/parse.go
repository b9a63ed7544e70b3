package postgres

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	pgquery "github.com/pganalyze/pg_query_go/v6"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"writegate/classify"
)

const (
	// grammarVersion is the newest major version whose syntax the parser knows.
	grammarVersion = 17
	// A statement within these bounds is parsed on the caller's own thread.
	smallDepth, smallTokens = 48, 50_000
	maxMessage              = 200
)

// parse gives the tree of one statement. It takes the parser's JSON, because the protobuf form
// costs five times as much and grows with the square of the depth.
func (p *piece) parse() (*node, *classify.Fault) {
	text := p.text()
	if len(text) > maxParsed {
		return nil, errTooLarge
	}
	var output string
	var err error
	job := func() { output, err = parser.ParseToJSON(text) }
	if p.depth <= smallDepth && p.tokens <= smallTokens {
		job()
	} else if failure := onLargeStack(job); failure != nil {
		return nil, &classify.Fault{Cause: classify.TooComplex, Message: failure.Error()}
	}
	if err != nil {
		return nil, p.parseFault(text, err)
	}
	reader := treeReader{json: output}
	root := reader.value("", "")
	if statements := root.list("stmts"); len(statements) == 1 {
		return statements[0].get("stmt"), nil
	}
	return nil, syntaxFault(p.sql, p.start, "cannot tell where this statement ends; send it alone")
}

func (p *piece) parseFault(text string, err error) *classify.Fault {
	message := err.Error()
	if strings.HasPrefix(message, "memory exhausted") {
		return &classify.Fault{Cause: classify.TooComplex, Message: "the statement is nested too deeply for PostgreSQL's parser; simplify it"}
	}
	message = shorten(message)
	var cause *parser.Error
	if !errors.As(err, &cause) || cause.Cursorpos == 0 {
		return &classify.Fault{Cause: classify.Syntax, Message: message}
	}
	characters := 0
	for offset := range text {
		if characters++; characters == cause.Cursorpos {
			return syntaxFault(p.sql, p.source(offset), message)
		}
	}
	return syntaxFault(p.sql, p.stop, message)
}

func shorten(message string) string {
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	return strings.ToValidUTF8(message, "")
}

// fieldKinds gives the kind of node in each field that has only one; the JSON leaves those unnamed.
var fieldKinds = sync.OnceValue(func() map[[2]string]string {
	kinds := map[[2]string]string{}
	messages := pgquery.File_pg_query_proto.Messages()
	for i := range messages.Len() {
		message := messages.Get(i)
		for j := range message.Fields().Len() {
			if field := message.Fields().Get(j); field.Message() != nil && field.Message().Name() != "Node" {
				kinds[[2]string{string(message.Name()), field.JSONName()}] = string(field.Message().Name())
			}
		}
	}
	return kinds
})

// treeReader reads the parser's JSON, which is well formed, has no spacing, and may nest deeper
// than general decoders allow.
type treeReader struct {
	json    string
	pos     int
	pending []node
}

func (r *treeReader) value(parent, field string) node {
	n := node{field: field}
	switch r.json[r.pos] {
	case '"':
		n.text = r.string()
	case '[':
		n.kids = r.members("")
	case '{':
		// A node is wrapped as {"Kind":{...}}; fields start in lower case.
		wrapped := r.json[r.pos+1] == '"' && r.json[r.pos+2] <= 'Z'
		if wrapped {
			r.pos++
			n.kind = r.string()
			r.pos++
		} else {
			n.kind = fieldKinds()[[2]string{parent, field}]
		}
		n.kids = r.members(n.kind)
		if wrapped {
			r.pos++
		}
		n.flatten()
	default:
		start := r.pos
		r.pos += strings.IndexAny(r.json[start:], ",]}")
		n.text = r.json[start:r.pos]
	}
	return n
}

func (r *treeReader) members(kind string) []node {
	named, from := r.json[r.pos] == '{', len(r.pending)
	for r.pos++; r.json[r.pos] != '}' && r.json[r.pos] != ']'; {
		field := ""
		if named {
			field = r.string()
			r.pos++
		}
		if member := r.value(kind, field); field != "location" {
			r.pending = append(r.pending, member)
		}
		if r.json[r.pos] == ',' {
			r.pos++
		}
	}
	r.pos++
	members := slices.Clone(r.pending[from:])
	r.pending = r.pending[:from]
	return members
}

func (r *treeReader) string() string {
	start, escaped := r.pos, false
	for r.pos++; r.json[r.pos] != '"'; r.pos++ {
		if r.json[r.pos] == '\\' {
			escaped = true
			r.pos++
		}
	}
	r.pos++
	if !escaped {
		return r.json[start+1 : r.pos-1]
	}
	var text string
	if err := json.Unmarshal([]byte(r.json[start:r.pos]), &text); err != nil {
		panic(err)
	}
	return text
}
