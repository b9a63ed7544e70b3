package mysql

import (
	"strings"

	"writegate/classify"
)

// synonyms gives the spelling that statements.txt uses.
var synonyms = map[string]string{"TABLES": "TABLE", "SCHEMA": "DATABASE", "SLAVE": "REPLICA", "ALL": "REPLICA",
	"GROUP_REPLICATION": "REPLICA", "MASTER": "REPLICATION"}

// foreignEngines keep a table's rows in files or servers that its definition names.
var foreignEngines = setOf("connect", "federated", "federatedx", "spider", "s3", "sphinx", "oqgraph")

// command judges a statement of statements.txt. Any other is a syntax error.
func (p *parser) command() {
	first := p.tok
	p.ddl, p.loose = true, true
	p.advance()
	temporary := false
	if first.is("CREATE", "ALTER", "DROP") {
		temporary = p.modifiers()
	}
	if first.is("ANALYZE", "OPTIMIZE", "REPAIR", "FLUSH") {
		p.accept("LOCAL", "NO_WRITE_TO_BINLOG")
	}
	object := p.tok.Word
	if same, ok := synonyms[object]; ok {
		object = same
	}
	c := commands[first.Word+" "+object]
	if c != nil {
		p.advance()
	} else if c = commands[first.Word]; c == nil {
		p.unheardOf = first.Kind == Word && p.fault == nil
		p.tok = p.syntaxError(first.Start, "no statement starts with these words")
		return
	}
	p.out.Verb = c.verb
	if c.kind >= p.kind {
		p.kind, p.reason, p.advice = c.kind, c.reason, ""
	}
	if c.commits && !temporary {
		p.traits |= classify.Commits
	}
	p.operand(c)
}

// modifiers passes the words between CREATE, ALTER or DROP and the type of object.
func (p *parser) modifiers() (temporary bool) {
	for {
		switch {
		case p.accept("TEMPORARY"):
			temporary = true
		case p.accept("OR", "REPLACE", "UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR", "ONLINE", "OFFLINE", "IGNORE",
			"AGGREGATE", "UNDO", "GLOBAL", "EXTERNAL", "JSON", "RELATIONAL", "DUALITY", "MATERIALIZED"):
		case p.accept("ALGORITHM", "SQL"):
			p.expect("=", "SECURITY")
			p.advanceUnlessEnd()
		case p.accept("DEFINER"):
			p.expect("=")
			if !p.tok.is("CURRENT_USER", "CURRENT_ROLE") {
				p.raise(classify.Admin, "defines an object that runs with a chosen account's rights")
			}
			p.advanceUnlessEnd()
			p.skip("(", ")")
			if p.tok.Kind == Variable {
				p.advance()
			}
		default:
			return temporary
		}
	}
}

// operand passes what follows a command's verb.
func (p *parser) operand(c *command) {
	p.skip("IF", "NOT", "EXISTS", "TABLE")
	switch c.operand {
	case "body":
		p.restAsCode()
	case "table":
		p.changedTable()
		if p.atEnd() && (c.verb == "CREATE TABLE" || strings.HasSuffix(c.verb, " VIEW")) {
			p.unexpected()
		}
	case "tables":
		p.changedTables(c.verb == "FLUSH TABLE")
	case "other":
		if p.atEnd() {
			p.unexpected()
		}
	case "index":
		p.scan(frame{}, p.until("ON"))
		p.expect("ON")
		p.changedTable()
	case "database":
		database := p.database
		if p.tok.isName() {
			database = p.name(p.tok)
		} else if c.verb != "ALTER DATABASE" {
			p.unexpected()
		}
		p.checkDatabase(fold(database))
		// Dropping the current database leaves the session without one.
		p.traits |= classify.Relexes | classify.Settings
	}
	p.checkDatabase(fold(p.database))
	p.scan(frame{}, nil)
}

func (p *parser) checkDatabase(database string) {
	if systemDatabases[database] {
		p.raise(classify.Admin, "changes the server's own database "+database)
	}
}

// changedTable passes a table that is defined, dropped or locked. A view's query does not run.
func (p *parser) changedTable() {
	p.accept(".")
	name := p.qualifiedName()
	k := p.resolve(name)
	p.checkDatabase(k.database)
	if p.out.Verb == "RENAME TABLE" {
		// The rest of the text can read a view under its new name, which the catalog lacks.
		for _, v := range p.c.objects.views[k] {
			inner := p.c.judgeView(v)
			p.raise(inner.kind, "renames the view "+v.Name+", which "+inner.cause)
		}
	}
	p.noteReshaped(name)
	p.list(name, true)
}

func (p *parser) changedTables(optional bool) {
	if optional && !p.tok.isName() {
		return
	}
	for more := true; more; more = p.accept(",", "TO") {
		p.changedTable()
		p.scan(frame{}, p.until(",", "TO", "ON"))
	}
}

// definitionWord looks at a name in a definition for what reaches beyond the database.
func (p *parser) definitionWord(name qualified) {
	if name.count > 1 {
		p.checkDatabase(fold(p.name(name.parts[0])))
	}
	value := p.tok
	if value.Word == "=" {
		value = p.peek(1)
	}
	switch word := name.bare(); {
	case word.is("DIRECTORY", "CONNECTION") && value.Kind == String,
		word.Word == "ENGINE" && foreignEngines[fold(p.name(value))]:
		p.raise(classify.Admin, "defines a table on the server's files or on another server")
	}
}
