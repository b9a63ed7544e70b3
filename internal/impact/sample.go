package impact

import (
	"errors"
	"fmt"
	"slices"

	"writegate/internal/activity"
	"writegate/internal/engine"
)

const (
	sampleRows    = 5
	sampleColumns = 12
	// maxValueBytes bounds an expression that a sample computes.
	maxValueBytes = 16 << 10
)

// slot is one cell of a sample row: a value to read, or a text to show in its place.
type slot struct {
	value code
	text  *string
	// assigned marks a value that the write computes.
	assigned bool
}

// layout is a sample before it is read.
type layout struct {
	columns []string
	// before and after have a slot for each column, or none.
	before, after []slot
}

func (l layout) values() (values []code) {
	for _, s := range slices.Concat(l.before, l.after) {
		if s.text == nil {
			values = append(values, s.value)
		}
	}
	return append(values, raw("1"))
}

// fill takes a row of the layout's values.
func (l layout) fill(row []*string) activity.Change {
	cells := func(slots []slot) (cells []*string) {
		for _, s := range slots {
			cell := s.text
			if cell == nil {
				cell, row = row[0], row[1:]
			}
			cells = append(cells, cell)
		}
		return cells
	}
	change := activity.Change{Before: cells(l.before), After: cells(l.after)}
	for i := range min(len(l.before), len(l.after)) {
		if l.after[i].assigned {
			change.Before[i], change.After[i] = fromDifference(change.Before[i], change.After[i])
		}
	}
	for _, side := range [][]*string{change.Before, change.After} {
		for i, cell := range side {
			side[i] = shorten(cell)
		}
	}
	return change
}

// sample adds a few rows. If their new values cannot be computed, it shows the rows without them.
func (p *preview) sample(s *selection, f *finding) {
	if p.sampled++; p.sampled > maxSampled || p.Request.Parts[p.part].Verdict.Masked != "" {
		return
	}
	read := p.sampleSelection
	if s.rows != nil {
		read = p.sampleValues
	}
	sample, err := read(s, true)
	if err != nil && !errors.Is(err, errTimeUp) && s.verb != onDelete {
		f.say("The new values could not be computed: " + explain(err) + ".")
		sample, err = read(s, false)
	}
	switch {
	case err != nil:
		f.say("There is no sample: " + explain(err) + ".")
	case len(sample.Columns) > 0 && len(sample.Rows) > 0:
		f.Sample, sample.OmittedColumns = sample, max(0, len(s.target.columns)-len(sample.Columns))
		if s.verb != onDelete && slices.ContainsFunc(s.target.triggers, func(t trigger) bool {
			return t.eachRow && t.timing == "BEFORE" && s.target.action(s.write).fires(t)
		}) {
			f.say("A trigger may alter the new values.")
		}
	}
}

// newValue is the slot for a value that the write would store.
func (p *preview) newValue(set assignment, c column, s *selection, evaluate bool) slot {
	switch {
	case evaluate && !set.opaque && set.value.size() <= maxValueBytes && p.evaluable(set.value, s.with, s.from):
		return slot{value: p.dialect.cell(p.dialect.stored(set.value, c), c), assigned: true}
	case len(set.value) == 0 || set.value[0].kind == composed && len(set.value) == 1:
		return slot{text: new("(not evaluated)")}
	}
	return slot{text: new(fmt.Sprintf("(not evaluated: %.*s)", cellLength/2, set.value))}
}

func (p *preview) layOut(s *selection, evaluate bool) (l layout) {
	if s.verb == onInsert {
		return p.layOutInsert(s, s.values, evaluate)
	}
	t := s.target
	sets := p.dialect.assigned(t.sets, t)
	last := func(c column) int {
		for i, set := range slices.Backward(sets) {
			if named, _ := t.column(set.column); named.name == c.name {
				return i
			}
		}
		return -1
	}
	// The key comes first, or else the first few columns, to tell which rows these are.
	columns := slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return !c.key })
	keyless := len(columns) == 0
	for i, c := range t.columns {
		if !c.key && (s.verb == onDelete || last(c) >= 0 || keyless && i < 3) {
			columns = append(columns, c)
		}
	}
	for _, c := range columns[:min(len(columns), sampleColumns)] {
		old := slot{value: p.dialect.cell(p.column(t, c.name), c)}
		l.columns, l.before = append(l.columns, c.name), append(l.before, old)
		if i := last(c); i >= 0 {
			l.after = append(l.after, p.newValue(sets[i], c, s, evaluate))
		} else if s.verb == onUpdate {
			l.after = append(l.after, old)
		}
	}
	return l
}

func (p *preview) layOutInsert(s *selection, values []assignment, evaluate bool) (l layout) {
	columns := s.inserted()
	for i, c := range columns[:min(len(columns), len(values), sampleColumns)] {
		l.columns, l.after = append(l.columns, c.name), append(l.after, p.newValue(values[i], c, s, evaluate))
	}
	return l
}

func (p *preview) sampleSelection(s *selection, evaluate bool) (*activity.Sample, error) {
	l := p.layOut(s, evaluate)
	values := append(l.values(), s.key...)
	// A join may repeat a row, so it reads more and keeps each row's first appearance.
	limit := sampleRows
	if s.joined {
		limit *= 20
	} else if len(s.limit) > 0 {
		limit = int(min(s.matched, sampleRows))
	}
	result, err := p.send(p.current(), p.rows, compose("% % % LIMIT %",
		s.with, s.selecting(labelled(values), s.shown), clause("ORDER BY", s.order), number(limit)))
	if err != nil {
		return nil, err
	}
	sample := &activity.Sample{Columns: l.columns}
	var seen [][]string
	for i, row := range texts(result) {
		key := row[len(row)-len(s.key):]
		if len(sample.Rows) == sampleRows ||
			len(key) > 0 && slices.ContainsFunc(seen, func(other []string) bool { return slices.Equal(key, other) }) {
			continue
		}
		seen, sample.Rows = append(seen, key), append(sample.Rows, l.fill(result.Rows[i]))
	}
	return sample, nil
}

func (p *preview) sampleValues(s *selection, evaluate bool) (*activity.Sample, error) {
	sample := &activity.Sample{}
	for _, row := range s.rows[:min(len(s.rows), sampleRows)] {
		values := make([]assignment, len(row))
		for i, value := range row {
			values[i].value = value
		}
		l := p.layOutInsert(s, values, evaluate)
		result := &engine.Table{Rows: [][]*string{nil}}
		if values := l.values(); len(values) > 1 {
			var err error
			if result, err = p.send(p.current(), p.rows, compose("% SELECT % LIMIT 1", s.with, labelled(values))); err != nil {
				return nil, err
			}
		}
		if len(result.Rows) != 1 || sample.Columns != nil && len(l.columns) != len(sample.Columns) {
			return nil, errUnreadable
		}
		sample.Columns, sample.Rows = l.columns, append(sample.Rows, l.fill(result.Rows[0]))
	}
	return sample, nil
}

// labelled names each value, so that none hides a column from ORDER BY.
func labelled(values []code) code {
	columns := make([]code, len(values))
	for i, value := range values {
		columns[i] = compose("% AS writegate_cell_"+fmt.Sprint(i), value)
	}
	return join(columns, ",")
}
