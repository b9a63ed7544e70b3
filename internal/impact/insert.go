package impact

import "slices"

func (w *write) parseInsert(c code) {
	w.verb = onInsert
	name, c := c.skip("into").qualified()
	if name == nil {
		return
	}
	w.tables = []reference{{name: name, alias: name}}
	if c.starts("as") {
		c = c.from(2)
	}
	if c.starts("partition") {
		_, c = c[1:].group()
	}
	if c.starts("(") && !c.isQuery() {
		var columns code
		columns, c = c.group()
		for _, column := range columns.list() {
			w.columns = append(w.columns, column.at(0).name)
		}
	}
	if c.starts("overriding") {
		c = c.from(3)
	}
	source, rest := c.cutAt(func(i int) bool {
		return c[i].is("returning") || c[i:].starts("on", "duplicate", "key") ||
			c[i:].starts("on", "conflict") && c.at(i+2).is("(", "on", "do")
	})
	w.parseRows(source)
	if rest.starts("on") {
		w.parseConflict(rest)
	}
}

func (w *write) parseRows(source code) {
	switch {
	case source.starts("default", "values"):
		w.rows = [][]code{nil}
	case source.starts("set"):
		sets, _ := source[1:].cut("as")
		w.rows = [][]code{nil}
		for _, set := range parseAssignments(sets) {
			w.columns, w.rows[0] = append(w.columns, set.column), append(w.rows[0], set.value)
		}
	case source.at(0).is("values", "value"):
		list, _ := source[1:].cut("as")
		for _, item := range list.list() {
			row, rest := item.skip("row").group()
			if len(rest) > 0 { // ORDER BY, LIMIT or UNION makes it a query
				w.rows, w.query = nil, source
				return
			}
			w.rows = append(w.rows, row.list())
		}
	default:
		w.query = source
	}
}

// parseConflict reads an upsert. PostgreSQL's unconditional DO UPDATE reports every row once.
func (w *write) parseConflict(c code) {
	c, _ = c.cut("returning")
	_, update := c.cut("update")
	sets, condition := update.from(1).cut("where")
	if update != nil {
		w.events |= onUpdate
		w.sets = slices.DeleteFunc(parseAssignments(sets.skip("set")), assignment.keepsValue)
	}
	switch {
	case c.starts("on", "duplicate"):
		w.doubt("A row that exists already is updated instead, and counts twice or not at all.")
	case update == nil || condition != nil:
		w.doubt("Rows that exist already may be skipped, so the count is the most that can be written.")
	}
}

// keepsValue spots id = id and id = LAST_INSERT_ID(id), with which an upsert leaves a row as it is.
func (a assignment) keepsValue() bool {
	value := a.value
	if value.starts("last_insert_id", "(") && len(value) == 4 {
		value = value[2:3]
	}
	return len(value) == 1 && value[0].isName() && value[0].name == a.column
}

// expandSets makes a query of a lone VALUES row that calls a set-returning function.
func (p *preview) expandSets(w *write) error {
	if len(w.rows) != 1 || !p.dialect.vocabulary().setsInValues {
		return nil
	}
	r, err := p.reachOf(join(w.rows[0], ","), false)
	if r.returnsSet {
		w.rows, w.query = nil, selectOf(w.rows[0], nil)
	}
	return err
}

// selectOf is a SELECT that can be cut as the client's own can.
func selectOf(items []code, rest code) code {
	query := code{{kind: keyword, text: "SELECT", name: "select"}}
	for i, item := range items {
		if i > 0 {
			query = append(query, token{text: ","})
		}
		query = append(query, compose("%", item)...)
	}
	return append(query, compose("%", rest)...)
}

// chooseQuery puts NULL for each column of an INSERT's query that a read may not compute, and gives
// the part of the statement that decides how many rows there are.
func (p *preview) chooseQuery(s *selection, f *finding) (deciding code, err error) {
	with, main := s.query.cut("select")
	list, rest := main.from(1).cut("from", "where", "order", "limit")
	_, shaped := main.cut("distinct", "distinctrow", "group", "having", "union", "intersect", "except")
	r, err := p.reachOf(list, false)
	if err != nil {
		return nil, err
	}
	if main == nil || shaped != nil || len(with) > 0 && !with.starts("with") {
		return compose("% %", s.with, s.query), nil
	}
	deciding = compose("% % %", s.with, with, rest)
	if r.returnsSet {
		deciding = compose("% %", deciding, list)
	}
	context := func(items []code) code { return append(slices.Clip(with), selectOf(items, rest)...) }
	items := list.list()
	_, _, refused := p.vet(compose("% SELECT 1 FROM (%) AS writegate_rows", s.with, s.query))
	if refused == nil && r.effect == "" && r.volatile == "" || len(items) > maxMasked {
		return deciding, nil
	}
	for i, item := range items {
		s.values = append(s.values, assignment{value: numbered(i)})
		if !item.has("(") && !item.has("default") && !item.has("next", "value") && !item.has(":=") {
			continue
		}
		own, err := p.reachOf(item, false)
		_, _, refused := p.vet(compose("% SELECT 1 FROM (%) AS writegate_rows", s.with, context(items[i:i+1])))
		if err != nil || refused != nil || own.effect != "" || own.volatile != "" && !own.returnsSet {
			s.values[i] = assignment{value: item, opaque: true}
		}
		if err != nil || refused != nil || own.effect != "" {
			items[i] = raw("NULL")
			if !isSequenceCall(item) {
				f.doubt("The query was counted without a column that may write, which could change the count.")
			}
		}
	}
	s.query = context(items)
	return deciding, nil
}

// maxMasked bounds the columns of an INSERT's query that are judged one by one.
const maxMasked = 100

func isSequenceCall(item code) bool {
	item, _ = item.cut("as")
	arguments, rest := item.from(1).group()
	return item.starts("nextval") && len(arguments) == 1 && len(rest) == 0 ||
		item.starts("next", "value", "for") && !item.has("(")
}

// deriveQuery makes an INSERT's query the selection's one table.
func (p *preview) deriveQuery(s *selection) error {
	from, width, err := p.dialect.derive(s.write, len(s.inserted()))
	s.from = from
	if len(s.values) != width { // nothing was left out, or a * hides which column was
		known := s.values == nil
		s.values = make([]assignment, width)
		for i := range s.values {
			if s.values[i].opaque = !known; known {
				s.values[i].value = numbered(i)
			}
		}
	}
	return err
}

// inserted lists the columns that an INSERT may give values for, in order.
func (s *selection) inserted() []column {
	if s.columns == nil {
		return slices.DeleteFunc(slices.Clone(s.target.columns), func(c column) bool { return c.hidden })
	}
	columns := make([]column, len(s.columns))
	for i, name := range s.columns {
		columns[i], _ = s.target.column(name)
	}
	return columns
}
