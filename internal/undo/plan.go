// Package undo puts back the rows that writes changed, in one transaction on a session of its own. It decides
// nothing about who may: the gate does.
package undo

import (
	"fmt"
	"slices"

	"writegate/internal/impact/capture"
)

// Plan is what it takes to reverse some statements. It serves one Check or one Run.
type Plan struct {
	tables []*table
	// steps has a step for each table of each statement, in the order in which they are reversed.
	steps []*step
}

// table is a table that the statements changed. It has the columns of the first to do so.
type table struct {
	*capture.Table
	places []*place
	byKey  map[capture.Digest]*place
}

// place is one key of one table, whether or not a row has it.
type place struct {
	table *table
	key   capture.Row
	// was is the row before the first statement, and left the row after the last. Either may be nil.
	was, left capture.Row
	// found is the row at the last read.
	found capture.Row
	// linked leads to the place that stands for all those that one row has moved between. That place has
	// their conflict, since they are restored together or not at all.
	linked   *place
	conflict string
}

// step is the moves that reverse one statement in one table.
type step struct {
	statement int
	table     *table
	moves     []*move
}

// move is a change that the undo makes: the reverse of one that a statement made.
type move struct {
	capture.Change
	// from and to are the places of Before and After, and nil where those are.
	from, to *place
}

// Action is what an undo does to a row.
type Action uint8

// The actions, in the order in which one table takes them.
const (
	Remove Action = iota
	Revert
	Reinsert
)

var actions = []Action{Remove, Revert, Reinsert}

func (m *move) action() Action {
	switch {
	case m.After == nil:
		return Remove
	case m.Before == nil:
		return Reinsert
	}
	return Revert
}

// group gives the place that stands for the move's row.
func (m *move) group() *place {
	if m.from != nil {
		return m.from.group()
	}
	return m.to.group()
}

func (p *place) group() *place {
	for p.linked != nil {
		if p.linked.linked != nil {
			p.linked = p.linked.linked
		}
		p = p.linked
	}
	return p
}

// oppose notes a conflict, and reports whether it is the row's first.
func (p *place) oppose(why string) bool {
	group := p.group()
	if group.conflict != "" {
		return false
	}
	group.conflict = why
	return true
}

func (p *place) skipped() bool { return p.group().conflict != "" }

// identity tells the place from those of other tables too.
func (p *place) identity() capture.Row {
	return append(capture.Row{[]byte(p.table.Schema), []byte(p.table.Name)}, p.key...)
}

// NewPlan takes what statements changed, oldest first.
func NewPlan(statements []*capture.Write) (*Plan, error) {
	plan := &Plan{}
	var interrupted []*place
	for i, statement := range statements {
		var steps []*step
		for _, changed := range statement.Tables {
			t, err := plan.table(changed)
			if err != nil {
				return nil, err
			}
			moves, gaps := t.follow(changed.Changes)
			steps, interrupted = append(steps, &step{statement: i, table: t, moves: moves}), append(interrupted, gaps...)
		}
		// Parents come before their children within a statement, and the whole list is reversed below.
		slices.Reverse(steps)
		plan.steps = append(plan.steps, steps...)
	}
	slices.Reverse(plan.steps)
	for _, p := range interrupted {
		p.oppose("something else changed it between the statements")
	}
	return plan, nil
}

func (p *Plan) find(schema, name string) *table {
	for _, t := range p.tables {
		if t.Schema == schema && t.Name == name {
			return t
		}
	}
	return nil
}

func (p *Plan) table(changed *capture.Table) (*table, error) {
	t := p.find(changed.Schema, changed.Name)
	if t == nil {
		t = &table{Table: new(*changed), byKey: map[capture.Digest]*place{}}
		t.Changes, t.Columns, p.tables = nil, slices.Clone(t.Columns), append(p.tables, t)
	}
	if !slices.EqualFunc(t.Columns, changed.Columns, sameColumn) || !slices.Equal(t.Key, changed.Key) {
		return nil, fmt.Errorf("the columns of %s changed between the statements", t.Label)
	}
	return t, nil
}

// follow takes one statement's changes, and gives their reverses. gaps are the places that the statement
// did not find as the one before had left them.
func (t *table) follow(changes []capture.Change) (moves []*move, gaps []*place) {
	reach := func(row, expected capture.Row) *place {
		key := row.Pick(t.Key)
		digest := key.Digest()
		p := t.byKey[digest]
		if p == nil {
			p = &place{table: t, key: key, was: expected}
			t.places, t.byKey[digest] = append(t.places, p), p
		} else if !t.same(p.left, expected) {
			gaps = append(gaps, p)
		}
		return p
	}
	// A row may take the key that another row of the same statement gives up.
	for _, change := range changes {
		m := &move{Change: capture.Change{Before: change.After, After: change.Before}}
		if moves = append(moves, m); change.Before != nil {
			m.to = reach(change.Before, change.Before)
			m.to.left = nil
		}
	}
	for _, m := range moves {
		if m.Before == nil {
			continue
		}
		m.from = reach(m.Before, nil)
		m.from.left = m.Before
		if m.to != nil && m.to.group() != m.from.group() {
			m.to.group().linked = m.from.group()
		}
	}
	return moves, gaps
}

// differences gives the columns in which two rows differ, leaving out those that the server computes.
func (t *table) differences(a, b capture.Row) (columns []int) {
	for i, c := range t.Columns {
		if !c.Generated && !a[i:i+1].Equal(b[i:i+1]) {
			columns = append(columns, i)
		}
	}
	return columns
}

// same reports whether two rows, either of which may be absent, are alike.
func (t *table) same(a, b capture.Row) bool {
	return (a == nil) == (b == nil) && (a == nil || t.differences(a, b) == nil)
}

func (t *table) names(columns []int) []string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = t.Columns[column].Name
	}
	return names
}

// doing gives the step's moves of one action, without those that are skipped.
func (s *step) doing(action Action) (moves []*move) {
	for _, m := range s.moves {
		if m.action() == action && !m.group().skipped() {
			moves = append(moves, m)
		}
	}
	return moves
}

// doing is step.doing for all of a table's steps.
func (p *Plan) doing(t *table, action Action) (moves []*move) {
	for _, s := range p.steps {
		if s.table == t {
			moves = append(moves, s.doing(action)...)
		}
	}
	return moves
}

// made gives the moves that were made as statements of their own, so that they can be reversed in turn.
// A row's last move ends in the row as it was found afterwards.
func (p *Plan) made() (statements []*capture.Write) {
	last := map[*place]*capture.Change{}
	for i, s := range p.steps {
		if i == 0 || p.steps[i-1].statement != s.statement {
			statements = append(statements, &capture.Write{})
		}
		changed := *s.table.Table
		changed.Changes = make([]capture.Change, 0, len(s.moves))
		for _, m := range s.moves {
			if !m.group().skipped() {
				changed.Changes = append(changed.Changes, m.Change)
				last[m.to] = &changed.Changes[len(changed.Changes)-1]
			}
		}
		if statement := statements[len(statements)-1]; len(changed.Changes) > 0 {
			statement.Tables = append(statement.Tables, &changed)
		}
	}
	for place, change := range last {
		if place != nil && place.found != nil {
			change.After = place.found
		}
	}
	return statements
}
