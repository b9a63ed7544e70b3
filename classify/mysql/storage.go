package mysql

import (
	"slices"
	"strings"
	"unicode"

	"writegate/classify"
)

// Trigger is the body of a trigger on a table.
type Trigger struct {
	Table
	Body string
}

// IsSystem reports whether a table is one of the server's own.
func (t Table) IsSystem() bool { return systemDatabases[fold(t.Database)] }

// storage knows which tables cannot roll back, and what may write to one. Bodies are searched for
// names and not parsed, which errs towards "may".
type storage struct {
	// tables has the tables that are more than Transactional, by their engine or their triggers.
	tables map[key]classify.Storage
	// functions may write to a table that cannot roll back.
	functions map[key]bool
	// mixed says that some table of a user's cannot roll back.
	mixed bool
}

// storedCode is a definition, as the set of its words.
type storedCode struct {
	owner key
	words map[string]bool
	// reaches records that it names something which cannot roll back.
	reaches func()
}

func wordsOf(text string) []string {
	return strings.FieldsFunc(fold(text), func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func (c *storedCode) mentions(name string) bool {
	return !slices.ContainsFunc(wordsOf(name), func(word string) bool { return !c.words[word] })
}

func (c *storedCode) writes() bool {
	return slices.ContainsFunc([]string{"insert", "update", "delete", "replace", "call"}, c.mentions)
}

// names reports whether the code may name an object. A procedure that it calls may name any.
func (c *storedCode) names(k key) bool {
	return (k.database == c.owner.database || c.mentions(k.database)) && (c.words["call"] || c.mentions(k.name))
}

func newStorage(catalog *Catalog) *storage {
	s := &storage{tables: map[key]classify.Storage{}, functions: map[key]bool{}}
	var lasting []key
	for _, t := range catalog.NonTransactional {
		k := keyOf(t.Database, t.Name)
		s.tables[k] = classify.NonTransactional
		if !t.IsSystem() {
			lasting = append(lasting, k)
		}
	}
	if s.mixed = len(lasting) > 0; !s.mixed {
		return s
	}
	var unreached []*storedCode
	add := func(owner key, text string, reaches func()) *storedCode {
		code := &storedCode{owner: owner, words: setOf(wordsOf(text)...), reaches: reaches}
		unreached = append(unreached, code)
		return code
	}
	for _, t := range catalog.Triggers {
		k := keyOf(t.Database, t.Name)
		code := add(k, t.Body, func() { s.tables[k] = s.of(k) | classify.NonTransactional })
		if s.of(k) == classify.NonTransactional && code.writes() {
			s.tables[k] |= classify.UnknownStorage
		}
	}
	for _, f := range catalog.Functions {
		k := keyOf(f.Database, f.Name)
		add(k, f.Definition, func() { s.functions[k] = true })
	}
	for _, v := range catalog.Views {
		add(keyOf(v.Database, v.Name), v.Definition, func() {})
	}
	for i := 0; i < len(lasting); i++ {
		unreached = slices.DeleteFunc(unreached, func(code *storedCode) bool {
			if !code.names(lasting[i]) {
				return false
			}
			code.reaches()
			lasting = append(lasting, code.owner)
			return true
		})
	}
	return s
}

func (s *storage) of(table key) classify.Storage {
	if kinds, ok := s.tables[table]; ok {
		return kinds
	}
	return classify.Transactional
}

// storageOf gives the kinds of table that a write to a table or view may change.
func (c *Classifier) storageOf(k key) (kinds classify.Storage) {
	for _, v := range c.objects.views[k] {
		kinds |= c.judgeView(v).bases
		if v.Definition == "" {
			kinds |= classify.UnknownStorage
		}
	}
	if c.objects.tables[k] {
		kinds |= c.objects.storage.of(k)
	}
	if kinds == 0 {
		return classify.UnknownStorage
	}
	return kinds
}

// finishStorage completes what the statement in hand says of tables and stored code.
func (p *parser) finishStorage() {
	for _, use := range p.tables {
		if use.target && p.writes {
			p.written |= use.storage
		}
	}
	p.out.StoredCode, p.out.Storage = p.storedCode || p.viewed || p.routine != "", p.written
	if p.kind != classify.Read {
		return
	}
	p.out.Storage = 0
	if p.out.StoredCode && p.c.objects.storage.mixed {
		p.out.Storage = classify.UnknownStorage
	}
}
