package impact

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"writegate/wire"
)

// target is a table that a write changes.
type target struct {
	reference
	*table
	sets []assignment
}

func (t target) action(w *write) action {
	a := action{table: t.table, events: w.events}
	for _, set := range t.sets {
		c, _ := t.column(set.column)
		a.columns = append(a.columns, c.name)
	}
	return a
}

// selection is the rows that a write takes from its tables, for one target.
type selection struct {
	*write
	target target
	// from is the FROM list as a read has it.
	from code
	// key tells the target's rows apart in a join.
	key []code
	// reach is what decides how many rows there are.
	reach reach
	// cascaded are the tables that the write's cascades change.
	cascaded []*table
	// values are the columns of an INSERT's query.
	values []assignment
	// matched is how many rows were found, which a LIMIT has already cut.
	matched int64
	// shown narrows the sample to the rows that are counted.
	shown code
}

func (p *preview) inTransaction() bool { return p.Request.Transaction != wire.NoTransaction }

// column spells a column of the target as a read of the selection names it.
func (p *preview) column(t target, name string) code {
	var parts []string
	for _, part := range append(slices.Clip(t.alias), name) {
		parts = append(parts, p.dialect.quote(part))
	}
	return raw(strings.Join(parts, "."))
}

func numbered(i int) code { return raw("writegate_" + strconv.Itoa(i+1)) }

func numberedList(n int) code {
	names := make([]code, n)
	for i := range names {
		names[i] = numbered(i)
	}
	return join(names, ",")
}

// selecting is a SELECT of the rows, without the write's WITH, ORDER BY and LIMIT.
func (s *selection) selecting(columns, condition code) code {
	var conditions []code
	for _, c := range []code{s.where, condition} {
		if len(c) > 0 {
			conditions = append(conditions, compose("(%)", c))
		}
	}
	if len(s.key) > 0 { // an outer join may lack the target's row
		conditions = append(conditions, compose("% IS NOT NULL", s.key[0]))
	}
	return compose("SELECT % FROM % %", columns, s.from, clause("WHERE", join(conditions, " AND ")))
}

// matching has a row for each row of the target that the write matches.
func (s *selection) matching() code {
	columns := raw("1 AS writegate_1")
	if len(s.key) > 0 {
		columns = compose("DISTINCT %", join(s.key, ","))
	}
	return compose("% %", s.selecting(columns, nil), clause("LIMIT", s.limit))
}

func (s *selection) counting() code {
	return compose("% SELECT count(*) FROM (%) AS writegate_rows LIMIT 1", s.with, s.matching())
}

// targets finds the tables that a write changes.
func (p *preview) targets(w *write) ([]target, error) {
	var targets []target
	for _, r := range w.tables {
		t := target{reference: r, sets: w.sets}
		several := len(w.tables) > 1
		if several && w.verb == onDelete && !slices.ContainsFunc(w.deletes, r.answers) {
			continue
		}
		var err error
		if t.table, err = p.table(r.name); err != nil {
			if several && len(w.with) > 0 && errors.Is(err, errNoTable) {
				continue // a name that WITH defines
			}
			return nil, err
		}
		if several && w.verb == onUpdate {
			t.sets = slices.DeleteFunc(slices.Clone(w.sets), func(set assignment) bool {
				_, has := t.column(set.column)
				return !has || len(set.qualifier) > 0 && !r.answers(set.qualifier)
			})
			if len(t.sets) == 0 {
				continue
			}
		}
		targets = append(targets, t)
	}
	if len(targets) == 0 {
		return nil, errUnreadable
	}
	return targets, nil
}

func (p *preview) examineWrite(w *write, f *finding) {
	f.doubt(w.doubts...)
	if p.earlier.settings {
		f.doubt("An earlier statement of the request may change settings or tables; this is how things stand before it.")
	}
	targets, err := p.targets(w)
	if err != nil {
		if w.rows != nil {
			f.Rows = new(int64(len(w.rows)) + w.moreRows)
			f.doubt("The table could not be examined: " + explain(err) + ".")
		} else {
			f.uncounted(err)
		}
		p.earlier.anything = true
		return
	}
	selections := make([]*selection, len(targets))
	for i, t := range targets {
		selections[i] = &selection{write: w, target: t}
		p.consequences(selections[i], f)
		if i > 0 && (w.verb == onUpdate || slices.ContainsFunc(targets[:i], func(u target) bool { return u.table == t.table })) {
			f.doubt("The statement changes rows of several tables, or of one table twice.")
		}
	}
	if err := p.countAll(selections, f); err != nil {
		f.Rows, f.Estimate = nil, false
		f.uncounted(err)
	} else if *f.Rows > 0 || f.Estimate {
		p.sample(selections[0], f)
	}
	for _, s := range selections {
		for _, t := range append(s.cascaded, s.target.table) {
			p.earlier.wrote(t)
		}
		p.earlier.anything = p.earlier.anything || w.partial || len(f.Triggers) > 0 || s.target.rules&w.events != 0
	}
}

// consequences notes what the target's own definition adds to the write.
func (p *preview) consequences(s *selection, f *finding) {
	t := s.target
	f.doubt(t.doubt)
	if t.rules&s.events != 0 {
		f.doubt(fmt.Sprintf("A rule on %s rewrites the statement.", t.label))
	}
	if t.irreversible {
		f.Irreversible = true
		f.say(t.label + " cannot roll back, so the write cannot be held to a number of rows.")
	}
	var err error
	if s.cascaded, err = p.follow(t.action(s.write), f); err != nil {
		f.say("Not all triggers and cascades are listed: " + explain(err) + ".")
		// An unknown table may be any table.
		s.cascaded = append(s.cascaded, &table{aliased: true})
	}
}

func (p *preview) countAll(selections []*selection, f *finding) error {
	var total int64
	for _, s := range selections {
		rows, err := p.count(s, f)
		if err != nil {
			return err
		}
		total += rows
	}
	f.Rows = &total
	return nil
}

func (p *preview) count(s *selection, f *finding) (int64, error) {
	if s.uncounted != nil {
		return 0, s.uncounted
	}
	if err := p.expandSets(s.write); err != nil {
		f.doubt("A value may stand for several rows: " + explain(err) + ".")
	}
	if s.rows == nil {
		if p.counted++; p.counted > maxCounted {
			return 0, errTooMany
		}
		if err := p.choose(s, f); err != nil {
			return 0, err
		}
	}
	f.doubt(p.dialect.doubts(s)...)
	if s.rows != nil {
		return int64(len(s.rows)) + s.moreRows, nil
	}
	rows, err := p.dialect.count(s, f)
	if !errors.Is(err, errTimeUp) {
		return rows, err
	}
	if rows, err = p.dialect.estimate(compose("% %", s.with, s.matching())); err != nil {
		return 0, err
	}
	if limit, err := strconv.ParseInt(s.limit.String(), 10, 64); err == nil {
		rows = min(rows, limit)
	}
	s.matched, f.Estimate = rows, true
	f.doubt(fmt.Sprintf("Counting took more than %s, so this is the planner's estimate.", p.Timeout))
	return rows, nil
}

// choose works out where the rows come from, and notes what may make them differ when the write runs.
func (p *preview) choose(s *selection, f *finding) error {
	t, whole := s.target, compose("% % % % % %", s.with, s.write.from, s.others, s.where, s.order, s.limit)
	deciding := whole
	if s.verb == onInsert {
		var err error
		if deciding, err = p.chooseQuery(s, f); err != nil {
			return err
		}
		whole = compose("% %", s.with, s.query)
	} else {
		s.from = p.dialect.source(s.write, t)
	}
	if s.joined {
		if t.identity == nil {
			f.doubt(t.label + " has no key, so a row that joins twice is counted twice.")
		}
		for _, name := range t.identity {
			s.key = append(s.key, p.column(t, name))
		}
	}
	tables := s.joined || s.verb == onInsert
	r, err := p.reachOf(whole, tables)
	if err != nil {
		return err
	}
	if r.effect != "" {
		return obstacle("the statement uses " + r.effect + ", which would change the session's state")
	}
	if s.reach, err = p.reachOf(deciding, tables); err != nil {
		return err
	}
	if s.reach.volatile != "" {
		f.doubt("The rows depend on " + s.reach.volatile + ", which may give another result when the write runs.")
	}
	if s.reach.clock != "" {
		f.doubt("The rows depend on the time, which will be later when the write runs.")
	}
	if p.affected(s.reach) {
		f.doubt(doubtEarlier)
	}
	if s.verb == onInsert {
		return p.deriveQuery(s)
	}
	return nil
}

const doubtEarlier = "An earlier statement of the request may change these rows; this is how they stand before it."

// affected reports whether the request's earlier statements may change something within reach.
func (p *preview) affected(r reach) bool {
	h := &p.earlier
	if h.anything || h.some && r.mentions["@"] {
		return true
	}
	for name := range h.tables {
		if r.mentions[name] {
			return true
		}
	}
	return false
}
