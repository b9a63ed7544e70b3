package mysql

import "writegate/classify"

const serializable = "asks for SERIALIZABLE, in which reads lock rows"

// transactionControl judges a statement that begins, marks or ends a transaction, if one starts here.
func (p *parser) transactionControl() bool {
	switch {
	case p.tok.Word == "BEGIN" && p.peek(1).Word != "NOT":
		p.verb("BEGIN")
		p.accept("WORK")
		p.out.Control = classify.Begin
		p.traits |= classify.Commits
	case p.tok.Word == "START" && p.peek(1).Word == "TRANSACTION":
		p.verb("START TRANSACTION")
		p.advance()
		p.out.Control = classify.Begin
		p.traits |= classify.Commits
		if !p.atEnd() {
			p.characteristics()
		}
	case p.tok.Word == "COMMIT":
		p.verb("COMMIT")
		p.accept("WORK")
		p.completion(classify.Commit)
	case p.tok.Word == "ROLLBACK":
		p.verb("ROLLBACK")
		p.accept("WORK")
		if !p.accept("TO") {
			p.completion(classify.Rollback)
			break
		}
		if p.peek(1).isName() {
			p.expect("SAVEPOINT")
		}
		p.savepoint(classify.RollbackTo)
	case p.tok.Word == "SAVEPOINT":
		p.verb("SAVEPOINT")
		p.savepoint(classify.Savepoint)
	case p.tok.Word == "RELEASE":
		p.verb("RELEASE")
		p.expect("SAVEPOINT")
		p.savepoint(classify.Release)
	default:
		return false
	}
	return true
}

func (p *parser) savepoint(control classify.Control) {
	p.out.Control, p.out.Name = control, fold(p.expectName())
}

// completion passes the end of COMMIT or ROLLBACK. After RELEASE the server closes the session.
func (p *parser) completion(control classify.Control) {
	p.out.Control = control
	if p.accept("AND") {
		if !p.accept("NO") {
			p.traits |= classify.Chain
		}
		p.expect("CHAIN")
	}
	if p.accept("NO") {
		p.expect("RELEASE")
	} else {
		p.accept("RELEASE")
	}
}

// characteristics passes the options of START TRANSACTION or SET TRANSACTION.
func (p *parser) characteristics() {
	for more := true; more; more = p.accept(",") {
		switch {
		case p.accept("WITH"):
			p.expect("CONSISTENT")
			p.expect("SNAPSHOT")
		case p.accept("ISOLATION"):
			p.expect("LEVEL")
			p.isolationLevel()
		default:
			p.expect("READ")
			p.accessMode()
		}
	}
}

func (p *parser) isolationLevel() {
	switch {
	case p.accept("SERIALIZABLE"):
		p.raise(classify.Edit, serializable)
	case p.accept("REPEATABLE"):
		p.expect("READ")
	default:
		p.expect("READ")
		p.expect("COMMITTED", "UNCOMMITTED")
	}
}

func (p *parser) accessMode() {
	access := classify.ReadOnly
	if p.tok.Word == "WRITE" {
		access, p.write = classify.ReadWrite, p.tok
	}
	// Guarded rewrites one WRITE, so a second may not pass.
	if p.out.Access == classify.ReadWrite || p.out.Access == classify.ReadOnly && access == classify.ReadWrite {
		p.malformed("the access mode is given twice")
	}
	p.out.Access = access
	p.expect("ONLY", "WRITE")
}
