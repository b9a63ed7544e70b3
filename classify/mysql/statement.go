package mysql

import (
	"strconv"

	"writegate/classify"
)

// statement judges the statement that starts at the token in hand.
func (p *parser) statement() {
	overridden := p.setStatement()
	p.dispatch()
	if overridden && p.traits&classify.Relexes != 0 {
		// The server puts the overridden variables back, over what the statement set.
		p.after.modeUnknown, p.after.charsetUnknown = true, true
	}
}

func (p *parser) dispatch() {
	if p.query() || p.transactionControl() {
		return
	}
	switch p.tok.Word {
	case "SHOW":
		p.show()
	case "EXPLAIN", "DESCRIBE", "DESC":
		p.explain()
	case "SET":
		p.set()
	case "PREPARE":
		p.prepare()
	case "EXECUTE":
		p.execute()
	case "USE":
		p.verb("USE")
		p.use()
	case "KILL":
		p.kill()
	case "CALL":
		p.callProcedure()
	case "DO":
		p.verb("DO")
		p.scan(frame{}, nil)
	case "HELP":
		p.verb("HELP")
		p.advanceUnlessEnd()
	case "SIGNAL", "RESIGNAL":
		p.verb("SIGNAL")
		p.scan(frame{}, nil)
	case "GET":
		p.verb("GET DIAGNOSTICS")
		p.accept("CURRENT", "STACKED")
		p.expect("DIAGNOSTICS")
		p.traits |= classify.Diagnostic
		p.scan(frame{}, nil)
	case "CHECKSUM":
		p.verb("CHECKSUM TABLE")
		p.expect("TABLE", "TABLES")
		p.scan(frame{from: true, table: true}, nil)
	case "UNLOCK":
		p.verb("UNLOCK TABLE")
		p.traits |= classify.Commits
		p.expect("TABLE", "TABLES", "INSTANCE")
	case "BEGIN", "IF", "CASE", "LOOP", "WHILE", "REPEAT", "FOR":
		p.compound()
	default:
		p.dispatchPair()
	}
}

// dispatchPair handles verbs whose second word may make them something else.
func (p *parser) dispatchPair() {
	switch second := p.peek(1); {
	case p.tok.is("DEALLOCATE", "DROP") && second.Word == "PREPARE":
		p.deallocate()
	case p.tok.Word == "LOAD" && second.is("DATA", "XML"):
		p.load()
	case p.tok.Word == "XA" && second.Word == "RECOVER":
		p.verb("XA RECOVER")
		p.scan(frame{}, nil)
	case p.tok.Word == "ANALYZE" && !p.server.isMySQL() && !second.is("TABLE", "TABLES", "LOCAL", "NO_WRITE_TO_BINLOG"):
		p.explain()
	default:
		p.command()
	}
}

// verb passes a statement's first word. The outermost statement names the whole.
func (p *parser) verb(verb string) {
	if p.out.Verb == "" {
		p.out.Verb = verb
	}
	p.advance()
}

func (p *parser) advanceUnlessEnd() {
	// Only some servers take a dollar quote for one token.
	if p.atEnd() || p.tok.Kind == dollarQuoted {
		p.unexpected()
	}
	p.advance()
}

// query judges a query or a change of rows, if one starts here.
func (p *parser) query() bool {
	switch p.tok.Word {
	case "WITH":
		p.scan(frame{}, func() bool { return p.tok.Word == "DELETE" || p.tok.Word == "UPDATE" && p.prev.Word != "FOR" })
		if !p.atEnd() {
			return p.query()
		}
	case "SELECT", "(", "TABLE", "VALUES":
		p.scan(frame{}, nil)
	case "INSERT", "REPLACE":
		p.insert()
	case "UPDATE":
		p.update()
	case "DELETE":
		p.delete()
	default:
		return false
	}
	if p.out.Verb == "" {
		p.out.Verb = "SELECT"
	}
	return true
}

func (p *parser) use() {
	if p.inBody {
		p.refuse(classify.Forbidden, "USE cannot be prepared; send it directly")
	}
	p.after.database = p.expectName()
	p.traits |= classify.Settings | classify.Relexes
}

func (p *parser) kill() {
	p.verb("KILL")
	alone := p.kind == classify.Read && p.routine == ""
	p.raise(classify.Admin, "stops another session's work")
	p.accept("HARD", "SOFT")
	control := classify.Kill
	if p.tok.Word == "QUERY" {
		control = classify.Cancel
	}
	p.accept("QUERY", "CONNECTION")
	if next := p.peek(1); alone && (next.Kind == end || next.Word == ";") {
		id, err := strconv.ParseUint(p.sql[p.tok.Start:p.tok.End], 10, 64)
		switch {
		case p.tok.Kind == Placeholder:
			p.out.Control, p.out.TargetParam = control, p.params
		case err == nil:
			p.out.Control, p.out.Target = control, id
		}
	}
	if p.atEnd() {
		p.unexpected()
	}
	p.scan(frame{}, nil)
}

func (p *parser) callProcedure() {
	p.verb("CALL")
	name := p.qualifiedName()
	if database := p.resolve(name).database; systemDatabases[database] {
		p.raise(classify.Admin, "calls the server's own procedure "+p.spell(name)+"()")
	}
	p.raise(classify.Unknown, "calls the procedure "+p.spell(name)+"(), which may write")
	p.traits |= classify.Commits | classify.Standalone | runsCode
	p.opaque = true
	p.scan(frame{}, nil)
}

// compound takes one of MariaDB's compound statements.
func (p *parser) compound() {
	if p.server.isMySQL() {
		p.unexpected()
		return
	}
	p.verb("BLOCK")
	p.raise(classify.Admin, "runs a block of code, which can do anything")
	p.traits |= classify.Commits | classify.Standalone
	p.restAsCode()
}

// restAsCode takes the rest of the text into this statement: only the server's grammar can tell
// which semicolon ends a body. A last semicolon stays outside.
func (p *parser) restAsCode() {
	p.traits |= runsCode | classify.Autocommit
	for p.tok.Kind != end && (p.tok.Word != ";" || p.peek(1).Kind != end) {
		p.advance()
	}
}
