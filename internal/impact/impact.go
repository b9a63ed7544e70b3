// Package impact says what a held write would touch, from reads derived from its text. It never
// runs the write: each read passes the classifier, and then the session's second guard.
package impact

import (
	"context"
	"iter"
	"strings"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/config"
	"writegate/internal/engine"
)

const (
	// maxCounted is how many statements of a request are counted by a query.
	maxCounted = 100
	// maxSampled is how many of them get sample rows.
	maxSampled = 10
)

// Job is one request to look at.
type Job struct {
	Dialect classify.Dialect
	Request *engine.Request
	// Classifier is the dialect's own, not a wrapper of it.
	Classifier classify.Classifier
	// Upstream is where a MySQL transaction's snapshot is compared with the latest rows.
	Upstream config.Upstream
	// Redefined says that the transaction holds code which Classifier cannot see, so no read is proven.
	Redefined bool
	// Timeout limits the counting for the whole request.
	Timeout time.Duration
}

// dialect is what differs between the servers.
type dialect interface {
	tokens(sql string) iter.Seq[token]
	// arguments gives the values that an EXECUTE passes, and why they may not be read as it reads them.
	arguments(execute code, name string) (values []code, doubt string, err error)

	describe(name []string) (*table, error)
	// references lists the foreign keys that point at a table.
	references(t *table) ([]foreignKey, error)
	// definitions finds the views, policies and functions for a list of literals, in any schema.
	definitions(names string) ([]definition, error)
	vocabulary() *vocabulary

	// literal spells a string.
	literal(s string) string
	// source is the FROM list of an UPDATE or DELETE.
	source(w *write, t target) code
	// derive makes a FROM item of an INSERT's query, with numbered columns, and says how many.
	derive(w *write, columns int) (from code, width int, err error)
	// stored converts a value as assigning it to the column would.
	stored(value code, c column) code
	// cell spells a column's value as text of a bounded length.
	cell(value code, c column) code
	// assigned gives the assignments with each value in terms of the row as it was.
	assigned(sets []assignment, t target) []assignment

	// doubts gives the server's own reasons why a count may be off.
	doubts(rows *selection) []string
	// count gives the number that the server would report, and sets the selection's matched.
	count(rows *selection, f *finding) (int64, error)
	estimate(query code) (int64, error)

	footprint(t *table) (footprint, error)
	// contents is the footprint of a schema or a database.
	contents(noun, name string) (footprint, error)
	blocks(a *alteration, t *table) string

	close()
}

// preview is the state of one job.
type preview struct {
	Job
	clock
	dialect dialect
	// rows reads tables. It is the client's session, unless that would lock them.
	rows source
	// part is the part whose bound values the reads take.
	part int

	// measuring says that the reads run in a write's own transaction, and locks that they lock its rows.
	measuring, locks bool
	// wholeLists keeps every row of a VALUES list that is not too long.
	wholeLists bool

	// used has the tables that have been asked for.
	used        map[string]*table
	tables      map[string]described
	foreignKeys map[*table][]foreignKey
	defined     map[string][]definition
	earlier     history
	counted     int
	sampled     int
}

func newPreview(ctx context.Context, job Job) *preview {
	p := &preview{
		Job: job, clock: startClock(ctx, job.Timeout),
		used: map[string]*table{}, tables: map[string]described{}, foreignKeys: map[*table][]foreignKey{}, defined: map[string][]definition{},
	}
	p.rows = p.session
	if job.Dialect == classify.MySQL {
		p.dialect = &mysqlDialect{p: p, code: map[string][][]string{}}
	} else {
		p.dialect = postgresDialect{p}
	}
	return p
}

func (p *preview) close() {
	p.dialect.close()
	p.stop()
}

// quote spells a name with its qualifiers.
func (p *preview) quote(name ...string) string {
	parts := make([]string, len(name))
	for i, part := range name {
		parts[i] = quoted(part, p.dialect.vocabulary().nameQuote)
	}
	return strings.Join(parts, ".")
}

// Preview reports the impact of each write in the request, in order and at most once each. It has
// stopped using the request's database when it returns.
func Preview(ctx context.Context, job Job, report func(part, statement int, impact *activity.Impact)) {
	p := newPreview(ctx, job)
	defer p.close()
	for i, statement := range p.statements() {
		f := p.examine(i, statement)
		if ctx.Err() != nil {
			return
		}
		if f != nil {
			report(p.part, i, f.impact())
		}
	}
}

// statements walks the request, giving each statement with its index in its part.
func (p *preview) statements() iter.Seq2[int, *classify.Statement] {
	return func(yield func(int, *classify.Statement) bool) {
		for p.part = range p.Request.Parts {
			statements := p.Request.Parts[p.part].Verdict.Statements
			for i := range statements {
				if !yield(i, &statements[i]) {
					return
				}
			}
		}
	}
}

// examine gives nil for a statement that it has nothing to say about.
func (p *preview) examine(i int, statement *classify.Statement) *finding {
	defer p.earlier.ran(statement, p.Request.Transaction)
	p.earlier.settings = p.earlier.settings || p.Request.Parts[p.part].NamesMayHaveChanged
	if statement.Kind == classify.Read {
		return nil
	}
	f := &finding{}
	s := p.read(i)
	if statement.Is(classify.Diagnostic) {
		f.uncounted(errDiagnostic)
		p.earlier.anything = true
		return f
	}
	if statement.Control == classify.Execute {
		var err error
		if s, err = p.executed(s, statement, f); err != nil {
			f.uncounted(err)
			p.earlier.anything = true
			return f
		}
	}
	if w := parseWrite(s, p.Dialect); w != nil {
		p.examineWrite(w, f)
		return f
	}
	if a := parseAlteration(s.code); a != nil {
		p.examineAlteration(a, f)
		return f
	}
	p.earlier.anything = p.earlier.anything || !statement.Is(classify.Rowless)
	return nil
}

// read gives the tokens of statement i of the current part, in UTF-8.
func (p *preview) read(i int) text {
	part := &p.Request.Parts[p.part]
	// MySQL's verdicts give offsets in the client's bytes, and PostgreSQL's in UTF-8.
	if p.Dialect == classify.MySQL {
		return p.collect(p.decode(part.Verdict.Text(part.SQL, i)))
	}
	return p.collect(part.Verdict.Text(p.decode(part.SQL), i))
}

func (p *preview) collect(sql string) text {
	if p.wholeLists {
		if s := collectRows(p.dialect.tokens(sql), maxTokens); !s.tooLong {
			return s
		}
	}
	return collect(p.dialect.tokens(sql))
}

// executed gives the statement that an EXECUTE runs, with its arguments in place.
func (p *preview) executed(execute text, statement *classify.Statement, f *finding) (text, error) {
	if p.counted++; p.counted > maxCounted {
		return text{}, errTooMany
	}
	values, doubt, err := p.dialect.arguments(execute.code, statement.Name)
	if err != nil {
		return text{}, err
	}
	f.doubt(doubt)
	body := p.body(statement)
	body.code, err = substitute(body.code, values)
	return body, err
}

func (p *preview) body(execute *classify.Statement) text {
	if p.Dialect == classify.MySQL {
		return p.collect(p.decode(execute.Body))
	}
	return p.collect(execute.Body)
}
