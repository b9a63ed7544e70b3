package mysql

import "writegate/classify"

// reshapingVerbs change nothing in the catalog copy but the tables that they name.
var reshapingVerbs = setOf("CREATE TABLE", "ALTER TABLE", "DROP TABLE", "TRUNCATE", "CREATE INDEX", "DROP INDEX")

// locate gives a name with its database, neither folded.
func (p *parser) locate(q qualified, function bool) classify.Object {
	name := classify.Object{Schema: p.database, Name: p.name(q.last()), Function: function}
	if q.count > 1 {
		name.Schema = p.name(q.parts[q.count-2])
	}
	return name
}

// clears reports whether the caller has cleared a name, in a client's text, that the catalog lacks.
func (p *parser) clears(q qualified, function bool) bool {
	return !p.stored && p.cleared != nil && p.cleared(p.locate(q, function))
}

// storageOf is the classifier's, but knows the tables that the caller has cleared.
func (p *parser) storageOf(q qualified) classify.Storage {
	k := p.resolve(q)
	if o := p.c.objects; !o.tables[k] && len(o.views[k]) == 0 && !systemDatabases[k.database] && p.clears(q, false) {
		return classify.Transactional
	}
	return p.c.storageOf(k)
}

// noteReshaped lists a table that the statement defines or drops.
func (p *parser) noteReshaped(q qualified) {
	k, o := p.resolve(q), p.c.objects
	p.out.Reshaped = append(p.out.Reshaped, p.locate(q, false))
	// A plain table may take the place of one that had a sequence for a default.
	p.reshapesMore = p.reshapesMore || len(o.views[k]) > 0 || o.storage.of(k) != classify.Transactional || o.sequenceDefaults
}

// finishReshaped marks a statement that changes nothing in the catalog copy but plain tables.
func (p *parser) finishReshaped() {
	if p.kind == classify.Schema && reshapingVerbs[p.out.Verb] && p.traits&classify.Commits != 0 && !p.reshapesMore && !p.renamesTable() {
		p.traits |= classify.OnlyReshapes
	} else {
		p.out.Reshaped = nil
	}
}

// renamesTable spots the clause of ALTER TABLE that gives the table a second name.
func (p *parser) renamesTable() bool {
	if p.out.Verb != "ALTER TABLE" {
		return false
	}
	l, renames := p.c.lexer(p.sql[p.out.Start:p.out.End], classify.Env{Mode: p.mode}), false
	l.charset = p.charset
	for t := l.next(); t.Kind != end; t = l.next() {
		if renames && !t.is("COLUMN", "INDEX", "KEY") {
			return true
		}
		renames = t.is("RENAME")
	}
	return l.fault != nil
}
