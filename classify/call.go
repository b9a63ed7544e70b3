package classify

import (
	"iter"
	"strconv"
	"strings"
)

// Function is one of the proxy's own functions.
type Function string

// The functions.
const (
	RequestFunction Function = "writegate.request"
	WaitFunction    Function = "writegate.wait"
)

// Columns names the columns of the function's one row.
func (f Function) Columns() []string {
	if f == RequestFunction {
		return []string{"id", "status"}
	}
	return []string{"status", "reason"}
}

func (f Function) takes(arguments int) bool {
	return arguments == 1 || arguments == 2 && f == RequestFunction
}

var usage = map[Function]string{
	RequestFunction: "SELECT writegate.request('why') or SELECT writegate.request('why', 'SQL; SQL')",
	WaitFunction:    "SELECT writegate.wait('id')",
}

// Call is a text that calls one of the proxy's own functions, and does nothing else.
type Call struct {
	Function  Function
	Arguments []Argument
	// Params is the number of placeholders.
	Params int
}

// Argument is a literal in UTF-8, or else the bound value Param, counted from 1. A NULL is empty.
type Argument struct {
	Text  string
	Param int
}

// maxCallTokens is more than any call has.
const maxCallTokens = 64

// CallVerdict gives the verdict on a text that calls one of the proxy's own functions, and nil for any other
// text. unquote gives the value of a string.
func CallVerdict(sql string, tokens iter.Seq[Token], unquote func(Token) (string, bool)) *Verdict {
	r := callReader{sql: sql, unquote: unquote}
	for token := range tokens {
		if token.Kind != Comment {
			r.tokens = append(r.tokens, token)
		}
		if len(r.tokens) > maxCallTokens {
			break
		}
	}
	function := r.mentioned()
	if function == "" {
		return nil
	}
	call := &Call{Function: function}
	if !r.read(call) || !function.takes(len(call.Arguments)) {
		message := "send " + usage[function] + " by itself, with strings or bound values as its arguments"
		// Its plan may hold a password.
		return &Verdict{Kind: Unknown, Reason: "is refused", Fault: &Fault{Cause: Syntax, Message: message}, Masked: call.Shown()}
	}
	const reason = "is answered by the proxy"
	return &Verdict{Reason: reason, Params: call.Params, Statements: []Statement{{End: len(sql), Reason: reason, Verb: "SELECT", Control: Status, Call: call}}}
}

// Shown spells the call without its arguments.
func (c *Call) Shown() string { return "SELECT " + string(c.Function) + "(...)" }

type callReader struct {
	sql     string
	tokens  []Token
	unquote func(Token) (string, bool)
}

// word spells token i if it is a symbol or an unquoted name.
func (r *callReader) word(i int) string {
	if i >= len(r.tokens) || r.tokens[i].Kind != Word && r.tokens[i].Kind != Name && r.tokens[i].Kind != Symbol {
		return ""
	}
	return strings.ToLower(r.sql[r.tokens[i].Start:r.tokens[i].End])
}

// mentioned finds a call where an expression starts. A table of that name stands elsewhere.
func (r *callReader) mentioned() Function {
	for i := range r.tokens {
		before := r.word(i)
		if before != "select" && before != "from" && before != "call" || r.word(i+1) != "writegate" || r.word(i+4) != "(" {
			continue
		}
		if function := Function("writegate" + r.word(i+2) + r.word(i+3)); usage[function] != "" {
			return function
		}
	}
	return ""
}

// skip passes the words, if they come next.
func (r *callReader) skip(words ...string) bool {
	for i, word := range words {
		if r.word(i) != word {
			return false
		}
	}
	r.tokens = r.tokens[len(words):]
	return true
}

func (r *callReader) read(call *Call) bool {
	schema, name, _ := strings.Cut(string(call.Function), ".")
	if !r.skip("select", "*", "from") && !r.skip("select") || !r.skip(schema, ".", name, "(") {
		return false
	}
	for more := true; more; more = r.skip(",") {
		if !r.argument(call) {
			return false
		}
		_ = r.skip("::", "text") || r.skip("::", "varchar")
	}
	if !r.skip(")") {
		return false
	}
	r.skip(";")
	return len(r.tokens) == 0
}

func (r *callReader) argument(call *Call) bool {
	var argument Argument
	if r.skip("null") {
		call.Arguments = append(call.Arguments, argument)
		return true
	}
	if len(r.tokens) == 0 {
		return false
	}
	token, ok := r.tokens[0], false
	switch token.Kind {
	case String, DollarString:
		argument.Text, ok = r.unquote(token)
	case Placeholder:
		argument.Param = call.Params + 1
		if number := r.sql[token.Start+1 : token.End]; number != "" {
			argument.Param, _ = strconv.Atoi(number)
		}
		ok = argument.Param == 1 || argument.Param == 2
		call.Params = max(call.Params, argument.Param)
	}
	r.tokens, call.Arguments = r.tokens[1:], append(call.Arguments, argument)
	return ok
}
