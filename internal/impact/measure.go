package impact

import (
	"context"
	"errors"
	"slices"
	"time"

	"writegate/classify"
	"writegate/internal/activity"
	"writegate/internal/engine"
	"writegate/internal/impact/capture"
)

// Step is a permitted statement that is about to run, and what is wanted of it.
type Step struct {
	Part, Statement int
	// Count asks for its rows, with all that cascade.
	Count bool
	// Tied, if not nil, has the keys of the rows that its card counted.
	Tied capture.Keys
	// Keep is the most changed rows to keep. With 0, none are.
	Keep int64
}

// Measured is what a statement changed.
type Measured struct {
	// Rows is the sum of Tables, or the server's own number if that is more.
	Rows   int64
	Tables []activity.TableRows
	// Uncounted, if not empty, says why rows that cascade may be missing from Rows.
	Uncounted string
	// Strangers is how many of the statement's own rows are not among the tied ones.
	Strangers int64
	// Kept is nil unless the step asked to keep rows.
	Kept *capture.Write
	// Defers says that the statement may have left PostgreSQL triggers to run later.
	Defers bool
}

// Measurement follows one statement: it locks and reads the statement's rows and those that cascade, and
// reads them again once the statement has run.
type Measurement struct {
	Step
	p       *preview
	session engine.Lent
	// counted says that the server's reply counts rows that the statement changed.
	counted bool

	write   *write
	targets []target
	// written are the targets and the tables that their foreign keys reach.
	written []*table
	finding finding
	// cascades says that foreign keys may change rows, or that nobody can tell.
	cascades bool
	// blind says why the statement's rows could not be read, and unkept why they are not kept.
	blind, unkept error

	// recalled says that some descriptions are from an earlier statement.
	recalled bool

	// runsCode says that a MySQL statement may run triggers or routines, and counters is the reading before it.
	runsCode bool
	counters counters

	pins     *bool
	counting *counting
	tuples   tuples
	roots    []*rowSet
	cascade  *cascade
	images   []*tableImages
	// chosen is how many rows the statement's own sets hold, and freely says that it may write others.
	chosen int64
	freely bool
}

// errStale says that a table is no longer as it was described.
const errStale obstacle = "a table changed while it was read"

// stopping gives an error of a lent session that must stop the statement, and nil for any other.
func stopping(err error) error {
	if denial, ok := errors.AsType[*engine.Denial](err); ok {
		return denial
	}
	return nil
}

// borrowed is a lent session as a preview's database. It remembers a denial, since a preview goes on after an error.
type borrowed struct {
	engine.Lent
	denial *engine.Denial
}

func (b *borrowed) Read(queries ...engine.Query) ([]*engine.Table, error) {
	if b.denial != nil {
		return nil, b.denial
	}
	results, err := b.Lent.Read(queries...)
	b.denial, _ = errors.AsType[*engine.Denial](err)
	return results, err
}

func (*borrowed) Scope(context.Context) (string, string, error) { return "", "", errors.ErrUnsupported }

func (b *borrowed) Query(_ context.Context, sql string, _ int, params []int) (*engine.Table, error) {
	results, err := b.Read(engine.Query{SQL: sql, Params: params})
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// Measure starts a measurement, on the session that is about to run the statement. A denial is an error
// that the statement would have met itself, and stops it.
func Measure(job Job, known *Known, step Step, session engine.Lent) (*Measurement, *engine.Denial) {
	b := &borrowed{Lent: session}
	request := *job.Request
	request.Database, job.Request = b, &request
	job.Timeout = 24 * time.Hour // as for the statement, only a cancel ends a wait
	// Each failure has a remedy: describe the tables afresh, keep no rows, or take no locks, for which
	// PostgreSQL wants a privilege that a DELETE does not.
	var unkept error
	firstReading := known.counting.begin()
	locks, metMove := true, false
	for {
		m := &Measurement{Step: step, p: newPreview(context.Background(), job), session: b, unkept: unkept, counting: &known.counting, pins: &known.pins}
		m.p.part, m.p.measuring, m.p.locks = step.Part, true, locks
		err := m.before(known, firstReading)
		m.p.close()
		switch {
		case b.denial != nil && m.upsertMetMove(b.denial) && !metMove:
			b.denial, metMove = nil, true
			continue
		case b.denial != nil:
			return nil, b.denial
		case err == nil:
		case m.recalled:
			known.descriptions = descriptions{}
			continue
		case errors.Is(err, engine.ErrCut) && unkept == nil:
			unkept = obstacle("the rows are too large")
			continue
		case locks && job.Dialect == classify.Postgres:
			locks = false
			continue
		default:
			m.blind, m.images, m.cascade = err, nil, nil
			if m.tuples == nil && job.Dialect == classify.Postgres {
				_ = m.read(m.readTuples(firstReading, &m.tuples))
			}
		}
		m.watchCode()
		return m, b.denial
	}
}

// upsertMetMove reports whether an upsert's read may have failed because another transaction moved its row to
// another partition. The upsert itself would look again, where an UPDATE or a DELETE would fail as the read did.
func (m *Measurement) upsertMetMove(denial *engine.Denial) bool {
	const serializationFailure = "40001"
	return m.p.Dialect == classify.Postgres && m.write != nil && m.write.verb == onInsert && denial.Code.SQLState == serializationFailure
}

func (m *Measurement) keeps() bool { return m.Keep > 0 && m.unkept == nil && m.blind == nil }

// read is a query, and what takes its answer.
type read struct {
	query code
	take  func(*engine.Table) error
	// forms, if not nil, are the forms in which the query's columns are read.
	forms []capture.Column
}

// readRows reads a query's numbered columns exactly.
func readRows(query code, forms []capture.Column, take func([]capture.Row)) read {
	return read{query: query, forms: forms, take: func(result *engine.Table) error {
		rows, err := exactRows(result)
		take(rows)
		return err
	}}
}

func (m *Measurement) read(reads ...read) error {
	reads = slices.DeleteFunc(reads, func(r read) bool { return r.query == nil })
	if len(reads) == 0 {
		return nil
	}
	queries := make([]engine.Query, len(reads))
	for i, r := range reads {
		if r.forms != nil {
			r.query = m.p.exactly(r.query, r.forms, *m.pins)
		}
		sql, params := m.p.spell(r.query)
		sql, err := m.p.encode(sql)
		if err != nil {
			return err
		}
		queries[i] = engine.Query{SQL: sql, Params: params}
	}
	results, err := m.session.Read(queries...)
	for i, result := range results {
		if reads[i].forms != nil && misspelt(result) {
			*m.pins = true
			return m.read(reads...)
		}
	}
	for i := 0; err == nil && i < len(reads); i++ {
		err = reads[i].take(results[i])
	}
	return err
}

func (m *Measurement) readTuples(query string, into *tuples) read {
	if m.p.Dialect != classify.Postgres {
		return read{}
	}
	return read{query: raw(query), take: func(result *engine.Table) error {
		*into = tuplesOf(result)
		return nil
	}}
}

func (m *Measurement) numbers(query code) (counts []int64, err error) {
	err = m.read(read{query: query, take: func(result *engine.Table) (err error) {
		counts, err = numbersOf(result)
		return err
	}})
	return counts, err
}

// before reads all that must be read while the rows are as they were. In the common case that is one batch.
func (m *Measurement) before(known *Known, firstReading string) error {
	m.blind = m.plan(known)
	reads := []read{{query: m.p.stampCheck(), take: func(result *engine.Table) error {
		if texts(result)[0][0] != "t" {
			return errStale
		}
		return nil
	}}, m.readTuples(firstReading, &m.tuples)}
	if m.blind == nil {
		for _, root := range m.roots {
			reads = append(reads, m.readBefore(root))
		}
	}
	if err := m.read(reads...); err != nil || m.blind != nil {
		return err
	}
	// PostgreSQL counts cascades itself, but counts a row again for each foreign key that reaches it.
	if !m.cascades || !m.keeps() && (!m.Count || m.tuples != nil && len(m.finding.Cascades) < 2) {
		return nil
	}
	return m.followCascades()
}

// plan finds the statement's tables and its own rows, or says why it cannot.
func (m *Measurement) plan(known *Known) error {
	p := m.p
	statement := m.statement()
	m.counted, m.cascades = statement.Is(classify.Counted), true
	if p.Classifier == nil {
		return obstacle("the catalog could not be read")
	}
	p.wholeLists = true
	s := p.read(m.Statement)
	if statement.Control == classify.Execute {
		var err error
		if s, err = p.executed(s, statement, &m.finding); err != nil {
			return err
		}
	}
	w := parseWrite(s, p.Dialect)
	if w == nil {
		return obstacle("the statement is not an INSERT, UPDATE or DELETE")
	}
	m.write, m.cascades = w, w.events != onInsert || w.partial
	// Only PostgreSQL's statistics count what triggers change without knowing of them.
	if !m.cascades && !m.keeps() && (!m.Count || m.counting.last != nil) {
		return nil
	}
	var err error
	if m.recalled, err = known.recall(p, m.session); err != nil {
		return err
	}
	defer known.remember(p)
	if m.targets, err = p.targets(w); err != nil {
		return err
	}
	m.cascades = w.partial
	for _, t := range m.targets {
		keys, err := p.cascading(t.action(w))
		if err != nil {
			m.cascades = true
			return err
		}
		m.cascades = m.cascades || len(keys) > 0
		reached, _ := p.follow(t.action(w), &m.finding) // names the triggers; the cascade finds its own way
		m.written = append(append(m.written, t.table), reached...)
		m.refuseToKeep(t.table)
	}
	switch {
	case w.partial:
		return obstacle("the statement writes inside WITH")
	case !m.cascades && !m.keeps() && m.Tied == nil:
		return nil
	case w.verb == onInsert:
		return m.planInsert(&selection{write: w, target: m.targets[0]})
	case w.uncounted != nil:
		return w.uncounted
	}
	for _, t := range m.targets {
		if err := m.planSelection(&selection{write: w, target: t}); err != nil {
			return err
		}
	}
	return nil
}

// refuseToKeep gives up keeping rows if a table's rows could not be put back.
func (m *Measurement) refuseToKeep(t *table) {
	if why := t.unkeepable(m.write); m.unkept == nil && why != "" {
		m.unkept = obstacle(why)
	}
	if m.unkept == nil && !m.p.locks && m.write.events != onInsert {
		m.unkept = obstacle("the rows of " + t.label + " could not be locked")
	}
}

func (t *table) unkeepable(w *write) string {
	switch {
	case t.rowless || t.doubt != "" || t.rules != 0:
		return "something else decides what is written to " + t.label
	case t.irreversible:
		return t.label + " cannot roll back"
	case t.temporary:
		return t.label + " is temporary"
	case t.inherited:
		return "other tables inherit from " + t.label
	case !t.hasKey():
		return t.label + " has no primary key"
	case t.unlockable && w.events != onInsert: // another session could change a row between its read and the write
		return "the account needs the UPDATE privilege on " + t.label + " to lock its rows"
	}
	return ""
}

func (t *table) hasKey() bool {
	return slices.ContainsFunc(t.columns, func(c column) bool { return c.key })
}

func (m *Measurement) planSelection(s *selection) error {
	p := m.p
	s.from = p.dialect.source(s.write, s.target)
	if s.joined {
		s.key = p.columns(s.target, s.target.identity)
	}
	m.roots, m.freely = append(m.roots, p.selected(s)), m.freely || p.choosesFreely(s)
	if err := m.harmless(m.roots[len(m.roots)-1].query(raw("1"))); err != nil {
		return err
	}
	if p.Dialect == classify.MySQL {
		s.with, s.from, s.where = withSharedLocks(s.with), withSharedLocks(s.from), withSharedLocks(s.where)
	}
	return nil
}

// harmless says why running a part of the statement a second time might do something.
func (m *Measurement) harmless(query code) error {
	if effect := mentionsOf(query).any(m.p.dialect.vocabulary().effects); effect != "" {
		return obstacle("the statement uses " + effect + ", which would change the session's state")
	}
	_, _, err := m.p.vet(query)
	return err
}

// withSharedLocks has each subquery read the latest rows, as it does in a MySQL write, and not the snapshot.
func withSharedLocks(c code) (locked code) {
	selects := []bool{false}
	for _, t := range c {
		top := len(selects) - 1
		if selects[top] && t.is(")") {
			locked = append(locked, raw("LOCK IN SHARE MODE")...)
		}
		switch {
		case t.is("("):
			selects = append(selects, false)
		case t.is(")") && top > 0:
			selects = selects[:top]
		case t.is("select"):
			selects[top] = true
		}
		locked = append(locked, t)
	}
	return locked
}

// followCascades counts and locks the rows that cascade, and reads them if they are to be kept.
func (m *Measurement) followCascades() (err error) {
	if len(m.roots) == 0 || m.write.verb == onInsert && m.write.events&onDelete == 0 {
		return nil
	}
	if !m.sawOwnRows() {
		m.chosen = 0
		for _, root := range m.roots {
			counts, err := m.numbers(compose("SELECT % LIMIT 1", m.p.counter([]*rowSet{root})))
			if err != nil {
				return err
			}
			m.chosen += counts[0]
		}
	}
	if m.cascade, err = m.p.cascadeOf(m.roots, m.numbers); err != nil {
		if m.tuples == nil {
			return err
		}
		m.unkept = err
		return nil
	}
	sets := m.cascade.sets[len(m.roots):]
	for _, set := range sets {
		m.refuseToKeep(set.table)
		if m.unkept == nil && slices.ContainsFunc(set.columns, func(name string) bool { c, _ := set.table.column(name); return c.key }) {
			m.unkept = obstacle("a cascade changes the key of " + set.table.label)
		}
	}
	if m.keeps() && m.chosen+m.cascade.total() > m.Keep {
		m.unkept = m.tooMany()
	}
	if !m.keeps() {
		return nil
	}
	reads := make([]read, len(sets))
	for i, set := range sets {
		reads[i] = m.readBefore(set)
	}
	return m.read(reads...)
}
