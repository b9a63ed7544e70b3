// Package mysql classifies SQL for MySQL and MariaDB. A lexer that follows the server's flavour,
// version, character set and sql_mode cuts the text, and one pass over the tokens judges it against
// allow-lists of statements, functions and settings. No tree is built, so time is linear in the text.
package mysql

import (
	"fmt"
	"slices"
	"strings"

	"writegate/classify"
)

// Limits on one text.
const (
	maxDepth      = 10_000
	maxStatements = 250_000
)

// Classifier is the classify.Classifier of MySQL and MariaDB.
type Classifier struct {
	server   Server
	builtins map[string]bool
	objects  *objects
	// settings are the variables that the config vouches for.
	settings map[string]bool
}

// New makes a classifier. With a nil catalog it knows the built-ins of both flavours and nothing else.
func New(catalog *Catalog, vouched classify.Vouched) *Classifier {
	if catalog == nil {
		catalog = &Catalog{}
	}
	c := &Classifier{server: catalog.Server, builtins: catalog.Server.builtins(), settings: map[string]bool{}}
	for _, name := range vouched.Settings {
		c.settings[strings.ToLower(name)] = true
	}
	c.index(catalog, vouched.Functions)
	return c
}

// Classify judges a text.
func (c *Classifier) Classify(sql string, env classify.Env) *classify.Verdict {
	p := c.parser(sql, env)
	v := p.judge()
	if v.Kind != classify.Read {
		if call := c.proxyCall(sql, env); call != nil {
			return call
		}
	}
	switch {
	case v.Fault != nil:
		v.Masked = maskBroken(sql)
	// The parser passes over a comment for another version, but the log keeps it.
	case v.Kind >= classify.Schema || p.secrets || strings.Contains(sql, "/*!") || strings.Contains(sql, "/*M!"):
		m := masker{bodies: true, arguments: v.Kind == classify.Admin}
		v.Masked, v.Cacheable = c.mask(sql, env, m), false
	}
	v.NoteSecrets(sql, classify.MySQL, secretLexer{c.lexer("", env)})
	return v
}

// text judges each statement in the state that those before it leave, since the server reads a
// statement only after it has run the one before.
func (p *parser) text() *classify.Verdict {
	v := &classify.Verdict{}
	for start := 0; p.fault == nil; start = p.tok.End {
		p.begin(start)
		if p.hypothetical {
			p.skipImpossible()
		}
		// A hypothetical reading keeps its empty statements, which may not be empty in the real one.
		if !p.atEnd() || p.hypothetical {
			if len(v.Statements) == maxStatements {
				p.fail(classify.TooComplex, start, fmt.Sprintf("the text has more than %d statements; send it in parts", maxStatements))
			}
			if !p.atEnd() {
				p.statement()
			}
			p.finish()
			v.Statements = append(v.Statements, p.out)
			v.Missing = v.Missing || p.missing
			if len(v.Statements) == 1 || p.kind > v.Kind {
				v.Kind, v.Reason = p.kind, p.out.Reason
			}
		}
		if p.tok.Kind == end {
			break
		}
	}
	v.Params = p.params
	if p.fault != nil {
		return p.faulty()
	}
	v.Cacheable = len(v.Statements) == 1 && !p.particular && !v.Missing
	return v
}

// faulty is the verdict on a text with a fault: one statement, which is all of it.
func (p *parser) faulty() *classify.Verdict {
	s := classify.Statement{End: len(p.sql), Kind: classify.Unknown, Verb: p.out.Verb, Reason: "cannot be read as SQL",
		Traits: classify.Commits | runsCode}
	if p.fault.Cause != classify.Syntax {
		s.Reason = "cannot be judged"
	}
	return &classify.Verdict{Kind: s.Kind, Reason: s.Reason, Statements: []classify.Statement{s}, Fault: p.fault,
		Unparsed: p.unheardOf && p.server.newer(), Params: p.params}
}

// begin moves to the first token of the statement that starts at start.
func (p *parser) begin(start int) {
	p.statementState = statementState{out: classify.Statement{Start: start}}
	p.after = p.lexing()
	p.tok = Token{}
	p.advance()
}

// finish completes the statement that has just been passed, and enters the state that it leaves.
func (p *parser) finish() {
	switch {
	case !p.atEnd():
		p.unexpected()
	case p.executable:
		p.syntaxError(p.tok.Start, "a comment is not closed")
	}
	p.out.End = p.tok.Start
	p.checkUnsettled()
	if p.traits&classify.Autocommit != 0 && p.fault == nil {
		p.particular = true
		if p.onlySetsAutocommitOff() {
			p.out.Phrases |= classify.AutocommitOff
		}
	}

	if p.routine != "" && (p.kind > classify.Read || p.traits&classify.ExplainsWrite != 0) {
		p.raise(classify.Unknown, "reaches the stored function "+p.routine+"() while the session may write")
	}
	if p.traits&classify.ExplainsWrite != 0 && (len(p.tables) > 1 || p.viewed) {
		p.raise(classify.Edit, "plans a write over several tables, which locks rows")
	}
	if p.kind >= classify.Unknown && slices.Contains([]string{"CREATE VIEW", "ALTER VIEW", "RENAME TABLE"}, p.out.Verb) {
		p.traits |= classify.DefinesUncommittedCode
	}
	p.finishReshaped()
	if p.kind == classify.Edit && !p.writes {
		p.traits |= classify.Rowless
	}
	if p.kind == classify.Read {
		p.reason, p.out.Reached = "only reads", classify.Reach(p.reached, p.tableNames()...)
	} else {
		p.traits &^= classify.ExplainsWrite
		p.out.Tables, p.out.Reached = p.tableNames(), p.reached
	}
	p.finishStorage()
	p.out.Kind, p.out.Reason, p.out.Traits = p.kind, p.reason+p.advice, p.traits
	if p.out.Access == classify.ReadWrite && p.fault == nil {
		p.out.Guarded = p.sql[p.out.Start:p.write.Start] + "ONLY" + p.sql[p.write.End:p.out.End]
		p.particular = true
	}
	if p.opaque {
		p.after.modeUnknown, p.after.charsetUnknown = true, true
	}
	p.enter(p.after)
}
