package mysql

import (
	"regexp"
	"slices"

	"writegate/classify"
)

// Bounds on what is remembered of one statement. Every table is judged, however many there are.
const (
	maxListedTables = 64
	maxCTEs         = 10_000
)

var (
	// systemDatabases hold the server's own tables, which only an admin writes.
	systemDatabases = setOf("mysql", "performance_schema", "sys", "information_schema")
	// secretTables are those in the database mysql that hold passwords, or statements that do.
	secretTables = setOf("user", "global_priv", "password_history", "servers", "slave_master_info",
		"general_log", "slow_log", "spider_tables", "spider_link_mon_servers", "spider_xa_member")
	// numberTable matches the tables that MariaDB makes up in every database.
	numberTable = regexp.MustCompile(`^seq_\d+_to_\d+(_step_\d+)?$`)
)

// tableState is what a statement has said of its tables.
type tableState struct {
	tables []tableUse
	ctes   map[string]bool
	// filtering is set in the WHERE of an UPDATE or DELETE, and filtered once that names a column.
	filtering, filtered bool
	// viewed says that it names a view.
	viewed bool
}

type tableUse struct {
	spelled string
	// label is the folded alias or name by which the statement refers to the table.
	label   string
	target  bool
	storage classify.Storage
}

// declare notes a common table expression. Its scope is not followed: a view of the same name is
// judged all the same, and the name only stops being reported as missing.
func (p *parser) declare(name qualified) {
	if p.ctes == nil {
		p.ctes = map[string]bool{}
	}
	if len(p.ctes) < maxCTEs {
		p.ctes[fold(p.name(name.last()))] = true
	}
	if p.tok.Word == "(" {
		p.call(name, true)
	}
}

// table judges a table whose rows are read or written. The token in hand follows its name.
func (p *parser) table(name qualified, target bool) {
	k := p.resolve(name)
	found := p.reach(k)
	if name.count == 1 && p.ctes[k.name] {
		return
	}
	if !found && (!p.server.MariaDB || !numberTable.MatchString(k.name)) && !p.clears(name, false) {
		p.lacks("the table " + p.spell(name))
	}
	if target && p.writes && p.c.isSystem(k) {
		p.raise(classify.Admin, "writes to the system table "+p.spell(name))
	}
	if p.stored {
		p.bases |= p.c.storageOf(k)
		p.reached = classify.Reach(p.reached, p.spell(name))
	}
	if p.stored || target && p.writes {
		for _, v := range p.c.objects.views[k] {
			p.reached = classify.Reach(p.reached, p.c.judgeView(v).reached...)
		}
	}
	p.list(name, target)
}

// lacks notes a name that the catalog does not have. In a client's text the server will say if it
// is wrong. In a definition it may be something that only the definer can see.
func (p *parser) lacks(what string) {
	p.missing = true
	if p.stored {
		p.raise(classify.Unknown, "uses "+what+", which the proxy's account cannot see")
	}
}

// reach judges reading from a table or view, and reports whether there is one.
func (p *parser) reach(k key) bool {
	if k == accountTable && p.listsAccounts() {
		return true
	}
	if k.database == "mysql" && secretTables[k.name] {
		p.raise(classify.Admin, "reads mysql."+k.name+", which holds passwords")
	}
	if k.database == "information_schema" && describingTables[k.name] {
		p.describesEveryView()
	}
	p.system = p.system || systemDatabases[k.database]
	views := p.c.objects.views[k]
	p.viewed = p.viewed || len(views) > 0
	for _, v := range views {
		if inner := p.c.judgeView(v); inner.kind == classify.Read {
			p.absorb(inner, "")
		} else {
			p.absorb(inner, "reads the view "+v.Name)
		}
	}
	return len(views) > 0 || p.c.objects.tables[k] || systemDatabases[k.database] && k.database != "sys"
}

func (p *parser) list(name qualified, target bool) {
	if len(p.tables) == maxListedTables {
		if target {
			p.written |= classify.UnknownStorage
		}
		return
	}
	label := name.last()
	switch {
	case !target:
	case p.tok.Word == "AS" && p.peek(1).isName():
		label = p.peek(1)
	case p.tok.isName():
		label = p.tok
	}
	p.tables = append(p.tables, tableUse{p.spell(name), fold(p.name(label)), target, p.storageOf(name)})
}

// tableNames gives each table once, targets first.
func (p *parser) tableNames() (names []string) {
	for _, target := range []bool{true, false} {
		for _, use := range p.tables {
			if use.target == target && !slices.Contains(names, use.spelled) {
				names = append(names, use.spelled)
			}
		}
	}
	return names
}

// column looks at a name that is neither a table nor a call. before and before2 came before it.
func (p *parser) column(f *frame, name qualified, before, before2 Token) {
	alias := before.Word == "AS" || before.isName() || before.closesOperand()
	if f.from && !alias && name.count < 3 {
		// Should the grammar allow a table where the scanner expects none, it is judged anyway.
		p.reach(p.resolve(name))
	}
	if p.writes && !f.nested {
		p.checkStrayWord(f, name, before)
	}
	if !p.filtering || alias || p.tok.Kind == String || before.is("COLLATE", "USING", "IS", "SET") ||
		before.Word == "NOT" && before2.Word == "IS" {
		return
	}
	if f.nested {
		// In a subquery, only a column of the statement's own tables can narrow it.
		if name.count > 1 && !p.filtered {
			label := fold(p.name(name.parts[name.count-2]))
			p.filtered = slices.ContainsFunc(p.tables, func(use tableUse) bool { return use.target && use.label == label })
		}
		return
	}
	unit := before.Word == "(" && before2.is("EXTRACT", "GET_FORMAT", "TIMESTAMPADD", "TIMESTAMPDIFF")
	castType := before.Word == "," && name.bare().is("SIGNED", "DATE", "DATETIME", "TIME", "JSON", "NCHAR", "YEAR")
	introducer := p.tok.Kind == Number
	p.filtered = p.filtered || !unit && !castType && !introducer && !name.bare().is("END", "ESCAPE", "SOUNDS", "MEMBER")
}

// checkStrayWord fails on a misspelled keyword in a write, as in SET a = 1 WHER id = 2.
func (p *parser) checkStrayWord(f *frame, name qualified, before Token) {
	infix := []string{"END", "ESCAPE", "MEMBER", "SOUNDS", "OF", "RETURNING", "SYSTEM_TIME", "PORTION", "TIMESTAMP", "TRANSACTION"}
	if len(p.frames) > 1 || !p.tok.isName() || p.tok.is(infix...) || name.bare().is(infix...) {
		return
	}
	if before.isValue() || f.target && before.isName() {
		p.unexpected()
	}
}
