package model

import (
	"slices"
	"strings"

	"writegate/classify"
)

// transaction is a client's own account of its session, made from its replies alone by the rules of
// a direct connection. It shares no code with the proxy's.
type transaction struct {
	dialect classify.Dialect
	inBlock bool
	// troubled says that a statement of the block has failed.
	troubled bool
	// open is the uncommitted writes, oldest first.
	open       []*write
	savepoints []mark
	// opaque says that the transaction has run a statement that may commit unseen.
	opaque bool
}

// mark is a savepoint, which was made when so many writes were open.
type mark struct {
	name   string
	writes int
}

func (tx *transaction) savepointNames() (names []string) {
	for _, m := range tx.savepoints {
		names = append(names, m.name)
	}
	return names
}

// learn takes in the reply to a batch.
func (tx *transaction) learn(b batch, r reply) {
	for i, tag := range r.tags {
		tx.succeed(b[i], tag)
	}
	rest := b[len(r.tags):]
	switch {
	case r.failure != "":
		tx.fail(rest, r)
	case r.lost:
		tx.lose(rest)
	case !tx.inBlock:
		tx.end(stands)
	}
}

func (tx *transaction) succeed(s statement, tag string) {
	isMySQL := tx.dialect == classify.MySQL
	switch s.verb {
	case writes:
		s.write.succeeded = true
		tx.add(s.write)
		switch {
		case s.write.commits, isMySQL && !tx.inBlock:
			tx.end(stands)
		case s.write.irreversible:
			s.write.belief, tx.open = stands, tx.open[:len(tx.open)-1]
		}
	case begin:
		if isMySQL {
			tx.end(stands)
		}
		tx.inBlock = true
	case commit:
		if tag == "ROLLBACK" {
			tx.end(gone)
		} else {
			tx.end(stands)
		}
	case rollback:
		tx.end(gone)
	case savepoint:
		if isMySQL { // MySQL forgets an older savepoint of the same name. PostgreSQL only hides it.
			tx.savepoints = slices.DeleteFunc(tx.savepoints, func(m mark) bool { return m.name == s.savepoint })
		}
		tx.savepoints = append(tx.savepoints, mark{s.savepoint, len(tx.open)})
	case rollbackTo, release:
		tx.returnTo(s)
	case reads:
	}
}

func (tx *transaction) add(w *write) {
	w.belief, tx.open = uncommitted, append(tx.open, w)
	// PostgreSQL lets no procedure commit inside a block.
	tx.opaque = tx.opaque || w.irreversible || w.call && (tx.dialect == classify.MySQL || !tx.inBlock)
	if tx.opaque {
		for _, w := range tx.open {
			w.mayBeUnknown = true
		}
	}
}

func (tx *transaction) returnTo(s statement) {
	for i, m := range slices.Backward(tx.savepoints) {
		if m.name != s.savepoint {
			continue
		}
		if s.verb == release {
			tx.savepoints = tx.savepoints[:i]
			return
		}
		settle(tx.open[m.writes:], gone)
		tx.open, tx.savepoints, tx.troubled = tx.open[:m.writes], tx.savepoints[:i+1], false
		return
	}
}

// fail takes in an error. rest starts with the statement that got it, and is empty if the commit at
// the end of the batch did.
func (tx *transaction) fail(rest batch, r reply) {
	if strings.Contains(r.failure, "not known") || strings.Contains(r.failure, "may stand") {
		tx.doubt(rest)
		rest = nil
	}
	if len(rest) > 0 && rest[0].write != nil {
		w := rest[0].write
		w.failed = true
		tx.add(w)
		commits := w.commits && (tx.dialect == classify.MySQL || !tx.inBlock)
		if w.permitted && (commits || w.irreversible) && !strings.Contains(r.failure, "rolled back") {
			tx.doubt(nil)
		} else {
			tx.open = tx.open[:len(tx.open)-1]
		}
	}
	settle(rest.writes(), gone)
	if r.inBlock != nil {
		tx.inBlock = *r.inBlock
	}
	tx.troubled = true
	switch {
	case r.lost || !tx.inBlock:
		tx.end(gone)
	case r.aborted:
		kept := 0
		if len(tx.savepoints) > 0 {
			kept = tx.savepoints[len(tx.savepoints)-1].writes
		}
		settle(tx.open[kept:], gone)
		tx.open = tx.open[:kept]
	}
}

// lose ends the session, with rest sent and unanswered.
func (tx *transaction) lose(rest batch) {
	mayCommit := !tx.inBlock || slices.ContainsFunc(rest, func(s statement) bool {
		return s.verb != reads && (s.write == nil || s.write.call || s.write.irreversible)
	})
	if mayCommit {
		tx.doubt(rest)
	}
	for _, w := range rest.writes() {
		w.mayBeUnknown = true
		settle([]*write{w}, gone)
	}
	tx.end(gone)
}

func (tx *transaction) doubt(rest batch) {
	for _, w := range slices.Concat(tx.open, rest.writes()) {
		w.belief, w.mayBeUnknown = inDoubt, true
	}
}

func (tx *transaction) end(b belief) {
	settle(tx.open, b)
	*tx = transaction{dialect: tx.dialect}
}

// settle leaves a write in doubt once it is.
func settle(writes []*write, b belief) {
	for _, w := range writes {
		if w.belief != inDoubt {
			w.belief = b
		}
	}
}
