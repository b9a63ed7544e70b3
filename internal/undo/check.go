package undo

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"writegate/internal/config"
	"writegate/internal/impact/capture"
)

// Check finds out what an undo would do now. It writes nothing and takes no row locks.
func (p *Plan) Check(ctx context.Context, upstream config.Upstream) (*Report, error) {
	s, err := open(ctx, upstream, p, false)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.check(ctx); err != nil {
		return nil, p.explain(err)
	}
	return p.report(), nil
}

// check marks each row that cannot be restored without losing a later change.
func (s *session) check(ctx context.Context) error {
	for _, t := range s.plan.tables {
		if err := s.checkColumns(ctx, t); err != nil {
			return err
		}
	}
	for _, t := range s.plan.tables {
		if err := s.read(ctx, t); err != nil {
			return err
		}
		for _, p := range t.places {
			switch {
			case t.same(p.found, p.left):
			case p.found == nil:
				p.oppose("it has been deleted")
			case p.left == nil:
				p.oppose("another row has its key")
			default:
				p.oppose(strings.Join(t.names(t.differences(p.found, p.left)), ", ") + " changed")
			}
		}
	}
	return s.checkReferences(ctx)
}

// sameColumn leaves out a type's schema, which PostgreSQL names only if it is off the session's search path.
func sameColumn(a, b capture.Column) bool {
	bare := func(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
	return a.Name == b.Name && bare(a.Type) == bare(b.Type)
}

// checkColumns refuses a table whose kept rows no longer fit it, and spells each type as this session must.
func (s *session) checkColumns(ctx context.Context, t *table) error {
	now, err := s.columns(ctx, t)
	if err != nil {
		return err
	}
	if len(now) == 0 {
		return fmt.Errorf("the table %s no longer exists, or the account cannot see it", t.Label)
	}
	for i, kept := range t.Columns {
		found := slices.IndexFunc(now, func(row capture.Row) bool {
			return sameColumn(kept, capture.Column{Name: string(row[0]), Type: string(row[1])})
		})
		if found < 0 {
			return fmt.Errorf("the column %s of %s has been dropped, renamed or given another type", kept.Name, t.Label)
		}
		t.Columns[i].Type = string(now[found][1])
	}
	if len(now) > len(t.Columns) && s.plan.doing(t, Remove) != nil {
		return fmt.Errorf("%s has gained a column, whose values would be lost with the rows that the undo deletes", t.Label)
	}
	return nil
}

// referral is a row that refers to one which the undo deletes, or changes in a column that is referred to.
type referral struct {
	parent *place
	// child is nil for a row that is no part of the plan.
	child *place
	table string
}

// checkReferences opposes the rows that others have come to depend on, which a foreign key would delete
// or change along with them. It also opposes the rows whose parent will not be restored.
func (s *session) checkReferences(ctx context.Context) error {
	var referrals, former []referral
	for _, t := range s.plan.tables {
		references, err := s.references(ctx, t, func(column string) bool { return s.plan.changes(t, column) })
		if err != nil {
			return err
		}
		for _, r := range references {
			found, err := s.referrals(ctx, t, r)
			if err != nil {
				return err
			}
			referrals, former = append(referrals, found...), append(former, s.plan.formerReferrals(t, r)...)
		}
	}
	// A row that stays keeps its parent, and so on upwards.
	for more := true; more; {
		more = false
		for _, r := range referrals {
			if (r.child == nil || r.child.skipped()) && r.parent.oppose("a row of "+r.table+" refers to it") {
				more = true
			}
		}
		// Without its own parent, a row would come to belong to whichever row has that key now.
		for _, r := range former {
			if r.parent.staysAway() && r.child.oppose("the row of "+r.parent.table.Label+" that it referred to is not restored") {
				more = true
			}
		}
	}
	return nil
}

// changes reports whether the statements added or removed a row of a table, or gave a column another value.
func (p *Plan) changes(t *table, column string) bool {
	at := t.where(func(c capture.Column) bool { return strings.EqualFold(column, c.Name) })
	return len(at) == 0 || slices.ContainsFunc(p.steps, func(s *step) bool {
		return s.table == t && slices.ContainsFunc(s.moves, func(m *move) bool {
			return m.Before == nil || m.After == nil || !m.Before.Pick(at).Equal(m.After.Pick(at))
		})
	})
}

// staysAway reports whether a place is skipped while it lacks its old row. A card that left it out has left
// out the rows that depend on it too.
func (p *place) staysAway() bool {
	return p.skipped() && p.group().conflict != leftOut && !p.table.same(p.found, p.was)
}

// formerReferrals gives the references by one foreign key that the statements took from both its ends.
func (p *Plan) formerReferrals(t *table, r reference) (found []referral) {
	child := p.find(r.schema, r.name)
	if child == nil {
		return nil
	}
	parents := maps.Collect(t.formerValues(r.parentColumns))
	for values, place := range child.formerValues(r.childColumns) {
		if parent := parents[values]; parent != nil {
			found = append(found, referral{parent: parent, child: place})
		}
	}
	return found
}

// formerValues gives the places that the statements left without their old values of some columns, by those
// values. It leaves out a NULL, which refers to nothing.
func (t *table) formerValues(names []string) iter.Seq2[capture.Digest, *place] {
	return func(yield func(capture.Digest, *place) bool) {
		var columns []int
		for _, name := range names {
			columns = append(columns, t.where(func(c capture.Column) bool { return strings.EqualFold(name, c.Name) })...)
		}
		for _, p := range t.places {
			if p.was == nil {
				continue
			}
			old := p.was.Pick(columns)
			lost := p.left == nil || !old.Equal(p.left.Pick(columns))
			if lost && !slices.ContainsFunc(old, func(value []byte) bool { return value == nil }) && !yield(old.Digest(), p) {
				return
			}
		}
	}
}

// disturbed gives the places whose rows the undo deletes, or changes in one of some columns.
func (p *Plan) disturbed(t *table, columns []string) []*place {
	places := t.where(func(c capture.Column) bool {
		return slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, c.Name) })
	})
	groups := map[*place]bool{}
	for _, m := range slices.Concat(p.doing(t, Remove), p.doing(t, Revert)) {
		if m.After == nil || !m.Before.Pick(places).Equal(m.After.Pick(places)) {
			groups[m.group()] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(t.places), func(p *place) bool { return p.left == nil || !groups[p.group()] })
}

func (s *session) referrals(ctx context.Context, t *table, r reference) (found []referral, _ error) {
	parents := s.plan.disturbed(t, r.parentColumns)
	switch {
	case len(parents) == 0, r.hidden && !r.acts: // the database will refuse, if there is such a row
		return nil, nil
	case r.hidden:
		return nil, fmt.Errorf("the account cannot see all rows of %s, which a foreign key would change along with those of %s", r.name, t.Label)
	}
	cells, child := s.exact(t, "p", t.Key), s.plan.find(r.schema, r.name)
	if child != nil {
		cells = append(cells, s.exact(child, "c", child.Key)...)
	}
	for some := range keyBatches(parents) {
		sql := fmt.Sprintf("SELECT DISTINCT %s FROM %s AS p JOIN %s AS c ON (%s) = (%s) WHERE %s", strings.Join(cells, ", "),
			s.quote(t.Schema, t.Name), s.quote(r.schema, r.name), strings.Join(qualified(s, "p", r.parentColumns), ", "),
			strings.Join(qualified(s, "c", r.childColumns), ", "), at(s, t, "p", some...))
		if s.writing {
			sql += s.share()
		}
		rows, err := s.queryExact(ctx, sql)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			next := referral{parent: t.byKey[row[:len(t.Key)].Digest()], table: r.name}
			if child != nil {
				next.child = child.byKey[row[len(t.Key):].Digest()]
			}
			if next.parent != nil {
				found = append(found, next)
			}
		}
	}
	return found, nil
}
