package impact

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"writegate/internal/engine"
)

func (p *preview) inTransaction() bool { return p.Request.Transaction != engine.NoTransaction }

// countsChanged reports whether the server leaves out of its count the rows that stay as they were.
func (p *preview) countsChanged(s *selection) bool {
	return s.verb == onUpdate && p.Request.CountsChanged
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
		f.Unkept = "its table could not be examined"
		if w.rows != nil {
			f.Rows = new(int64(len(w.rows)) + w.moreRows)
			f.TotalRows = f.Rows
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
	} else {
		p.countCascades(selections, f)
		p.tie(selections, f)
		if *f.Rows > 0 || f.Estimate {
			p.sample(selections[0], f)
		}
	}
	f.Unkept = p.foreseeUnkept(selections, f)
	for _, s := range selections {
		p.earlier.wrote(s)
	}
	p.earlier.anything = p.earlier.anything || len(f.Triggers) > 0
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
	if t.triggersHidden {
		f.say("Triggers on " + t.label + " may be missing here, since the upstream account has no TRIGGER privilege of its own.")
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
	tables := s.joined || s.verb == onInsert || t.secured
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
	if s.picksFreely(deciding) {
		f.doubt("A subquery has a LIMIT and no ORDER BY, so the server may take other rows when the write runs.")
	}
	if p.earlier.affects(s.reach) && (p.countsChanged(s) || !p.earlier.spares(s)) {
		f.doubt(doubtEarlier)
	}
	if s.verb == onInsert {
		return p.deriveQuery(s)
	}
	return nil
}
