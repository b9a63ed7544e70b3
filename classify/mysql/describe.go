package mysql

import "writegate/classify"

// MariaDB may run a view's functions just to describe it, when a column's type depends on an
// argument's value, as in ROUND(total, f()). A view is eager if it both calls a built-in and reaches
// code that is not proven harmless, or if it reads an eager view. Describing one is a read that only
// a read-only transaction makes safe.

// describingTables are those of information_schema that open views.
var describingTables = setOf("columns", "tables", "views")

// sizingWords are the reserved words that name built-ins which may evaluate an argument early.
var sizingWords = setOf("LEFT", "RIGHT", "REPEAT", "INSERT", "REPLACE", "CHAR", "CONVERT", "IF", "INTERVAL", "LIKE")

// describesEveryView notes a statement that may open any view.
func (p *parser) describesEveryView() {
	if len(p.c.objects.eagerNames) > 0 {
		p.traits |= classify.Unfenced
	}
}

// describes notes a name in DESCRIBE or SHOW. Its database may come later, so any view of that name counts.
func (p *parser) describes(name qualified) {
	if p.c.objects.eagerNames[fold(p.name(name.last()))] {
		p.traits |= classify.Unfenced
	}
}
