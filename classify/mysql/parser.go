package mysql

import (
	"strings"

	"writegate/classify"
)

// runsCode are the traits of a statement that runs code which is not known.
const runsCode = classify.Settings | classify.Relexes

// finding is what a statement or a definition has been found to do.
type finding struct {
	kind   classify.Kind
	reason string
	// cause is the reason without the views and functions that lead to it.
	cause string
	// advice follows the reason.
	advice  string
	traits  classify.Traits
	missing bool
	// routine names a stored function that is reached.
	routine string
	// opaque says that unknown code runs.
	opaque bool
	// system says that a table of the server's own is reached.
	system bool
	// eager says that describing a view may run its functions.
	eager bool
	// bases are the kinds of table that a definition names, and written those that a statement may change.
	bases, written classify.Storage
	// reached are the tables that a definition names, or that lie under the views that a statement writes to.
	reached []string
	// storedCode says that the body of an EXECUTE reaches a view or a stored function.
	storedCode bool
}

// raise keeps the first of the strictest reasons.
func (f *finding) raise(kind classify.Kind, reason string) {
	if kind > f.kind {
		f.kind, f.reason, f.cause, f.advice = kind, reason, reason, ""
	}
}

// absorb adds what is done by something that the statement uses. how completes "The statement ...".
func (f *finding) absorb(inner *finding, how string) {
	if inner.kind > f.kind {
		f.kind, f.reason, f.cause, f.advice = inner.kind, inner.reason, inner.cause, inner.advice
		if how != "" {
			f.reason = how + ", which " + inner.cause
		}
	}
	f.traits |= inner.traits
	f.missing = f.missing || inner.missing
	f.opaque = f.opaque || inner.opaque
	f.system = f.system || inner.system
	f.eager = f.eager || inner.eager
	f.written |= inner.written
	f.storedCode = f.storedCode || inner.storedCode
	if f.routine == "" {
		f.routine = inner.routine
	}
}

// parser passes once over the tokens of a text. A fault ends the text, and so every loop.
type parser struct {
	lexer
	c        *Classifier
	database string
	// cleared is Env.Cleared.
	cleared func(classify.Object) bool
	// tok is the token in hand, and prev and prev2 are those before it.
	tok, prev, prev2 Token
	frames           []frame
	params           int
	// modeUnknown and charsetUnknown say that an earlier statement may have changed these.
	modeUnknown, charsetUnknown bool
	preparedState
	// particular says that the verdict depends on more than the text's shape.
	particular bool
	// secrets says that the text may hold a password, whatever its kind.
	secrets bool
	// unheardOf says that the fault is a verb which a newer server might know.
	unheardOf bool
	// stored is set in the definition of a view or function, inBody in the body of a PREPARE.
	stored, inBody bool
	// within is the function whose definition this is, if any.
	within *function
	// locals are its variables that hide a system variable of the same name, wherever they are set.
	locals map[string]bool
	statementState
}

// statementState is cleared for each statement.
type statementState struct {
	// reshapesMore says that the catalog has more to say of a changed table than that it is one.
	reshapesMore bool
	finding
	out classify.Statement
	// after is the state that the statement leaves.
	after lexing
	tableState
	// callsBuiltin says that some built-in function is called.
	callsBuiltin bool
	// describing is set in DESCRIBE and SHOW.
	describing bool
	// writes says that the text itself changes rows.
	writes bool
	// planOnly says that a write is explained and not run.
	planOnly bool
	// ddl says that any keyword may appear, and loose that a name before a parenthesis need be no call.
	ddl, loose bool
	// write is the WRITE of READ WRITE.
	write Token
	// modeMatters says that another sql_mode would give the statement other tokens or another meaning.
	modeMatters bool
	// sawAccounts says that the statement has named mysql.user.
	sawAccounts bool
	// overridesLexing says that SET STATEMENT sets sql_mode or a character set.
	overridesLexing bool
}

func (c *Classifier) parser(sql string, env classify.Env) *parser {
	return &parser{lexer: c.lexer(sql, env), c: c, database: env.Database, cleared: env.Cleared, preparedState: preparedState{session: env.Prepared}}
}

func (p *parser) advance() {
	p.notePhrase()
	p.prev2, p.prev = p.prev, p.tok
	for p.tok = p.next(); p.tok.Kind == hint; p.tok = p.next() {
		p.hint(p.sql[p.tok.Start:p.tok.End])
	}
	if p.tok.Kind == Placeholder {
		p.params++
	}
	if p.modeUnknown {
		p.modeMatters = p.modeMatters || p.dependsOnMode(p.tok)
	}
}

// peek gives the nth token after the one in hand.
func (p *parser) peek(n int) (t Token) {
	ahead := p.lexer
	for range n {
		t = ahead.nextCode()
	}
	return t
}

func (p *parser) atEnd() bool { return p.tok.Kind == end || p.tok.Word == ";" }

// accept passes the token in hand if it is one of the words.
func (p *parser) accept(words ...string) bool {
	if !p.tok.is(words...) {
		return false
	}
	p.advance()
	return true
}

// skip passes every token in a row that is one of the words.
func (p *parser) skip(words ...string) {
	for p.tok.is(words...) {
		p.advance()
	}
}

// expect passes one of the words, or fails.
func (p *parser) expect(words ...string) {
	if !p.accept(words...) {
		p.malformed("expected " + strings.Join(words, " or "))
	}
}

// expectName passes a name and returns it.
func (p *parser) expectName() string {
	if !p.tok.isName() {
		p.malformed("expected a name")
		return ""
	}
	name := p.name(p.tok)
	p.advance()
	return name
}

func (p *parser) malformed(problem string) { p.tok = p.syntaxError(p.tok.Start, problem) }

func (p *parser) unexpected() {
	switch {
	case p.atEnd():
		p.malformed("the statement is not complete")
	case p.tok.Reserved || p.tok.Kind == Symbol:
		p.malformed("unexpected " + p.tok.Word)
	default:
		p.malformed("unexpected word or value")
	}
}

// refuse ends the text with a fault that is not one of syntax.
func (p *parser) refuse(cause classify.Cause, message string) {
	p.tok = p.fail(cause, p.tok.Start, message)
}
